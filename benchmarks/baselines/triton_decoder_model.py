"""A model.py for Triton's Python backend: the ensemble's first step."""

import json
from pathlib import Path

import triton_python_backend_utils as triton

from benchmarks.baselines.decoders import create_decoder


class TritonPythonModel:
    def initialize(self, arguments):
        options = json.loads(Path(arguments["model_repository"], "options.json").read_text())
        self._decode = create_decoder(options["decoder"], options["size"])

    def execute(self, requests):
        return [self._decode_request(request) for request in requests]

    def _decode_request(self, request):
        photo = triton.get_input_tensor_by_name(request, "photo").as_numpy().item()
        return triton.InferenceResponse([triton.Tensor("pixels", self._decode(photo)[None])])
