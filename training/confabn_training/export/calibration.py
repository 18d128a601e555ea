"""Fits a model's temperature and review thresholds on held-out photos, with their guarantees.

`confabn.grading.review_rules` applies them. Errors within a group are correlated, so every count
here is an effective sample size: the photo count divided by the design effect.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import beta
from scipy.stats.mstats import hdquantiles

from confabn.array_types import Floats
from confabn.checkpoints.card import Calibration, Guarantee
from confabn.checkpoints.outputs import Outputs
from confabn.grading.review_rules import compute_plausibility
from confabn_training.data.splits import Indices, make_folds
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.evaluate.metrics import Labels

# The expected rates on new photos that the thresholds target.
TARGET_SEVERE_MISS_RATE = 0.05
TARGET_MISCOVERAGE_RATE = 0.10
TARGET_OOD_RATE = 0.015

CONFIDENCE_LEVEL = 0.90
"""Of the guarantee on the card, which is a lower bound and so is below the target."""

MIN_PHOTOS = 15
MIN_SEVERE_GROUPS = 2

_MAX_REVIEW_THRESHOLD = 0.10  # This probability of the worst level always requires review.

# With few photos, one or two outliers determine a threshold, which then flags almost every photo
# or none. So it is clamped to the range in which calibrated probabilities usually meet the target,
# or lower if the worst level is rare. The guarantee is computed for the clamped threshold.
_PLAUSIBLE_THRESHOLD_RANGE = (0.10, 0.20)
_REVIEW_THRESHOLD_RANGE = (0.05, 0.07)

INPUT_LIMIT_FIELDS = ("max_novelty", "min_brightness", "max_brightness", "min_sharpness")


def calibrate(
    precision_outputs: Sequence[Outputs],
    labels: Labels,
    groups: Indices,
    limits: Calibration | None = None,
) -> Calibration:
    """Calibrate on the same photos' outputs, at temperature 1, in each precision that is served.

    Each photo is scored in its worst precision, so the thresholds hold in all of them.
    `limits` is what a frozen model keeps: its input limits and, if it is still `sufficient`, a
    fallback review threshold for when these photos have too few of the worst level.
    """
    worst_level = precision_outputs[0].p_per.shape[1] - 1
    is_severe = labels == worst_level
    input_limits = limits or fit_input_limits(
        np.stack([outputs.checks for outputs in precision_outputs]), groups
    )
    calibration = Calibration(**input_limits.model_dump(include=set(INPUT_LIMIT_FIELDS)))
    has_severe = len(set(groups[is_severe])) >= MIN_SEVERE_GROUPS
    if len(labels) < MIN_PHOTOS or not (has_severe or input_limits.sufficient):
        return calibration

    temperature = fit_temperature(precision_outputs[0].p_per, labels)
    p_pers = [rescale_probabilities(outputs.p_per, temperature) for outputs in precision_outputs]
    indices = np.arange(len(labels))
    label_scores = _ConformalScores(
        np.stack([compute_plausibility(p)[indices, labels] for p in p_pers]).min(0), groups
    )
    severe_scores = _ConformalScores(
        np.stack([p[is_severe, worst_level] for p in p_pers]).min(0), groups[is_severe]
    )

    plausible_from = min(label_scores.compute_threshold(TARGET_MISCOVERAGE_RATE), 0.5)
    if label_scores.compute_rank(TARGET_MISCOVERAGE_RATE) < 10:
        plausible_from = np.clip(plausible_from, *_PLAUSIBLE_THRESHOLD_RANGE).item()
    low, high = _REVIEW_THRESHOLD_RANGE
    if not has_severe:
        review_from = min(input_limits.review_from, high)
    elif severe_scores.compute_rank(TARGET_SEVERE_MISS_RATE) < 2:
        minimum = min(low, is_severe.mean() / 3)
        threshold = severe_scores.compute_threshold(TARGET_SEVERE_MISS_RATE)
        review_from = min(max(threshold, minimum), high)
    else:
        review_from = severe_scores.compute_threshold(TARGET_SEVERE_MISS_RATE)
    review_from = min(review_from, plausible_from, _MAX_REVIEW_THRESHOLD)
    guarantee = Guarantee(
        severe_caught=severe_scores.compute_lower_bound(review_from),
        coverage=label_scores.compute_lower_bound(plausible_from),
        certainty=CONFIDENCE_LEVEL,
        photo_count=len(labels),
        group_count=len(set(groups)),
        severe_photo_count=is_severe.sum(),
        severe_group_count=len(set(groups[is_severe])),
    )
    return calibration.model_copy(
        update={
            "sufficient": True,
            "promise": guarantee,
            "temperature": temperature,
            "plausible_from": plausible_from,
            "max_plausible": min(2, worst_level),  # A set of all levels is uninformative.
            "review_from": float(review_from),
        }
    )


def cross_fit_predictions(
    precision_outputs: Sequence[Outputs],
    labels: Labels,
    groups: Indices,
    limits: Calibration | None = None,
) -> Predictions:
    """Return predictions in the last precision, each calibrated without the photo's group."""
    full_calibration = calibrate(precision_outputs, labels, groups, limits)
    predictions = predict_calibrated(precision_outputs[-1], full_calibration)
    for train_indices, val_indices in make_folds(labels, groups, 10):
        fold_calibration = calibrate(
            [select_outputs(outputs, train_indices) for outputs in precision_outputs],
            labels[train_indices],
            groups[train_indices],
            limits,
        )
        val_outputs = select_outputs(precision_outputs[-1], val_indices)
        val_predictions = predict_calibrated(val_outputs, fold_calibration)
        for column, values in zip(predictions, val_predictions, strict=True):
            column[val_indices] = values
    return predictions


