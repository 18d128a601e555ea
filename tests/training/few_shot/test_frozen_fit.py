"""`confabn train` on few photos of a new distress: white deposits, among rust that isn't marked."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import read_checkpoint
from confabn.engines.cuda.validation import FP16_TOLERANCE, make_test_images
from confabn.errors import ConfabnError
from confabn.grading.model import load_model
from confabn_training.commands import evaluate, slim, train
from confabn_training.evaluate.scans import grade_image
from tests.training.synthetic_data import LEVELS, make_rust_photo, write_photos

RUST_MODEL = Path(__file__).parents[2] / "checkpoints/format_1/rust.pt"
MAP_WEIGHT_KEY = "attention.cells.0.weight"
TINY_OPTIONS = {"backbone": "test_convnext", "input_size": 128}


def make_deposit_photo(rng, *, has_deposit):
    photo, mask = make_rust_photo(rng, rng.choice([0, 32]))[0], Image.new("L", (96, 96))
    if has_deposit:
        x, y = rng.choice([0, 60], 2)
        mask.paste(255, (x, y, x + 36, y + 36))
        photo.paste((240, 240, 235), mask=mask)
    return photo, mask


def write_deposits(directory, levels=(0, 1) * 15, splits=("",), *, mode="RGB", has_masks=True):
    rng, rows = np.random.default_rng(0), ["path,level,mask,split"]
    for index, level in enumerate(levels):
        photo, mask = make_deposit_photo(rng, has_deposit=level)
        photo.convert(mode).save(directory / f"{index}.jpg")
        mask.save(directory / f"{index}.png")
        mask_name, split = f"{index}.png" * has_masks, splits[index % len(splits)]
        rows.append(f"{index}.jpg,{('none', 'present')[level]},{mask_name},{split}")
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory / "labels.csv"


def run_train(table, **options):
    """The tiny backbone keeps its random weights, so that nothing is downloaded."""
    create_model, output_path = timm.create_model, table.with_name("deposit.pt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            timm, "create_model", lambda name, pretrained, **kwargs: create_model(name, **kwargs)
        )
        train(table, "none,present", output_path, distress_type="efflorescence", **options)
    return output_path


def assert_detects_deposits_only(path):
    grade, rng = partial(grade_image, model=load_model(path)), np.random.default_rng(5)
    deposit = grade(make_deposit_photo(rng, has_deposit=True)[0])
    assert deposit.level == "present"
    assert 0.05 < deposit.extent < 0.3
    assert deposit.findings
    rust = grade(make_rust_photo(rng, 32)[0])
    assert (rust.level, rust.extent, rust.findings) == ("none", 0, ())


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return run_train(write_deposits(tmp_path_factory.mktemp("deposits")), **TINY_OPTIONS)


@pytest.mark.slow
def test_few_photos_get_a_calibrated_frozen_fit(model_path, capsys):
    card = read_checkpoint(model_path).card
    assert (card.recipe["branches"], card.calibration.promise.photo_count) == ("linear", 30)
    assert card.quality.review_rate < 0.5
    assert_detects_deposits_only(model_path)

    evaluate(str(model_path), model_path.with_name("labels.csv"), output_format="json")
    result = json.loads(capsys.readouterr().out)
    assert (result["photo_count"], result["review_rate"]) == (30, card.quality.review_rate)
    assert result["attention_auroc"] > 0.9


@pytest.mark.slow
def test_scan_finds_a_small_deposit_in_a_large_photo(model_path):
    rng, photo = np.random.default_rng(6), Image.new("RGB", (384, 384))
    for row, column in np.ndindex(4, 4):
        tile = make_deposit_photo(rng, has_deposit=row == 3 and column >= 2)[0]
        photo.paste(tile, (96 * column, 96 * row))
    assessment = grade_image(photo.resize((768, 768)), load_model(model_path))
    assert assessment.plausible_levels[-1] == "present"
    assert assessment.findings[0].region.y > 384


@pytest.mark.slow
def test_checkpoint_matches_in_fp16(model_path):
    photos = torch.tensor(np.stack(make_test_images(128))).permute(0, 3, 1, 2)
    with torch.no_grad():
        expected, actual = (
            torchscript.deserialize(model_path.read_bytes()).to(dtype)(photos)
            for dtype in (torch.float, torch.half)
        )
    torch.testing.assert_close(actual, expected, rtol=FP16_TOLERANCE, atol=FP16_TOLERANCE)


@pytest.mark.slow
def test_frozen_fit_can_be_adapted_and_slimmed(model_path, tmp_path):
    table = write_deposits(tmp_path, splits=("train", "train", "val"))
    slim(str(model_path), table, tmp_path / "slim.pt", epochs=1)
    original, slimmed = (read_checkpoint(path).card for path in (model_path, tmp_path / "slim.pt"))
    assert slimmed.quality.accuracy >= 0.8
    assert slimmed.scan.tile_side == original.scan.tile_side

    table.write_text(table.read_text().replace("none", "dry").replace("present", "wet"))
    train(table, "dry,wet", tmp_path / "own.pt", base_model_name=str(model_path))
    card = read_checkpoint(tmp_path / "own.pt").card
    assert (card.distress_type, card.levels) == ("efflorescence", ("dry", "wet"))


@pytest.mark.slow
def test_another_distress_keeps_only_the_backbone(tmp_path):
    """Its small validation split alone would be too few photos to calibrate on."""
    table = write_deposits(tmp_path, (0, 1) * 18, ("train", "train", "train", "train", "val"))
    path = run_train(table, base_model_name=str(RUST_MODEL))
    old, new = (read_checkpoint(path).card for path in (RUST_MODEL, path))
    assert (new.calibration.promise.photo_count, new.network_levels) == (36, ())
    assert new.calibration.max_novelty != old.calibration.max_novelty
    assert_detects_deposits_only(path)


@pytest.mark.slow
def test_fine_tuning_for_another_distress_is_never_replaced_by_the_base_model(tmp_path):
    table = write_deposits(tmp_path, splits=("train", "train", "val"))
    path = run_train(table, base_model_name=str(RUST_MODEL), epochs=1, learning_rate=1e-9)
    old, new = (
        torchscript.deserialize(path.read_bytes()).model.state_dict() for path in (RUST_MODEL, path)
    )
    assert not torch.allclose(old[MAP_WEIGHT_KEY], new[MAP_WEIGHT_KEY], atol=0.01)
    assert "new heads" in read_checkpoint(path).card.origin


@pytest.mark.slow
def test_gray_photos_that_are_all_distressed_give_a_model_that_ignores_color(tmp_path, capsys):
    path = run_train(write_deposits(tmp_path, (1,) * 20, mode="L"), **TINY_OPTIONS)
    assert "unmarked crops" in " ".join(capsys.readouterr().err.split())
    model, photo = load_model(path), make_rust_photo(np.random.default_rng(7), 32)[0]
    color, gray = (grade_image(x, model) for x in (photo, photo.convert("L").convert("RGB")))
    assert (color.level, model.card.requires_color) == ("none", False)
    assert color.perception_probabilities == pytest.approx(gray.perception_probabilities, abs=0.02)


@pytest.mark.slow
def test_three_levels_are_fitted_and_scanned_for_the_worst(tmp_path):
    table, path = write_photos(tmp_path, 12) / "labels.csv", tmp_path / "rust.pt"
    train(table, ",".join(LEVELS), path, recipe="frozen", pretrained=False, **TINY_OPTIONS)
    card = read_checkpoint(path).card
    assert (card.calibration.sufficient, card.scan.seeks) == (True, "worst")
    assert card.quality.accuracy > 0.8


@pytest.mark.parametrize(
    ("levels", "options", "message"),
    [
        ((1,) * 6 + (0,), {}, "1 training photos are 'none', and 0 others"),
        ((0,) * 6 + (1,), {}, "'present' has 1 training photos"),
        ((0, 1) * 3, {"recipe": "frozen", "epochs": 2}, "takes no --epochs"),
    ],
)
def test_unusable_labels_and_options_are_errors(tmp_path, levels, options, message):
    with pytest.raises(ConfabnError, match=message):
        run_train(write_deposits(tmp_path, levels, has_masks=False), **TINY_OPTIONS, **options)
    assert not (tmp_path / "deposit.pt").exists()
