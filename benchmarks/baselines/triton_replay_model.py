"""A model.py for Triton's Python backend: the ensemble's second step, on the fake engine."""

import json
from pathlib import Path

import triton_python_backend_utils as triton

from tests.support.replay_engine import ReplayEngine

OUTPUT_NAMES = ("p_per", "p_att", "t", "attention_map")


class TritonPythonModel:
    def initialize(self, arguments):
        options = json.loads(Path(arguments["model_repository"], "options.json").read_text())
        self._engine = ReplayEngine(options["recording"])

    def execute(self, requests):
        views = [
            triton.get_input_tensor_by_name(request, "pixels").as_numpy() for request in requests
        ]
        p_per, p_att, t, attention_maps, _ = self._engine.replay_rows(len(views))
        return [
            triton.InferenceResponse(
                [
                    triton.Tensor(name, output.reshape(1, -1))
                    for name, output in zip(OUTPUT_NAMES, row, strict=True)
                ]
            )
            for row in zip(p_per, p_att, t[:, None], attention_maps[:, 0], strict=True)
        ]
