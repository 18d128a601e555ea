"""The selection of a refit's capacity, on a simulated model."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import recall_score

from confabn.checkpoints.card import Calibration, ModelCard
from confabn.checkpoints.outputs import Outputs
from confabn_training.adapt.level_mapping import REFIT_CONFIGS
from confabn_training.adapt.refit import evaluate_refit
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.export.calibration import calibrate, predict_calibrated
from confabn_training.export.feature_extraction import FeatureOutputs

CARD = ModelCard(
    distress_type="rust",
    levels=("good", "fair", "poor", "severe"),
    input_size=64,
    calibration=Calibration(sufficient=True, plausible_from=0.17, review_from=0.1, max_novelty=2),
)


def simulate_model(count, seed, novelty=1):
    """Return the outputs of a calibrated model with about 2/3 accuracy, and the labels."""
    rng = np.random.default_rng(seed)
    logits = -2 * (rng.uniform(0, 3.5, (count, 1)) - np.arange(4)) ** 2
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    p, checks = softmax(logits, axis=1), np.tile([novelty, 0.5, 0.5], (count, 1))
    features = rng.normal(size=(count, 24)).astype(np.float32)
    return FeatureOutputs(Outputs(p, p, p[:, 0], p[:, None], checks), features), labels


def run_refit(feature_outputs, labels, level_count=4):
    return evaluate_refit(CARD, feature_outputs, labels, np.arange(len(labels)), level_count)


def sample_forty(seed, predicate):
    """Return the first 40 photos for which `predicate(predictions, labels)` holds."""
    feature_outputs, labels = simulate_model(600, seed)
    indices = np.flatnonzero(
        predicate(Predictions.from_outputs(feature_outputs.outputs, CARD.calibration), labels)
    )[:40]
    return feature_outputs.select(indices), labels[indices]


SAMPLERS = {
    "random": lambda predictions, labels: labels >= 0,
    "mostly flagged": lambda predictions, labels: (
        predictions.flagged | (np.arange(len(labels)) % 10 == 0)
    ),
}
TEST_SET, TEST_LABELS = simulate_model(2000, 1000)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("scale", [(1, 2, 3, 3), (0, 0, 1, 2)])
def test_forty_photos_fit_another_scale(scale, sampler):
    for seed in range(5):
        feature_outputs, labels = sample_forty(seed, SAMPLERS[sampler])
        result = run_refit(feature_outputs, labels := np.take(scale, labels), scale[-1] + 1)
        calibration = calibrate([result.refit_outputs], labels, np.arange(40), CARD.calibration)
        predictions = predict_calibrated(result.refit.predict(TEST_SET), calibration)
        expected = np.take(scale, TEST_LABELS)
        predicted = predictions.p_per.argmax(axis=1)
        assert result.is_refit_accepted
        assert (predicted == expected).mean() >= 0.7
        assert predictions.flagged.mean() <= 0.6
        assert (predictions.flagged | (predicted == expected))[expected == scale[-1]].mean() >= 0.9


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_matching_scale_keeps_the_model(sampler):
    assert not any(
        run_refit(*sample_forty(seed, SAMPLERS[sampler])).is_refit_accepted for seed in range(10)
    )


@pytest.mark.parametrize("has_same_worst_level", [True, False])
def test_review_threshold_is_inherited_only_for_the_same_worst_level(has_same_worst_level):
    # With another worst level, the user grades the model's severe photos lower.
    max_probability = 0.2 if has_same_worst_level else 1
    feature_outputs, labels = sample_forty(
        0, lambda predictions, _: predictions.p_per[:, 3] <= max_probability
    )
    result = run_refit(feature_outputs, labels := np.take((0, 0, 1, 1), labels), 3)
    calibration = calibrate(
        [result.refit_outputs], labels, np.arange(len(labels)), result.ood.limits
    )
    predictions = predict_calibrated(result.refit.predict(TEST_SET), calibration)
    assert calibration.sufficient == has_same_worst_level
    is_caught = predictions.flagged | (predictions.p_per.argmax(axis=1) == 2)
    assert is_caught[TEST_LABELS == 3].mean() >= 0.9


@pytest.mark.parametrize(
    "counts",
    [
        (0, 0, 20, 0),
        (20, 0, 0, 0),
        (0, 0, 0, 20),
        (0, 0, 19, 1),
        (1, 1, 37, 1),
        (0, 1, 2, 37),
        (0, 20, 20, 0),
        (0, 0, 20, 20),
        (15, 15, 15, 0),
    ],
)
def test_labels_of_too_few_levels_keep_the_model_unchanged(counts):
    feature_outputs, labels = simulate_model(600, 0)
    indices = np.concatenate([np.flatnonzero(labels == k)[:n] for k, n in enumerate(counts)])
    result = run_refit(feature_outputs.select(indices), labels[indices])
    assert result.lacks_levels
    assert not result.is_refit_accepted
    assert result.keeps_base_thresholds
    assert not result.coverage.allows_learning


@pytest.mark.parametrize(
    "counts", [(0, 30, 30, 30), (30, 0, 30, 30), (30, 30, 0, 30), (2, 2, 60, 2), (5, 5, 90, 5)]
)
@pytest.mark.slow
def test_refit_preserves_recall_of_rare_levels(counts):
    for seed in range(3):
        feature_outputs, labels = simulate_model(600, seed)
        indices = np.concatenate([np.flatnonzero(labels == k)[:n] for k, n in enumerate(counts)])
        result = run_refit(feature_outputs.select(indices), labels[indices])
        outputs = result.refit.predict(TEST_SET) if result.is_refit_accepted else TEST_SET.outputs
        assert recall_score(TEST_LABELS, outputs.p_per.argmax(axis=1), average=None).min() > 0.4


def test_outputs_are_renamed_only_if_the_labels_confirm_each_index():
    feature_outputs, labels = simulate_model(60, 0)
    shuffled = np.random.default_rng(0).permutation(labels)
    for candidate, expected in ((labels, True), (shuffled, False), (labels.clip(2, 2), False)):
        result = evaluate_refit(
            CARD, feature_outputs, candidate, np.arange(60), 4, renames_outputs=True
        )
        assert result.coverage.is_same_scale == expected


def test_table_of_only_errors_keeps_the_model():
    result = run_refit(
        *sample_forty(0, lambda predictions, labels: predictions.p_per.argmax(axis=1) != labels)
    )
    assert result.has_only_mistakes
    assert not result.is_refit_accepted
    assert result.keeps_base_thresholds


def test_thresholds_that_miss_severe_photos_are_not_kept():
    feature_outputs, labels = simulate_model(60, 0)
    assert run_refit(feature_outputs, labels).keeps_base_thresholds
    labels[np.flatnonzero(labels == 0)[:6]] = 3
    assert not run_refit(feature_outputs, labels).keeps_base_thresholds


def test_random_labels_score_at_chance_level_out_of_fold():
    # For out-of-distribution photos, the refit with the highest capacity is the default.
    feature_outputs, _ = simulate_model(60, 0, novelty=9)
    labels = np.random.default_rng(1).integers(2, size=60)
    predicted = run_refit(feature_outputs, labels, 2).refit_outputs.p_per.argmax(axis=1)
    assert (predicted == labels).mean() < 0.65


def test_ungrouped_views_of_one_defect_do_not_leak_between_folds():
    feature_outputs, labels = simulate_model(40, 0)
    view_indices = np.arange(40).repeat(4)
    result = run_refit(feature_outputs.select(view_indices), labels[view_indices])
    assert not result.is_refit_accepted


def test_another_domain_is_fitted_on_features_and_becomes_in_distribution():
    feature_outputs, _ = simulate_model(100, 0, novelty=9)
    new, _ = simulate_model(500, 1, novelty=9)
    result = run_refit(feature_outputs, (feature_outputs.features[:, 0] > 0).astype(int), 2)
    assert result.refit.config == REFIT_CONFIGS[-1]
    predicted = result.refit.predict(new).p_per.argmax(axis=1)
    assert (predicted == (new.features[:, 0] > 0)).mean() > 0.8

    feature_outputs.features[:, :12] += 5  # Shifts the user's photos away from all others.
    novelty = run_refit(feature_outputs, np.arange(100) % 2, 2).ood.extend_novelty(
        lambda _: torch.tensor(9)
    )
    assert (novelty(torch.tensor(new.features)) > 2).all()
    new.features[:, :12] += 5
    assert (novelty(torch.tensor(new.features)) > 2).float().mean() < 0.05
