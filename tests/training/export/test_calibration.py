import numpy as np
import pytest
from scipy.special import softmax

from confabn.checkpoints.outputs import Outputs
from confabn_training.evaluate import metrics
from confabn_training.export.calibration import (
    calibrate,
    cross_fit_predictions,
    predict_calibrated,
    select_outputs,
)


def simulate_model(count, seed, group_size=1, level_count=4):
    """Return the outputs of a model whose optimal temperature is 2, the labels and the groups.

    The photos of a group show one defect, so they have the same level and similar outputs.
    """
    rng, groups = np.random.default_rng(seed), np.arange(count) // group_size
    severity = rng.uniform(0, level_count - 1, (count, 1))[groups]
    logits = -1.5 * (severity - np.arange(level_count)) ** 2
    labels = (logits + rng.gumbel(size=logits.shape)[groups]).argmax(axis=1)
    p_per = softmax(2 * logits + rng.normal(0, 0.1, logits.shape), axis=1)
    checks = np.c_[rng.lognormal(0, 0.2, count)[groups], np.full((count, 2), 0.5)]
    return Outputs(p_per, p_per, p_per[:, 0], p_per, checks), labels, groups


def compute_rates(predictions, labels):
    """Return the rate of severe photos caught, and the coverage of the plausible levels."""
    caught = predictions.flagged | (predictions.p_per.argmax(axis=1) == 3)
    return caught[labels == 3].mean(), predictions.plausible[np.arange(len(labels)), labels].mean()


def test_targets_are_met_on_new_photos_without_changing_levels():
    val_outputs, labels, groups = simulate_model(10_000, 1)
    test_outputs, test_labels, _ = simulate_model(20_000, 2)
    calibration = calibrate([val_outputs], labels, groups)
    predictions = predict_calibrated(test_outputs, calibration)
    assert calibration.temperature == pytest.approx(2, rel=0.1)
    assert (predictions.p_per.argmax(axis=1) == test_outputs.p_per.argmax(axis=1)).all()
    assert metrics.compute_calibration_error(test_labels, predictions.p_per) < 0.02
    caught, covered = compute_rates(predictions, test_labels)
    assert caught >= 0.94
    assert covered == pytest.approx(0.9, abs=0.015)
    assert 0.01 < predictions.retake.mean() <= 0.02
    assert predictions.flagged.mean() < 0.35


@pytest.mark.parametrize(("count", "group_size"), [(40, 1), (360, 1), (360, 6)])
@pytest.mark.slow
def test_guarantee_holds_at_its_confidence_level(count, group_size):
    test_outputs, test_labels, _ = simulate_model(12_000, 1000)
    is_met = []
    for seed in range(100):
        val_outputs, labels, groups = simulate_model(count, seed, group_size)
        calibration = calibrate([val_outputs], labels, groups)
        if guarantee := calibration.promise:
            predictions = predict_calibrated(
                test_outputs, calibration.model_copy(update={"max_novelty": 1e9})
            )
            is_met.append(
                np.array(compute_rates(predictions, test_labels))
                >= (guarantee.severe_caught, guarantee.coverage)
            )
    assert len(is_met) >= 95
    assert (np.mean(is_met, axis=0) >= 0.85).all()  # 90%, minus the sampling error of 100 draws.


def test_repeats_within_a_group_do_not_raise_the_guarantee():
    val_outputs, labels, groups = simulate_model(200, 1)
    indices = groups.repeat(5)
    original = calibrate([val_outputs], labels, groups).promise
    repeated = calibrate([select_outputs(val_outputs, indices)], labels[indices], indices).promise
    assert repeated.severe_caught == pytest.approx(original.severe_caught, abs=0.03)
    assert (repeated.photo_count, repeated.group_count) == (1000, 200)


def test_thresholds_hold_in_a_precision_that_lowers_the_odds_of_severe():
    reference, labels, groups = simulate_model(2000, 1)
    quantized = reference._replace(p_per=softmax(np.log(reference.p_per) - [0, 0, 0, 4], axis=1))
    fitted_on_reference = predict_calibrated(quantized, calibrate([reference], labels, groups))
    fitted_on_both = predict_calibrated(
        quantized, calibrate([reference, quantized], labels, groups)
    )
    assert compute_rates(fitted_on_reference, labels)[0] < 0.9
    assert compute_rates(fitted_on_both, labels)[0] >= 0.945


def test_cross_fitted_thresholds_exclude_the_photos_group():
    val_outputs, labels, groups = simulate_model(60, 1, group_size=3)
    val_outputs.checks[:3, 0] = 50
    calibration = calibrate([val_outputs], labels, groups)
    assert not predict_calibrated(val_outputs, calibration).retake.any()
    assert cross_fit_predictions([val_outputs], labels, groups).retake[:3].all()


def test_binary_model_flags_a_photo_if_both_levels_are_plausible():
    val_outputs, labels, groups = simulate_model(500, 1, level_count=2)
    predictions = predict_calibrated(val_outputs, calibrate([val_outputs], labels, groups))
    is_ambiguous = predictions.plausible.all(axis=1)
    assert set(predictions.p_per[is_ambiguous].argmax(axis=1)) == {0, 1}
    assert predictions.flagged[is_ambiguous].all()


@pytest.mark.parametrize(("count", "group_size"), [(10, 1), (200, 200)])
def test_too_few_photos_or_groups_give_no_guarantee(count, group_size):
    val_outputs, labels, groups = simulate_model(count, 1, group_size)
    calibration = calibrate([val_outputs], labels, groups)
    assert calibration.promise is None
    assert predict_calibrated(val_outputs, calibration).plausible.all()
    assert predict_calibrated(val_outputs, calibration).flagged.all()
