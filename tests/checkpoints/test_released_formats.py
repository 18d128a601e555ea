"""Checkpoints written by releases keep their results, for grading and for `train --from`.

All were trained on synthetic photos:

- `format_1/rust.pt`, by commit 769441d;
- `format_2/rust.pt`, by commit 83db5f5 on torch 2.15;
- `format_2/adapted.pt`, by that commit with `--from rust.pt --levels sound,bad`.

Each `.jsonl` file is what the same commit printed in `format_1/` for
`confabn grade . --model CHECKPOINT --format jsonl --precision fp32`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import read_checkpoint
from confabn_training.adapt.frozen_model import open_frozen, trace_frozen
from confabn_training.export.feature_extraction import read_photos
from confabn_training.trainer.distributed import DistributedContext

DIRECTORY = Path(__file__).parent
PHOTO_DIRECTORY = DIRECTORY / "format_1"
RESULT_FILES = {
    "format_1/rust.pt": "format_1/answers.jsonl",
    "format_2/rust.pt": "format_2/rust.jsonl",
    "format_2/adapted.pt": "format_2/adapted.jsonl",
}
EXACT_FIELDS = ("path", "model_version", "level", "levels", "plausible_levels", "review_reasons")
FLOAT_FIELDS = ("perception_probabilities", "attention_probabilities", "confidence")

pytestmark = pytest.mark.parametrize("checkpoint_name", RESULT_FILES)


def read_expected_results(checkpoint_name):
    lines = (DIRECTORY / RESULT_FILES[checkpoint_name]).read_text().splitlines()
    results = list(map(json.loads, lines))
    for result in results:
        # The proto requires that this reason makes the most severe level plausible. The recorded
        # results predate that invariant.
        if "MAY_BE_MORE_SEVERE" in result["review_reasons"]:
            lowest_index = result["levels"].index(result["plausible_levels"][0])
            result["plausible_levels"] = result["levels"][lowest_index:]
    return results


@pytest.mark.slow
def test_grading_matches_the_release(confabn, checkpoint_name):
    options = ["--model", DIRECTORY / checkpoint_name, "--format", "jsonl", "--precision", "fp32"]
    results = map(
        json.loads, confabn("grade", ".", *options, cwd=PHOTO_DIRECTORY).stdout.splitlines()
    )
    for actual, expected in zip(results, read_expected_results(checkpoint_name), strict=True):
        assert [actual[name] for name in EXACT_FIELDS] == [expected[name] for name in EXACT_FIELDS]
        for name in FLOAT_FIELDS:
            assert actual[name] == pytest.approx(expected[name], abs=1e-3)
        expected_map = expected["attention_map"]["values"]
        assert actual["attention_map"]["values"] == pytest.approx(expected_map, abs=1e-3)


def test_train_from_starts_with_the_release_results_and_exports_them(monkeypatch, checkpoint_name):
    monkeypatch.setattr(DistributedContext, "precision", torch.float32)
    checkpoint = read_checkpoint(DIRECTORY / checkpoint_name)
    assert checkpoint_name.startswith(f"format_{checkpoint.card.format_version}/")
    expected = read_expected_results(checkpoint_name)
    paths = [str(PHOTO_DIRECTORY / result["path"]) for result in expected]
    module = open_frozen(checkpoint)
    outputs = read_photos(module, paths, 64, DistributedContext(torch.device("cpu"))).outputs
    for actual, name in zip(outputs, FLOAT_FIELDS, strict=False):
        np.testing.assert_allclose(actual, [result[name] for result in expected], atol=1e-3)

    exported = torchscript.serialize(trace_frozen(module, checkpoint), {})
    generator = torch.Generator().manual_seed(0)
    photos = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8, generator=generator)
    new_outputs, old_outputs = (
        torchscript.deserialize(data)(photos)[:3] for data in (exported, checkpoint.data)
    )
    torch.testing.assert_close(new_outputs, old_outputs, atol=1e-3, rtol=0)
