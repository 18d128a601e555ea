"""Compares every engine with the reference, on every bundled model."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import confabn
from confabn.checkpoints import torchscript
from confabn.checkpoints.outputs import Outputs
from confabn.engines.cuda.conversion import convert_checkpoint
from confabn.engines.cuda.validation import FP16_TOLERANCE, make_test_images
from confabn.engines.factory import create_engine
from tests.engines.networks import GPU_MARKS

pytestmark = pytest.mark.slow

BUNDLED = sorted((Path(confabn.__file__).parent / "checkpoints/bundled").glob("*.pt"))
TOLERANCES = {"fp32": 0.0001, "fp16": 0.01, "bf16": 0.025, "int8": 0.05}


class BundledModel:
    def __init__(self, path):
        self.name, self.data = path.stem, path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            card = json.loads(archive.read("archive/extra/card.json"))
        self.path, self.size = path, card["input_size"]
        self.reference = create_engine(self.data, self.size, "reference")
        self.images = make_test_images(self.size)
        self.expected = self.reference.run(self.images)


def run_in_batches(engine, photos):
    starts = range(0, len(photos), engine.max_batch_size)
    return Outputs.concatenate(
        engine.run(photos[start : start + engine.max_batch_size]) for start in starts
    )


def select_rows(outputs, order):
    return Outputs(*(output[order] for output in outputs))


def compute_max_error(outputs, expected):
    """The maximum of the absolute errors in probabilities and t, and the relative one in checks."""
    pairs = zip(outputs[:3], expected[:3], strict=True)
    checks = np.abs(outputs.checks - expected.checks) / np.maximum(1, expected.checks)
    return max(checks.max(), *(np.abs(actual - reference).max() for actual, reference in pairs))


@pytest.fixture(scope="module", params=BUNDLED, ids=lambda path: path.stem)
def model(request):
    return BundledModel(request.param)


@pytest.fixture(
    scope="module",
    params=[
        "openvino auto",
        "openvino half",
        "openvino fp32",
        pytest.param("cuda auto", marks=GPU_MARKS),
        pytest.param("cuda fp32", marks=GPU_MARKS),
    ],
)
def engine(request, model):
    choice, precision = request.param.split()
    if choice == "openvino":
        from confabn.grading.model import load_model  # GPU hosts lack its dependencies.

        return load_model(model.path, choice, precision).engine
    cuda_engine = create_engine(model.data, model.size, choice, precision)
    assert cuda_engine.name == ("cuda-fp32" if precision == "fp32" else "cuda-fp16")  # No fallback.
    return cuda_engine


@pytest.fixture(scope="module")
def real_photos(real_data, model):
    paths = sorted((real_data / model.name / "photos").iterdir())
    images = (Image.open(path).convert("RGB") for path in paths[:: len(paths) // 200])
    photos = [
        np.asarray(image.resize((model.size,) * 2, Image.Resampling.BILINEAR)) for image in images
    ]
    return photos, run_in_batches(model.reference, photos)


def test_real_photos_match_reference(engine, real_photos):
    photos, expected = real_photos
    outputs = run_in_batches(engine, photos)
    assert (outputs.p_per.argmax(1) == expected.p_per.argmax(1)).mean() >= 0.98
    assert np.abs(outputs.p_per - expected.p_per).max(1).mean() <= 0.02
    assert np.abs(outputs.attention_map - expected.attention_map).mean() <= 0.02
    assert np.abs(outputs.checks / expected.checks - 1).mean(0).max() <= 0.03


def test_synthetic_images_match_reference(engine, model):
    outputs, tolerance = engine.run(model.images), TOLERANCES[engine.name.split("-")[1]]
    for output, expected in zip(outputs, model.expected, strict=True):
        assert (output.shape, output.dtype) == (expected.shape, expected.dtype)
    assert compute_max_error(outputs, model.expected) <= tolerance
    assert np.abs(outputs.attention_map - model.expected.attention_map).mean() <= tolerance / 4
    assert np.allclose([outputs.p_per.sum(1), outputs.p_att.sum(1)], 1, atol=1e-5)


def test_synthetic_images_have_distinguishable_outputs(model):
    for first, second in combinations(range(len(model.images)), 2):
        difference = compute_max_error(
            select_rows(model.expected, [first]), select_rows(model.expected, [second])
        )
        assert difference > max(TOLERANCES.values())


def test_outputs_are_independent_of_batch_composition(engine, model):
    unbatched = Outputs.concatenate(engine.run([photo]) for photo in model.images)
    orders = [[0, 1, 2], [0, 3, 2, 1], [3], [2, 0]]
    with ThreadPoolExecutor(engine.max_concurrency) as executor:
        batches = executor.map(
            lambda order: engine.run([model.images[index] for index in order]), orders
        )
        for order, outputs in zip(orders, batches, strict=True):
            assert np.allclose(outputs.p_per, unbatched.p_per[order], atol=5e-3)
            assert np.allclose(outputs.attention_map, unbatched.attention_map[order], atol=2e-2)


def test_fp16_network_is_within_half_the_validation_tolerance(model):
    network = convert_checkpoint(model.data, model.size, use_fp32=False).load("cpu", autotune=False)
    with torch.no_grad(), torchscript.disable_optimizer():
        outputs = network(torch.tensor(np.stack(model.images)).permute(0, 3, 1, 2))
    assert {output.dtype for output in outputs} == {torch.float32}
    for output, expected in zip(outputs, model.expected, strict=True):
        assert np.allclose(output.numpy(), expected, FP16_TOLERANCE / 2, FP16_TOLERANCE / 2)


def test_checkpoint_has_no_device_specific_constants(model):
    """`to(device)` moves the weights, but not a tensor or device traced as a constant."""
    graph = torchscript.deserialize(model.data).inlined_graph
    for node in graph.findAllNodes("prim::Constant"):
        value = node.output().toIValue()
        assert not isinstance(value, torch.device), node
        assert not (isinstance(value, torch.Tensor) and value.ndim), node
