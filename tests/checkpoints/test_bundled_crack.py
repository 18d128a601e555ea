"""The bundled crack model meets the metrics in its model card."""

import json

import pytest

from benchmarks import crack_crops, cracks, out_of_distribution
from benchmarks.corrosion_labels import read_corrosion_sources
from benchmarks.crack_labels import main as write_labels
from confabn.assessment import ReviewReason
from confabn.checkpoints.loader import find_checkpoint, read_checkpoint
from confabn.grading.model import load_model
from confabn.grading.review_rules import apply_review_rules
from confabn_training.augmentation.synthetic_photos import open_photo
from confabn_training.evaluate.scans import grade_image
from confabn_training.recipes import RECIPES, Recipe

MODEL_PATH = find_checkpoint("crack")


@pytest.fixture(scope="module")
def model():
    return load_model(MODEL_PATH)


def test_size_levels_credit_and_recipe():
    card = read_checkpoint(MODEL_PATH).card
    assert MODEL_PATH.stat().st_size <= 15e6
    assert card.levels == ("sound", "cracked")
    assert all(name in card.data_credit for name in ("SDNET2018", "Crack-seg", "Model-labelled"))
    assert Recipe(**card.recipe) == RECIPES["crack"]
    assert card.allows_int8


@pytest.mark.parametrize(
    ("probabilities", "sharpness", "is_blurred"),
    [
        ((0.95, 0.05), 0.3, False),
        ((0.95, 0.05), 0.17, True),
        ((0.05, 0.95), 0.17, False),
        ((0.05, 0.95), 0.11, True),
    ],
)
def test_soft_photo_needs_a_retake_unless_it_is_cracked(probabilities, sharpness, is_blurred):
    calibration = read_checkpoint(MODEL_PATH).card.calibration
    review = apply_review_rules(probabilities, (0, 0.5, sharpness), calibration)
    assert (ReviewReason.BLURRED in review.reasons) == is_blurred


@pytest.mark.slow
def test_inspection_crops_are_cracked_and_need_no_retake(real_data, model):
    rows = [row for rows in read_corrosion_sources(real_data) for row in rows]
    rates = crack_crops.measure_rates(model, list(crack_crops.generate_cracked_crops(rows)))
    assert rates["cracked"] >= 0.9
    assert rates["retake"] <= 0.15


@pytest.mark.slow
def test_split_pedestal_is_cracked(real_data, model):
    photo = open_photo(str(real_data / "corrosion-masks/photos/test-015.jpeg"))
    assert grade_image(photo, model).level == "cracked"


@pytest.mark.slow
def test_degraded_and_unrelated_images_need_a_retake(real_data, model):
    rates = out_of_distribution.measure_retake_rates(model, real_data / "camera-photos", 10)
    assert rates.pop("ordinary") <= 0.1
    assert rates.pop("unrelated") >= 0.7
    assert min(rates.values()) >= 0.9


@pytest.mark.slow
def test_metrics_on_held_out_tiles(real_data, confabn, tmp_path):
    write_labels(real_data, tmp_path)
    options = ["--format", "json", "--precision", "fp32"]
    result = json.loads(confabn("evaluate", "crack", tmp_path / "tiles.csv", *options).stdout)
    assert result["macro_f1"] >= 0.84
    assert result["severe_caught"] >= 0.92


@pytest.mark.slow
def test_scan_detects_cracked_mosaics_with_few_false_positives(real_data, model):
    metrics = cracks.measure_rates(model, real_data, "test", 6)
    assert metrics["Sound mosaics"]["cracked"] <= 0.2
    assert metrics["With 8 of 48 cells cracked"]["cracked or may be"] >= 0.8
    assert metrics["With 8 of 48 cells cracked"]["cells' AUROC"] >= 0.8
    assert metrics["Camera photos of steel"]["cracked"] <= 0.15
