"""The requested engine is created, or the error gives the cause."""

from types import SimpleNamespace

import pytest
import torch

from confabn.engines.cuda import driver
from confabn.engines.factory import create_engine
from confabn.errors import ConfabnError
from tests.engines.networks import INPUT_SIZE, make_small_checkpoint


@pytest.fixture
def failing_openvino(monkeypatch):
    def raise_error(*_):
        raise RuntimeError("No conversion rule found\nfor aten::odd")

    monkeypatch.setattr("confabn.engines.openvino.engine.load_compiled_network", raise_error)


@pytest.fixture
def fake_driver(monkeypatch):
    """Fakes the NVIDIA driver and torch's device queries."""

    def configure_driver(cuda=13000, capability=(9, 0), build="13.0", status=0):
        def get_version(pointer):
            pointer._obj.value = cuda

        library = SimpleNamespace(cuInit=lambda _: status, cuDriverGetVersion=get_version)
        monkeypatch.setattr(driver, "load_library", lambda: library)
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_100", "sm_75", "sm_90a"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")

    return configure_driver


def test_explicit_openvino_never_falls_back(failing_openvino):
    with pytest.raises(ConfabnError, match="No conversion rule found for aten::odd"):
        create_engine(make_small_checkpoint(), INPUT_SIZE, "openvino")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"cuda": 12040}, "supports CUDA 12.4, .* Install driver 580 or later"),
        ({"capability": (7, 0)}, "Tesla V100 has compute capability 7.0, .* needs 7.5"),
        ({"build": None}, "build of torch has no CUDA"),
        ({"status": 803}, "CUDA error 803"),
    ],
)
def test_unusable_gpu_is_reported_with_cause(
    fake_driver, failing_openvino, caplog, overrides, cause
):
    fake_driver(**overrides)
    with pytest.raises(ConfabnError, match=cause) as raised:
        create_engine(make_small_checkpoint(), INPUT_SIZE, "cuda")
    assert create_engine(make_small_checkpoint(), INPUT_SIZE).name == "reference-fp32"
    assert str(raised.value) in caplog.text


def test_minimum_capability_and_newer_driver_are_supported(fake_driver):
    fake_driver(cuda=14010, capability=(7, 5))
    assert driver.has_gpu()
    assert driver.get_unavailable_reason() is None


def test_driver_without_device_logs_no_warning(fake_driver, failing_openvino, caplog):
    fake_driver(status=100)
    create_engine(make_small_checkpoint(), INPUT_SIZE)
    assert "GPU" not in caplog.text
    with pytest.raises(ConfabnError, match="No CUDA device is visible"):
        create_engine(make_small_checkpoint(), INPUT_SIZE, "cuda")