def predict_calibrated(outputs: Outputs, calibration: Calibration) -> Predictions:
    """Return the predictions for `outputs`, at temperature 1, under `calibration`."""
    return Predictions.from_outputs(
        apply_temperature(outputs, calibration.temperature), calibration
    )


def apply_temperature(outputs: Outputs, temperature: float) -> Outputs:
    return outputs._replace(p_per=rescale_probabilities(outputs.p_per, temperature))


def select_outputs(outputs: Outputs, indices: Indices) -> Outputs:
    return Outputs(*(column[indices] for column in outputs))


def compute_logits(p_per: Floats) -> Floats:
    return np.log(p_per.clip(1e-30))


def rescale_probabilities(p_per: Floats, temperature: float) -> Floats:
    return softmax(compute_logits(p_per) / temperature, axis=1)


def fit_temperature(p_per: Floats, labels: Labels) -> float:
    """Return the MAP temperature. Its prior keeps it near 1 if there are few photos."""
    logits, indices = compute_logits(p_per), np.arange(len(labels))

    def compute_loss(temperature: float) -> float:
        log_p = log_softmax(logits / temperature, axis=1)
        return 2 * np.log(temperature) ** 2 - log_p[indices, labels].sum()

    return float(minimize_scalar(compute_loss, bounds=(0.25, 10)).x)


def fit_input_limits(checks: Floats, groups: Indices) -> Calibration:
    """`checks` is precisions × photos × checks. Novelty takes most of the 2% retake budget."""
    novelty, (_, brightness, sharpness) = checks[..., 0].max(axis=0), checks[0, :, :3].T
    return Calibration(
        max_novelty=-_ConformalScores(-novelty, groups).compute_threshold(TARGET_OOD_RATE),
        min_brightness=0.75 * np.quantile(brightness, 0.005).item(),
        max_brightness=1 - 0.75 * (1 - np.quantile(brightness, 0.995).item()),
        min_sharpness=0.9 * np.quantile(sharpness, 0.01).item(),
    )


class _ConformalScores:
    """A score per photo. A photo fails if its score is below a threshold."""

    def __init__(self, scores: Floats, groups: Indices) -> None:
        self._scores = scores.astype(float)
        self._design_effect = 1.0
        if len(scores):
            self._design_effect = _estimate_design_effect(
                scores <= np.quantile(scores, 0.2), groups
            )

    def compute_rank(self, failure_rate: float) -> float:
        """Return the ascending rank below which at most `failure_rate` of new photos is expected.

        This is split conformal prediction's rate × (n + 1), with the new photo weighted by the
        design effect.
        """
        return failure_rate * (len(self._scores) + self._design_effect) - (self._design_effect - 1)

    def compute_threshold(self, failure_rate: float) -> float:
        """Return the Harrell-Davis quantile at that rank: a single order statistic is noisy."""
        if (rank := self.compute_rank(failure_rate)) <= 1:
            return float(self._scores.min())
        quantile = (rank - 0.5) / (len(self._scores) + 1)
        return float(hdquantiles(self._scores, [quantile])[0])

    def compute_lower_bound(self, threshold: float) -> float:
        """Return the Clopper-Pearson lower bound on the fraction of new photos that pass."""
        pass_count = (self._scores >= threshold).sum()
        fail_count = len(self._scores) - pass_count
        if not pass_count:
            return 0.0
        successes, failures = pass_count / self._design_effect, fail_count / self._design_effect
        return float(beta.ppf(1 - CONFIDENCE_LEVEL, successes, failures + 1))


def _estimate_design_effect(is_hard: NDArray[np.bool_], groups: Indices) -> float:
    """Return the number of photos that are equivalent to one independent photo.

    Failures are too rare to estimate it from, so the hardest 20% of photos are a proxy. This is
    the jackknife variance of their rate over groups, divided by its variance over photos.
    """
    group_indices = np.unique(groups, return_inverse=True)[1]
    sizes, count = np.bincount(group_indices), len(is_hard)
    max_effect = float((sizes**2).sum() / count)
    if len(sizes) < 2 or not is_hard.var():
        return max_effect
    jackknife_rates = (is_hard.sum() - np.bincount(group_indices, is_hard)) / (count - sizes)
    variance = (len(sizes) - 1) * jackknife_rates.var()
    return float(np.clip(variance / (is_hard.var() / count), 1, max_effect))
