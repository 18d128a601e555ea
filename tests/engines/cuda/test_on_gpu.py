"""Tests that require a real GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from confabn.engines.cuda import factory
from confabn.engines.cuda.conversion import convert_checkpoint
from confabn.engines.cuda.engine import CudaEngine
from confabn.engines.cuda.validation import make_test_images, validate_outputs
from tests.engines.networks import GPU_MARKS, INPUT_SIZE, make_small_checkpoint

pytestmark = GPU_MARKS


@pytest.fixture(scope="module")
def networks():
    checkpoints = {
        "fp16": make_small_checkpoint(),
        "other": make_small_checkpoint(1),
        "fp32": make_small_checkpoint(),
        "uncapturable": make_small_checkpoint(capturable=False),
    }
    with ThreadPoolExecutor() as executor:
        results = executor.map(
            lambda key: convert_checkpoint(checkpoints[key], INPUT_SIZE, key == "fp32"), checkpoints
        )
        return dict(zip(checkpoints, results, strict=True))


def create_checked_engine(network, use_graphs=True):
    engine = CudaEngine(network, use_graphs=use_graphs)
    validate_outputs(engine, INPUT_SIZE, network.expected, use_fp32=network.use_fp32)
    return engine


@pytest.mark.parametrize("use_graphs", [True, False])
def test_model_keeps_serving_while_another_reloads(networks, use_graphs):
    serving, finished = create_checked_engine(networks["fp16"], use_graphs), threading.Event()

    def run_until_finished():
        iteration_count = 0
        while not finished.is_set():
            validate_outputs(serving, INPUT_SIZE, networks["fp16"].expected, use_fp32=False)
            iteration_count += 1
        return iteration_count

    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(run_until_finished) for _ in range(serving.max_concurrency)]
        allocated_bytes, reloaded = [], None
        try:
            for _ in range(24):  # Two full cycles of torch's stream pool.
                replaced, reloaded = reloaded, create_checked_engine(networks["other"])
                del replaced
                allocated_bytes.append(torch.cuda.memory_allocated())
            validate_outputs(reloaded, INPUT_SIZE, networks["other"].expected, use_fp32=False)
        finally:
            finished.set()
        assert all(future.result() for future in futures)
    assert max(allocated_bytes[16:]) <= 1.25 * max(allocated_bytes[:16])


def test_fp32_overrides_traced_tf32_flags(networks):
    def compute_max_error(use_fp32):
        engine = CudaEngine(networks["fp32"]._replace(use_fp32=use_fp32), use_graphs=True)
        outputs = engine.run(make_test_images(INPUT_SIZE) * 16)
        return np.abs(outputs.checks[:4] - networks["fp32"].expected.checks).max()

    assert compute_max_error(use_fp32=True) < 2e-5
    if torch.cuda.get_device_capability() >= (8, 0):  # Older GPUs have no TF32.
        assert compute_max_error(use_fp32=False) > 1e-4


def test_capture_failure_disables_graphs_for_that_model_only(networks, monkeypatch, caplog):
    existing_engine = create_checked_engine(networks["other"])
    monkeypatch.setattr(factory, "convert_checkpoint", lambda *_: networks["uncapturable"])
    assert factory.create_validated_engine(b"", INPUT_SIZE, "auto").name == "cuda-fp16-no-graphs"
    assert "fp16 with graphs: CUDA error" in caplog.text
    assert create_checked_engine(networks["fp16"]).name == "cuda-fp16"
    validate_outputs(existing_engine, INPUT_SIZE, networks["other"].expected, use_fp32=False)


def test_loading_preserves_global_cudnn_flags(networks):
    cudnn = torch.backends.cudnn
    flags = (cudnn.benchmark, cudnn.allow_tf32)
    create_checked_engine(networks["fp32"])
    assert (cudnn.benchmark, cudnn.allow_tf32) == flags
