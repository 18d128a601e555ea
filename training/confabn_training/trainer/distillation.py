"""Distills an unpruned network into its pruned copy, on the same augmented batches."""

import torch
from torch import Tensor
from torch.nn import functional as F

from confabn_training.data.dataset import Batch
from confabn_training.network.confabn import ConfABN, ModelOutput

_FEATURE_WEIGHT, _OUTPUT_WEIGHT, _MAP_WEIGHT = 8.0, 2.0, 2.0  # Relative to the label loss.


class DistillationLoss:
    def __init__(self, teacher: ConfABN) -> None:
        self._teacher = teacher.eval().requires_grad_(False)

    def __call__(self, output: ModelOutput, batch: Batch) -> Tensor:
        target: ModelOutput = self._teacher(batch.photos.permute(0, 3, 1, 2))
        # The teacher is unreliable on crops and pasted patches, so those only distill features.
        min_level, max_level = batch.level_ranges.unbind(1)
        is_ordinary = (min_level == max_level) & ~batch.masks[:, 2].flatten(1).any(1)
        output_losses = (
            _compute_kl_divergence(output.perception_logits, target.perception_logits)
            + _compute_kl_divergence(output.attention_logits, target.attention_logits) / 2
            + _compute_normalized_mse(output.features, target.features)
            * _FEATURE_WEIGHT
            / _OUTPUT_WEIGHT
        )
        map_loss = F.binary_cross_entropy_with_logits(
            output.map_logits.float(), target.map_logits.float().sigmoid()
        )
        feature_loss = _compute_normalized_mse(output.g, target.g).mean()
        return (
            _FEATURE_WEIGHT * feature_loss
            + _OUTPUT_WEIGHT * (is_ordinary * output_losses).mean()
            + _MAP_WEIGHT * map_loss
        )


def _compute_kl_divergence(logits: Tensor, target: Tensor) -> Tensor:
    log_p, log_q = logits.float().log_softmax(1), target.float().log_softmax(1)
    return F.kl_div(log_p, log_q, reduction="none", log_target=True).sum(1)


def _compute_normalized_mse(features: Tensor, target: Tensor) -> Tensor:
    """Per sample, divided by each channel's variance so that no channel dominates."""
    axes = [0, *range(2, target.ndim)]
    variances = target.float().var(axes, keepdim=True)
    errors = torch.square(features.float() - target.float()) / (variances + variances.median())
    return errors.flatten(1).mean(1)
