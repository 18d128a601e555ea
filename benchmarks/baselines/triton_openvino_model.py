"""A model.py for Triton's Python backend, which decodes and runs OpenVINO in one instance."""

import json
from pathlib import Path

import triton_python_backend_utils as triton

from benchmarks.baselines.decoders import create_decoder
from benchmarks.baselines.openvino_tuned import TunedNetwork

OUTPUT_NAMES = ("p_per", "p_att", "t", "attention_map")


class TritonPythonModel:
    def initialize(self, arguments):
        options = json.loads(Path(arguments["model_repository"], "options.json").read_text())
        self._decode = create_decoder(options["decoder"], options["size"])
        self._network = TunedNetwork(options["graph"], options["thread_count"])

    def execute(self, requests):
        return [self._grade_photo(request) for request in requests]

    def _grade_photo(self, request):
        photo = triton.get_input_tensor_by_name(request, "photo").as_numpy().item()
        outputs = zip(OUTPUT_NAMES, self._network.run(self._decode(photo)), strict=True)
        return triton.InferenceResponse(
            [triton.Tensor(name, output.reshape(1, -1)) for name, output in outputs]
        )
