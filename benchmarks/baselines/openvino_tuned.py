"""confabn's own OpenVINO graph and precision, with no serving code around it."""

import sys

import numpy as np

sys.modules["openvino_telemetry"] = None

import openvino as ov  # noqa: E402


class TunedNetwork:
    def __init__(self, graph: str, thread_count: int) -> None:
        settings = {"INFERENCE_NUM_THREADS": thread_count, "ENABLE_CPU_PINNING": False}
        self._request = ov.Core().compile_model(graph, "CPU", settings).create_infer_request()

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        p_per, p_att, t, attention_maps, _ = self._request.infer([pixels[None]]).to_tuple()
        return p_per, p_att, t, attention_maps[:, 0]
