"""OpenVINO, converted from the TorchScript network at load."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from confabn.array_types import Floats, Pixels
from confabn.checkpoints.outputs import Outputs
from confabn.engines.openvino.cache import load_compiled_network
from confabn.engines.openvino.runtime import has_bf16, has_vnni, ov
from confabn.engines.options import Precision


class OpenVinoEngine:
    """Runs one view per CPU under load, and a single view on all CPUs otherwise.

    The two modes never overlap. A view on all CPUs waits at every layer for its slowest thread, so
    sharing a CPU with another view would delay both by more than the wait does.
    """

    max_batch_size = 1  # Batching adds latency and no throughput.

    def __init__(
        self, checkpoint: bytes, input_size: int, cpu_count: int, precision: Precision, int8: bool
    ) -> None:
        float_type = "bf16" if precision != "fp32" and has_bf16() else "f32"
        int8 = int8 and precision == "auto" and has_vnni()
        self.name = f"openvino-{'int8' if int8 else float_type.replace('f32', 'fp32')}"
        # The extra request queues inside OpenVINO, so that no CPU idles between requests.
        self.max_concurrency = cpu_count + 1

        blob = load_compiled_network(checkpoint, input_size, float_type, int8)
        # Both imports read a tensor in place, whereas each would copy bytes.
        core, network = ov.Core(), ov.Tensor(ov.Type.u8, [len(blob)])
        network.data[:] = np.frombuffer(blob, np.uint8)
        del blob
        settings = {
            "INFERENCE_PRECISION_HINT": float_type,
            "INFERENCE_NUM_THREADS": cpu_count,
            "ENABLE_CPU_PINNING": False,  # The CPUs are shared with decoding and other models.
            "ENABLE_HYPER_THREADING": True,
        }
        with ThreadPoolExecutor() as executor:
            self._throughput_model, latency_model = executor.map(
                lambda count: core.import_model(network, "CPU", settings | {"NUM_STREAMS": count}),
                (cpu_count, 1),
            )
        self._latency_request = _InferRequest(latency_model)
        self._idle_requests: list[_InferRequest] = []
        self._pending_count = 0
        self._is_latency_request_running = False
        self._state_changed = threading.Condition()

    def run(self, views: Sequence[Pixels]) -> Outputs:
        with self._state_changed:
            self._pending_count += len(views)
            self._state_changed.wait_for(lambda: not self._is_latency_request_running)
            is_only_view = self._is_latency_request_running = self._pending_count == 1
            requests = (
                [self._latency_request]
                if is_only_view
                else [self._acquire_request() for _ in views]
            )
        try:
            for request, view in zip(requests, views, strict=True):
                request.submit_view(view)
            outputs = Outputs.concatenate([request.wait_for_outputs() for request in requests])
            # After a failure some may still be running, so none is reused.
            if not is_only_view:
                self._idle_requests.extend(requests)
            return outputs
        finally:
            with self._state_changed:
                self._pending_count -= len(views)
                if is_only_view:
                    self._is_latency_request_running = False
                    self._state_changed.notify_all()

    def _acquire_request(self) -> "_InferRequest":
        return (
            self._idle_requests.pop()
            if self._idle_requests
            else _InferRequest(self._throughput_model)
        )


class _InferRequest:
    """Uses OpenVINO's buffers in place. Looking them up for each view costs 2% more time."""

    def __init__(self, network: ov.CompiledModel) -> None:
        self._request = network.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = [np.empty(tuple(port.shape), np.float32) for port in network.outputs]
        for index, output in enumerate(self._outputs):
            self._request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))

    def submit_view(self, view: Pixels) -> None:
        self._input[0] = view
        self._request.start_async()

    def wait_for_outputs(self) -> list[Floats]:
        """The arrays are valid until the next `submit_view`."""
        self._request.wait()
        return self._outputs
