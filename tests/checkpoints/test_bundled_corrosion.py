"""The figures that the model card states for the bundled corrosion model."""

import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.corrosion_labels import main as write_labels
from benchmarks.other_materials import count_rejected, create_test_views
from benchmarks.out_of_distribution import (
    load_ood_photos,
    measure_retake_rate,
    measure_retake_rates,
)
from benchmarks.small_defects import (
    compute_rates,
    run_camera_trials,
    run_enlarged_trials,
    select_recognized_trials,
)
from confabn.checkpoints.loader import find_checkpoint, read_checkpoint
from confabn.grading.model import load_model
from confabn_training.adapt.frozen_model import open_frozen
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import RECIPES, Recipe

CHECKPOINT_PATH = find_checkpoint("corrosion")


@pytest.fixture(scope="module")
def model():
    return load_model(CHECKPOINT_PATH)


def count_flops(network, input_size):
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, input_size, input_size, dtype=torch.uint8))
    return counter.get_total_flops()


def test_checkpoint_size_and_card():
    card = read_checkpoint(CHECKPOINT_PATH).card
    assert CHECKPOINT_PATH.stat().st_size <= 20e6
    assert all(name in card.data_credit for name in ("Jackson", "Bianchi", "SDNET2018"))
    expected = RECIPES["slim"].model_copy(update={"input_size": 288, "hidden_share": 0.42})
    assert Recipe(**card.recipe) == expected
    assert card.allows_int8
    assert card.requires_color
    assert card.calibration.max_other_material < 1


@pytest.mark.slow
def test_flops_are_under_a_third_of_the_full_network():
    checkpoint = read_checkpoint(CHECKPOINT_PATH)
    full_network = ConfABN(RECIPES["default"], 4, download=False).eval()
    slim_flops = count_flops(open_frozen(checkpoint).model, checkpoint.card.input_size)
    assert slim_flops < count_flops(full_network, RECIPES["default"].input_size) / 3


@pytest.mark.slow
def test_out_of_distribution_images_are_flagged(model):
    assert measure_retake_rate(model, load_ood_photos()) >= 0.9


@pytest.mark.slow
def test_degraded_photos_are_flagged_and_clean_photos_are_not(real_data, model):
    rates = measure_retake_rates(model, real_data / "camera-photos", 20)
    assert rates.pop("ordinary") <= 0.15
    assert min(rates.values()) >= 0.9


@pytest.mark.slow
def test_accuracy_and_calibration_on_the_test_split(real_data, confabn):
    labels = real_data / "corrosion/labels.csv"
    options = ["--format", "json", "--precision", "fp32"]  # fp32 is the same on every CPU.
    metrics = json.loads(confabn("evaluate", "corrosion", labels, *options).stdout)
    assert metrics["macro_f1"] >= 0.68
    assert metrics["severe_recall"] >= 0.75
    assert metrics["severe_caught"] >= 0.95
    assert metrics["review_rate"] <= 0.35
    assert metrics["plausible_coverage"] >= 0.88
    assert metrics["calibration_error"] <= 0.05


@pytest.mark.slow
def test_attention_map_matches_held_out_masks(real_data, confabn, tmp_path):
    write_labels(real_data, tmp_path)
    process = confabn("evaluate", "corrosion", tmp_path / "masks.csv", "--format", "json")
    assert json.loads(process.stdout)["attention_auroc"] >= 0.93


@pytest.mark.slow
def test_scan_finds_small_spots_in_enlarged_photos(real_data, model):
    rates = compute_rates(run_enlarged_trials(model, real_data, "test", 0.02))
    assert rates["spots raised"] >= 0.75 > 0.5 > rates["spots raised, no scan"]
    assert rates["spots in a finding"] >= 0.75
    assert rates["controls raised"] <= rates["controls raised, no scan"] + 0.15


@pytest.mark.slow
def test_scan_finds_recognized_spots_in_camera_photos_and_raises_few_controls(real_data, model):
    trials = run_camera_trials(model, real_data, "test", 0.02)
    rates, recognized_trials = compute_rates(trials), select_recognized_trials(model, trials)
    assert len(recognized_trials) >= 2 / 3 * len(trials)
    assert compute_rates(recognized_trials)["spots raised"] >= 0.85
    assert rates["spots raised, no scan"] < 0.2
    assert rates["spots in a finding"] >= 0.75
    assert rates["controls raised"] <= min(0.25, rates["controls raised, no scan"] + 0.1)


@pytest.mark.slow
def test_concrete_is_not_applicable_and_corroded_steel_is_applicable(real_data, model):
    views = create_test_views(real_data, 50, model.card.input_size)
    assert count_rejected(model, views["steel"] + views["degraded steel"]) == 0
    assert count_rejected(model, views["concrete"]) >= 0.9 * len(views["concrete"])
