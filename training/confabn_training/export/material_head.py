"""Fits the classifier that detects a material which the model does not grade.

It is a logistic regression on the network's pooled features. Its probability is the fourth column
of `checks`, and a photo above `Calibration.max_other_material` is not applicable.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from confabn.array_types import Floats
from confabn_training.augmentation.degradations import degrade_view
from confabn_training.augmentation.synthetic_photos import open_first_view
from confabn_training.data.labels import Example
from confabn_training.data.splits import Indices, get_group_ids, get_labels, make_folds
from confabn_training.export.feature_extraction import FeatureReader
from confabn_training.export.input_checks import MaterialHead

_MAX_PHOTO_COUNT = 600
"""Per material. A larger set is subsampled."""
_FOLD_COUNT = 5
_L2_PENALTY = 30
_LOGIT_MARGIN = 0.5
_MAX_REJECTED_FRACTION = 0.01
_HELD_OUT_QUANTILE = 0.998
"""Ignores one held-out view in 500, such as a photo that shows little but the other material."""


class FittedHead(NamedTuple):
    head: MaterialHead
    threshold: float
    """For `Calibration.max_other_material`."""


def fit_material_head(
    read_features: FeatureReader,
    examples: Sequence[Example],
    other_paths: Sequence[str],
    level_count: int,
    size: int,
) -> FittedHead:
    """The threshold holds for `examples` both as fitted and in a cross-validation over groups."""
    examples = _subsample(examples)
    graded_features = read_features(generate_graded_views(examples, size))
    other_features = read_features(open_first_view(path, size) for path in _subsample(other_paths))
    levels, groups = get_labels(examples).repeat(2), get_group_ids(examples).repeat(2)
    logits = np.empty(len(graded_features), np.float32)
    for train_indices, val_indices in make_folds(levels, groups, _FOLD_COUNT):
        logits[val_indices] = _compute_logits(
            _fit_head(graded_features[train_indices], other_features), graded_features[val_indices]
        )
    head = _fit_head(graded_features, other_features)
    threshold = max(
        choose_threshold(logits, levels, level_count, _HELD_OUT_QUANTILE),
        choose_threshold(_compute_logits(head, graded_features), levels, level_count),
    )
    return FittedHead(head, threshold)


def recalibrate_material_head(
    read_features: FeatureReader,
    fitted_head: FittedHead,
    examples: Sequence[Example],
    level_count: int,
    size: int,
) -> FittedHead:
    """Keep the weights, and raise the threshold as far as `examples` require."""
    examples = _subsample(examples)
    logits = _compute_logits(fitted_head.head, read_features(generate_graded_views(examples, size)))
    threshold = choose_threshold(logits, np.repeat(get_labels(examples), 2), level_count)
    return FittedHead(fitted_head.head, max(fitted_head.threshold, threshold))


def choose_threshold(
    logits: Floats, levels: Indices, level_count: int, quantile: float = 1
) -> float:
    """A margin above `quantile` of the views in the more severe half of the levels, and above 99%
    of all views.

    The margin allows for photos that were not seen, and for rounding in fp16 and int8.
    """
    serious_logits = logits[levels >= level_count / 2]
    max_logit = np.quantile(
        serious_logits if len(serious_logits) else logits, quantile, method="higher"
    )
    return float(
        expit(max(max_logit + _LOGIT_MARGIN, np.quantile(logits, 1 - _MAX_REJECTED_FRACTION)))
    )


def generate_graded_views(examples: Sequence[Example], size: int) -> Iterator[Image.Image]:
    """Yield each photo and a degraded copy, so that low contrast does not predict concrete."""
    for index, example in enumerate(examples):
        view = open_first_view(example.path, size)
        yield view
        yield degrade_view(view, np.random.default_rng([0, index]))


def _subsample[T](items: Sequence[T]) -> list[T]:
    indices = np.random.default_rng(0).permutation(len(items))[:_MAX_PHOTO_COUNT]
    return [items[index] for index in sorted(indices)]


def _fit_head(graded_features: Floats, other_features: Floats) -> MaterialHead:
    features = np.concatenate([graded_features, other_features]).astype(np.float64)
    mean, std = features.mean(0), features.std(0) + 1e-3
    regression = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced", max_iter=500)
    regression.fit((features - mean) / std, np.arange(len(features)) >= len(graded_features))
    weights = regression.coef_[0] / std
    return MaterialHead(*map(torch.tensor, (mean, weights, regression.intercept_[0])))


def _compute_logits(head: MaterialHead, features: Floats) -> Floats:
    return head(torch.tensor(features)).numpy()
