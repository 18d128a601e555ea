"""Computes the evaluation metrics of a model's predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from confabn.array_types import Floats
from confabn.checkpoints.card import Calibration
from confabn.checkpoints.outputs import Outputs
from confabn.grading.review_rules import find_plausible_levels, find_review_reasons
from confabn_training.data.labels import Example
from confabn_training.data.splits import get_group_ids, get_labels
from confabn_training.data.validation import read_mask
from confabn_training.evaluate import metrics


class Predictions(NamedTuple):
    """The per-photo results that a user sees. Field names are the keys of `held-out.npz`."""

    p_per: Floats
    plausible: NDArray[np.bool_]
    flagged: NDArray[np.bool_]
    retake: NDArray[np.bool_]
    attention_map: Floats

    @classmethod
    def from_outputs(cls, outputs: Outputs, calibration: Calibration) -> Self:
        review_reasons = find_review_reasons(outputs, calibration)
        retake = [any(reason.asks_for_retake for reason in reasons) for reasons in review_reasons]
        return cls(
            p_per=outputs.p_per,
            plausible=find_plausible_levels(outputs.p_per, calibration),
            flagged=np.array([bool(reasons) for reasons in review_reasons]),
            retake=np.array(retake),
            attention_map=outputs.attention_map[:, :1].copy(),
        )


class LevelScores(BaseModel):
    precision: float
    recall: float
    f1: float
    photo_count: int


class Evaluation(BaseModel):
    """A metric is None if no photo applies to it. Field names are the JSON output's keys."""

    photo_count: int
    group_count: int
    levels: tuple[str, ...]
    accuracy: float
    macro_f1: float
    quadratic_kappa: float
    under_grading_rate: float
    severe_recall: float | None = None
    severe_caught: float | None = None
    review_rate: float
    retake_rate: float
    plausible_coverage: float
    plausible_width: float
    calibration_error: float
    attention_auroc: float | None = None
    centre_auroc: float | None = None
    intervals: dict[str, tuple[float, float]]
    """Each metric's 95% interval, by bootstrap over groups. Empty for a single group."""
    per_level: dict[str, LevelScores]
    confusion_matrix: list[list[int]]
    """Rows are the true levels, and columns the predicted levels."""


def evaluate(
    predictions: Predictions,
    examples: Sequence[Example],
    levels: Sequence[str],
    *,
    intervals: bool = True,
) -> Evaluation:
    labels, groups = get_labels(examples), get_group_ids(examples)
    predicted, worst_level = predictions.p_per.argmax(axis=1), len(levels) - 1
    attention, center = _compute_aurocs(predictions.attention_map, examples)
    is_any = np.full(len(labels), True)
    is_severe, has_mask = labels == worst_level, ~np.isnan(attention)

    # Most metrics are a mean over the photos that they apply to.
    means: dict[str, tuple[NDArray[Any], NDArray[np.bool_]]] = {
        "accuracy": (predicted == labels, is_any),
        "under_grading_rate": (predicted < labels, is_any),
        "severe_recall": (predicted == worst_level, is_severe),
        "severe_caught": ((predicted == worst_level) | predictions.flagged, is_severe),
        "review_rate": (predictions.flagged, is_any),
        "retake_rate": (predictions.retake, is_any),
        "plausible_coverage": (predictions.plausible[np.arange(len(labels)), labels], is_any),
        "plausible_width": (predictions.plausible.sum(axis=1), is_any),
        "attention_auroc": (attention, has_mask),
        "centre_auroc": (center, has_mask),
    }
    agreement_metrics = {
        "macro_f1": metrics.compute_macro_f1,
        "quadratic_kappa": metrics.compute_quadratic_kappa,
    }
    metric_values = {
        name: values[applies].mean() for name, (values, applies) in means.items() if applies.any()
    }
    metric_values |= {name: metric(labels, predicted) for name, metric in agreement_metrics.items()}
    metric_values["calibration_error"] = metrics.compute_calibration_error(
        labels, predictions.p_per
    )

    bounds = {}
    if intervals and groups.max() > 0:
        for name, (values, applies) in means.items():
            if len(set(groups[applies])) > 1:
                bounds[name] = (
                    metrics.compute_proportion_interval(values[applies], groups[applies])
                    if values.dtype == bool
                    else metrics.compute_bootstrap_interval(
                        np.mean, values[applies], groups=groups[applies]
                    )
                )
        for name, metric in agreement_metrics.items():
            bounds[name] = metrics.compute_bootstrap_interval(
                metric, labels, predicted, groups=groups
            )
        bounds["calibration_error"] = metrics.compute_calibration_interval(
            labels, predictions.p_per, groups
        )

    level_indices = np.arange(len(levels))
    columns = precision_recall_fscore_support(
        labels, predicted, labels=level_indices, average=None, zero_division=0
    )
    return Evaluation(
        photo_count=len(examples),
        group_count=groups.max() + 1,
        levels=tuple(levels),
        intervals=bounds,
        per_level={
            level: LevelScores(precision=precision, recall=recall, f1=f1, photo_count=count)
            for level, precision, recall, f1, count in zip(levels, *columns, strict=True)
        },
        confusion_matrix=confusion_matrix(labels, predicted, labels=level_indices).tolist(),
        **metric_values,
    )


def _compute_aurocs(maps: Floats, examples: Sequence[Example]) -> NDArray[np.float64]:
    """Return 2 × photos: the attention map's and the center baseline's. NaN without a mask."""
    aurocs = np.full((2, len(examples)), np.nan)
    for index, example in enumerate(examples):
        if example.mask:
            mask, candidates = read_mask(example.mask), (maps[index, 0], metrics.make_center_map())
            aurocs[:, index] = [
                metrics.compute_pixel_auroc(candidate, mask) for candidate in candidates
            ]
    return aurocs
