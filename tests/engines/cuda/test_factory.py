"""Loading, validation and fallback of the CUDA engine, with a fake GPU."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from confabn.checkpoints import torchscript
from confabn.checkpoints.outputs import Outputs
from confabn.engines.cuda import conversion, factory, streams
from confabn.errors import ConfabnError
from tests.engines.networks import INPUT_SIZE, make_small_checkpoint

convert_cached = functools.cache(conversion.convert_checkpoint)
CAPTURE_ERROR = """The following operation failed in the TorchScript interpreter.
Traceback of TorchScript (most recent call last):
RuntimeError: CUDA error: operation not permitted when stream is capturing
Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."""


@pytest.fixture(scope="module")
def checkpoint():
    with torch.backends.cudnn.flags(enabled=False, deterministic=True, allow_tf32=True):
        return make_small_checkpoint()


@pytest.fixture
def fake_gpu(monkeypatch):
    """Runs the converted network on the CPU, with the faults that a test sets."""
    faults = SimpleNamespace(capture=False, stale_size=None, offset=0)

    class FakeCudaEngine:
        def __init__(self, converted, use_graphs):
            if use_graphs and faults.capture:
                raise RuntimeError(CAPTURE_ERROR)
            self.configuration = ("fp32" if converted.use_fp32 else "fp16", use_graphs)
            self.use_graphs, self.network = use_graphs, converted.load("cpu", autotune=use_graphs)
            self.input = np.zeros((64, INPUT_SIZE, INPUT_SIZE, 3), np.uint8)

        def run(self, views):
            if not (self.use_graphs and len(views) == faults.stale_size):
                self.input[: len(views)] = views
            batch, indices = np.unique(self.input[: len(views)], axis=0, return_inverse=True)
            with torch.no_grad(), torchscript.disable_optimizer():
                outputs = self.network(torch.from_numpy(batch).permute(0, 3, 1, 2))
            return Outputs(*(output.numpy()[indices] + faults.offset for output in outputs))

    monkeypatch.setattr(factory, "CudaEngine", FakeCudaEngine)
    monkeypatch.setattr(factory, "convert_checkpoint", convert_cached)
    return faults


def test_healthy_gpu_uses_fp16_with_graphs(fake_gpu, checkpoint, caplog):
    assert factory.create_validated_engine(checkpoint, INPUT_SIZE, "auto").configuration == (
        "fp16",
        True,
    )
    assert not caplog.records


def test_capture_failure_is_logged_and_disables_graphs(fake_gpu, checkpoint, caplog):
    fake_gpu.capture = True
    assert factory.create_validated_engine(checkpoint, INPUT_SIZE, "fp32").configuration == (
        "fp32",
        False,
    )
    assert caplog.messages[0].endswith(
        "fp32 with graphs: CUDA error: operation not permitted when stream is capturing"
    )


@pytest.mark.parametrize("size", [1, 24, 64])
def test_stale_input_at_one_batch_size_disables_graphs(fake_gpu, checkpoint, caplog, size):
    fake_gpu.stale_size = size
    assert factory.create_validated_engine(checkpoint, INPUT_SIZE, "auto").configuration == (
        "fp16",
        False,
    )
    assert f"At batch size {size}," in caplog.text


def test_fp16_overflow_falls_back_to_fp32(fake_gpu):
    overflowing = make_small_checkpoint(overflows_fp16=True)
    assert factory.create_validated_engine(overflowing, INPUT_SIZE, "auto").configuration == (
        "fp32",
        True,
    )


def test_mismatch_in_every_configuration_raises(fake_gpu, checkpoint):
    fake_gpu.offset = 0.1
    expected = r"GPU can't run this model: .* p_per differs from the reference by 0\.1 "
    with pytest.raises(ConfabnError, match=expected):
        factory.create_validated_engine(checkpoint, INPUT_SIZE, "auto")


@pytest.mark.parametrize(("use_fp32", "autotune"), [(True, True), (False, False)])
def test_traced_cudnn_flags_are_replaced(checkpoint, use_fp32, autotune):
    network = convert_cached(checkpoint, INPUT_SIZE, use_fp32).load("cpu", autotune=autotune)
    convolutions = network.graph.findAllNodes("aten::_convolution")
    flags = [[value.toIValue() for value in node.inputs()][-4:] for node in convolutions]
    assert flags == [[autotune, False, True, not use_fp32]] * 2


def test_weights_move_to_device_and_outputs_stay_fp32(checkpoint):
    network = convert_cached(checkpoint, INPUT_SIZE, False).load("meta", autotune=False)
    constants = [node.output().toIValue() for node in network.graph.findAllNodes("prim::Constant")]
    weights = [value for value in constants if isinstance(value, torch.Tensor) and value.ndim]
    assert {(weight.device.type, weight.dtype) for weight in weights} == {("meta", torch.half)}
    with torchscript.disable_optimizer():
        outputs = network(
            torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE, dtype=torch.uint8, device="meta")
        )
    assert {output.dtype for output in outputs} == {torch.float}


def test_streams_are_reused_only_after_graphs_are_freed(monkeypatch):
    class Engine:
        def __init__(self):
            self.streams = set(streams.lease_streams(self, 3))

    fakes = {"_create_stream": object, "_free_streams": [], "_expired_leases": streams.deque()}
    for name, value in fakes.items():
        monkeypatch.setattr(streams, name, value)
    serving, reloaded, seen = Engine(), Engine(), set()
    for _ in range(40):
        newer = Engine()
        assert len(serving.streams | reloaded.streams | newer.streams) == 9
        seen |= newer.streams
        attributes, reloaded = vars(reloaded), newer
    assert len(seen) == 6
    assert attributes
    Engine()
    assert not attributes
