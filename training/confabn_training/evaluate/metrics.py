"""Metrics for predicted levels, probabilities and attention maps, with confidence intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.stats import binomtest
from sklearn import config_context, metrics

from confabn.array_types import Floats
from confabn_training.data.splits import Indices

Labels = NDArray[np.int64]
Interval = tuple[float, float]

_RESAMPLE_COUNT = 1000


def compute_macro_f1(labels: Labels, predicted: Labels) -> float:
    """The mean F1 score of the levels that occur in `labels`."""
    return float(metrics.f1_score(labels, predicted, labels=np.unique(labels), average="macro"))


def compute_quadratic_kappa(labels: Labels, predicted: Labels) -> float:
    if (labels == predicted).all():  # With a single level, the formula would divide by zero.
        return 1.0
    levels = np.arange(max(labels.max(), predicted.max()) + 1)  # Absent levels count as distance.
    return float(metrics.cohen_kappa_score(labels, predicted, labels=levels, weights="quadratic"))


def compute_calibration_error(labels: Labels, p_per: Floats) -> float:
    """The expected calibration error of the predicted level's probability, in ten equal bins."""
    return float(np.abs(_compute_calibration_gaps(labels, p_per)).sum())


def _compute_calibration_gaps(labels: Labels, p_per: Floats) -> NDArray[np.float64]:
    top_probabilities = p_per.max(axis=1)
    gaps = (p_per.argmax(axis=1) == labels) - top_probabilities
    bins = (top_probabilities * 10).astype(int).clip(0, 9)
    return np.bincount(bins, gaps, minlength=10) / len(gaps)


def compute_pixel_auroc(attention_map: Floats, mask: Image.Image) -> float:
    """The pixel-level AUROC of `attention_map`, or NaN if `mask` has only one class."""
    marked = np.asarray(mask).ravel() > 127
    if marked.all() or not marked.any():
        return np.nan
    attention = Image.fromarray(attention_map).resize(mask.size, Image.Resampling.BILINEAR)
    return float(metrics.roc_auc_score(marked, np.asarray(attention).ravel()))


def make_center_map(size: int = 64) -> Floats:
    """The baseline for attention maps: highest at the center of the image."""
    squared_offsets = np.linspace(-1, 1, size, dtype=np.float32) ** 2
    return -(squared_offsets[:, None] + squared_offsets)


def compute_bootstrap_interval(
    metric: Callable[..., float], *columns: NDArray[Any], groups: Indices | None = None
) -> Interval:
    """The 95% bootstrap interval of `metric(*columns)`, where each row is a photo."""
    low, high = np.quantile(_bootstrap_metric(metric, columns, groups), [0.025, 0.975])
    value = metric(*columns)
    return float(min(low, value)), float(max(high, value))


def compute_proportion_interval(successes: NDArray[np.bool_], groups: Indices) -> Interval:
    """The union with the Wilson interval, since bootstrapping 12 of 12 gives a width of 0."""
    low, high = compute_bootstrap_interval(np.mean, successes, groups=groups)
    wilson = binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")
    return min(low, wilson.low), max(high, wilson.high)


def compute_calibration_interval(labels: Labels, p_per: Floats, groups: Indices) -> Interval:
    """The calibration error ± the 95th percentile of the bins' total bootstrap deviation.

    A percentile interval would be biased upward, since noise only adds to a sum of absolute gaps.
    """
    gaps = _compute_calibration_gaps(labels, p_per)
    deviations = _bootstrap_metric(
        lambda *resample: np.abs(_compute_calibration_gaps(*resample) - gaps).sum(),
        (labels, p_per),
        groups,
    )
    error, margin = compute_calibration_error(labels, p_per), float(np.quantile(deviations, 0.95))
    return max(0.0, error - margin), min(1.0, error + margin)


def _bootstrap_metric(
    metric: Callable[..., float], columns: tuple[NDArray[Any], ...], groups: Indices | None
) -> list[float]:
    """Resample whole groups, since errors within a group are correlated."""
    indices = np.arange(len(columns[0]))
    group_ids, group_indices = np.unique(indices if groups is None else groups, return_inverse=True)
    rng, group_count, values = np.random.default_rng(0), len(group_ids), []
    with config_context(skip_parameter_validation=True):  # Validation would dominate the time.
        for _ in range(_RESAMPLE_COUNT):
            repeat_counts = np.bincount(
                rng.integers(group_count, size=group_count), minlength=group_count
            )
            resample = indices.repeat(repeat_counts[group_indices])
            values.append(metric(*(column[resample] for column in columns)))
    return values
