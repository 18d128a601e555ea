import numpy as np
import pytest
from PIL import Image

from confabn_training.data.labels import Example
from confabn_training.evaluate import metrics
from confabn_training.evaluate.evaluation import Predictions, evaluate


def test_macro_f1_counts_only_the_levels_that_occur():
    labels, predicted = np.array([0, 0, 2, 2]), np.array([0, 1, 2, 2])
    assert metrics.compute_macro_f1(labels, predicted) == pytest.approx((2 / 3 + 1) / 2)


def test_kappa_counts_absent_levels_as_distance():
    labels, predicted = np.array([0, 1, 3, 3]), np.array([0, 3, 3, 1])
    expected_disagreement = labels.var() + predicted.var()
    assert metrics.compute_quadratic_kappa(labels, predicted) == pytest.approx(
        1 - 2 / expected_disagreement
    )


def test_pixel_auroc_requires_both_classes():
    values = np.arange(4, dtype=np.float32).reshape(2, 2)
    assert (
        metrics.compute_pixel_auroc(values, Image.fromarray(np.uint8([[0, 255], [0, 255]]))) == 0.75
    )
    assert np.isnan(metrics.compute_pixel_auroc(values, Image.new("L", (2, 2))))


def test_calibration_error_weights_bins_by_size():
    p_per = np.array([[0.95, 0.05]] * 3 + [[0.65, 0.35]])
    error = metrics.compute_calibration_error(np.array([0, 0, 1, 0]), p_per)
    assert error == pytest.approx(3 / 4 * (0.95 - 2 / 3) + 1 / 4 * 0.35)


def test_repeats_within_a_group_do_not_narrow_the_interval():
    values = np.random.default_rng(0).random(30)
    repeated = metrics.compute_bootstrap_interval(
        np.mean, values.repeat(9), groups=np.arange(30).repeat(9)
    )
    assert repeated == pytest.approx(metrics.compute_bootstrap_interval(np.mean, values))


def test_interval_of_all_successes_has_nonzero_width():
    assert metrics.compute_proportion_interval(np.full(12, True), np.arange(12)) == pytest.approx(
        (0.7575, 1), 1e-3
    )


@pytest.mark.parametrize(("overconfidence", "true_error"), [(0, 0), (0.15, 0.15)])
def test_calibration_interval_contains_estimate_and_true_error(overconfidence, true_error):
    rng = np.random.default_rng(0)
    top_probabilities = rng.uniform(0.5, 1, 300)
    labels = (rng.random(300) < top_probabilities - overconfidence).astype(int)
    p_per = np.c_[1 - top_probabilities, top_probabilities]
    low, high = metrics.compute_calibration_interval(labels, p_per, np.arange(300))
    assert low <= min(true_error, metrics.compute_calibration_error(labels, p_per))
    assert high >= max(true_error, metrics.compute_calibration_error(labels, p_per))
    assert high - low < 0.2


def test_single_group_gives_metrics_without_intervals():
    p_per, all_false = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]]), np.full(3, False)
    examples = [Example("", level, "pier") for level in (0, 1, 1)]
    result = evaluate(
        Predictions(p_per, p_per > 0.5, all_false, all_false, p_per), examples, ("sound", "cracked")
    )
    assert (result.severe_recall, result.group_count, result.intervals) == (0.5, 1, {})
