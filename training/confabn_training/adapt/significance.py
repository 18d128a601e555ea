"""Significance tests on the predictions of two models for the same photos."""

import numpy as np
from scipy.stats import binom, t

from confabn.array_types import Floats
from confabn_training.data.splits import Indices
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.evaluate.metrics import Labels
from confabn_training.export import calibration


def is_significantly_better(
    new: Floats, old: Floats, labels: Labels, groups: Indices, confidence_level: float = 0.95
) -> bool:
    """Whether `new` has higher accuracy, no loss of recall and significantly lower NLL.

    NLL separates models on far fewer photos than accuracy does. Each model is scored at its
    optimal temperature, so that better calibration alone does not count as an improvement.
    """
    gains = _compute_nll(old, labels) - _compute_nll(new, labels)
    group_totals = np.bincount(np.unique(groups, return_inverse=True)[1], gains - gains.mean())
    correct_count, old_correct_count = (
        (p_per.argmax(axis=1) == labels).sum() for p_per in (new, old)
    )
    if (
        len(group_totals) < 2
        or correct_count <= old_correct_count
        or _is_recall_lost(new, old, labels)
    ):
        return False
    standard_error = np.sqrt(len(group_totals) * group_totals.var(ddof=1))
    return bool(gains.sum() > t.ppf(confidence_level, len(group_totals) - 1) * standard_error)


def has_only_disagreements(p_per: Floats, labels: Labels) -> bool:
    """Whether the labels appear to be only the model's errors, which is a biased sample.

    A user with another scale disagrees in one direction, and agrees at that end of the scale.
    """
    level_errors = labels - p_per.argmax(axis=1)
    return bool(
        (level_errors == 0).mean() <= 0.05
        and min((level_errors < 0).mean(), (level_errors > 0).mean()) >= 0.1
    )


def violates_guarantee(predictions: Predictions, labels: Labels) -> bool:
    """Whether the severe miss rate or the miscoverage rate significantly exceeds its target."""
    worst_level = predictions.p_per.shape[1] - 1
    is_caught = predictions.flagged | (predictions.p_per.argmax(axis=1) == worst_level)
    missed = ~is_caught[labels == worst_level]
    uncovered = ~predictions.plausible[np.arange(len(labels)), labels]
    targets = (
        (missed, calibration.TARGET_SEVERE_MISS_RATE),
        (uncovered, calibration.TARGET_MISCOVERAGE_RATE),
    )
    return any(
        binom.sf(failed.sum() - 1, len(failed), target_rate) < 0.025
        for failed, target_rate in targets
    )


def _is_recall_lost(new: Floats, old: Floats, labels: Labels) -> bool:
    """Whether mean recall falls, or a level's halves: accuracy alone favors the commonest level."""
    _, level_indices, photo_counts = np.unique(labels, return_inverse=True, return_counts=True)
    new_hits, old_hits = (
        np.bincount(level_indices, p_per.argmax(axis=1) == labels) for p_per in (new, old)
    )
    is_halved = (new_hits < old_hits / 2) & (old_hits > 1)  # A single photo is no evidence.
    return bool(((new_hits - old_hits) / photo_counts).sum() < 0 or is_halved.any())


def _compute_nll(p_per: Floats, labels: Labels) -> Floats:
    p_per = calibration.rescale_probabilities(p_per, calibration.fit_temperature(p_per, labels))
    return -np.log(p_per[np.arange(len(labels)), labels].clip(0.01))  # Bounds label noise.
