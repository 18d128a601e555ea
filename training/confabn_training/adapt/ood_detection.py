"""Extends a model's out-of-distribution (OOD) detector to a user's photos of another domain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from confabn.array_types import Floats
from confabn.checkpoints.card import Calibration
from confabn_training.data.splits import Indices
from confabn_training.export.calibration import fit_input_limits
from confabn_training.export.feature_extraction import FeatureOutputs
from confabn_training.export.input_checks import Novelty

_MAX_IN_DOMAIN_OOD_RATE = 1 / 3
"""In-domain photos, even flagged ones, are OOD less often than this."""


class OodCalibration(NamedTuple):
    limits: Calibration
    """The part of the base model's calibration that the new model keeps."""
    novelty: Floats
    """The out-of-fold novelty score of each photo."""
    user_detector: Novelty | None = None
    ratio: float = 1.0
    """Scales the threshold of `user_detector` to the base model's."""

    def extend_novelty(self, novelty: nn.Module) -> nn.Module:
        if self.user_detector is None:
            return novelty
        return _MinNovelty(novelty, self.user_detector, self.ratio)


class _MinNovelty(nn.Module):
    """The minimum of two novelty scores. Raising the threshold instead would accept any image."""

    def __init__(self, earlier: nn.Module, own: Novelty, ratio: float) -> None:
        super().__init__()
        self.earlier, self.own, self._ratio = earlier, own, ratio

    def forward(self, features: Tensor) -> Tensor:
        return torch.minimum(self.earlier(features), self._ratio * self.own(features))


def fit_ood_calibration(
    limits: Calibration,
    feature_outputs: FeatureOutputs,
    groups: Indices,
    train_indices: Indices,
    splits: Sequence[tuple[Indices, Indices]],
) -> OodCalibration:
    checks, features = feature_outputs.outputs.checks.copy(), torch.tensor(feature_outputs.features)
    novelty = feature_outputs.outputs.checks[:, 0]
    if (novelty > limits.max_novelty).mean() <= _MAX_IN_DOMAIN_OOD_RATE:
        return OodCalibration(limits, novelty)

    for fit_indices, val_indices in splits:
        checks[val_indices, 0] = Novelty(features[fit_indices])(features[val_indices]).numpy()
    held_out_indices = np.concatenate([val_indices for _, val_indices in splits])
    user_limits = fit_input_limits(checks[None, held_out_indices], groups[held_out_indices])
    ratio = limits.max_novelty / max(user_limits.max_novelty, 1e-6)
    widened_limits = {
        "min_brightness": min(limits.min_brightness, user_limits.min_brightness),
        "max_brightness": max(limits.max_brightness, user_limits.max_brightness),
        "min_sharpness": min(limits.min_sharpness, user_limits.min_sharpness),
    }
    min_novelty = np.minimum(novelty, ratio * checks[:, 0])
    detector = Novelty(features[train_indices])
    return OodCalibration(limits.model_copy(update=widened_limits), min_novelty, detector, ratio)
