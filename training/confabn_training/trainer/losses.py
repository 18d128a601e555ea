"""CE(p_att) + α·CE(p_per), plus label smoothing, level weights, masks and teacher labels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from confabn_training.data.dataset import Batch, Sample
from confabn_training.network.confabn import ModelOutput
from confabn_training.recipes import Recipe

ALPHA = 1.0
TEACHER_WEIGHT = 0.7
LOCALIZATION_WEIGHT = 0.5


class Loss(nn.Module):
    targets: Tensor
    weights: Tensor

    def __init__(self, recipe: Recipe, samples: Sequence[Sample], level_count: int) -> None:
        super().__init__()
        level_indices = torch.arange(level_count)
        smoothing = recipe.neighbour_share * ((level_indices[:, None] - level_indices).abs() == 1)
        self.register_buffer("targets", smoothing + torch.diag(1 - smoothing.sum(1)))
        levels = torch.tensor([sample.level for sample in samples])
        weights = levels.bincount(minlength=level_count).clamp(min=1) ** -float(recipe.balance)
        self.register_buffer("weights", weights / weights[levels].mean())
        # Keeps the total weight of the mask loss about constant, however few photos have a mask.
        masked_fraction = sum(bool(sample.mask) for sample in samples) / len(samples)
        self._mask_weight = (
            recipe.mask_weight / max(masked_fraction, 0.05) if masked_fraction else 0
        )
        self._has_patches = recipe.scenes == "spots"

    def forward(self, output: ModelOutput, batch: Batch) -> Tensor:
        attention, perception = (
            self._compute_level_loss(logits.float().log_softmax(1), batch)
            for logits in (output.attention_logits, output.perception_logits)
        )
        loss = self.weights[batch.level_ranges[:, 1]] * (attention + ALPHA * perception)
        distress, annotated, patch = batch.masks.split(1, dim=1)
        if self._mask_weight:
            cells = _resize_to_masks(annotated, output.map_logits)
            cell_losses = F.binary_cross_entropy_with_logits(cells, distress, reduction="none")
            loss = loss + self._mask_weight * (annotated * cell_losses).mean((1, 2, 3))
        if self._has_patches:
            cell_logits = _resize_to_masks(patch, output.cell_logits)
            loss = loss + LOCALIZATION_WEIGHT * _compute_localization_loss(cell_logits, patch)
        return loss.mean()

    def _compute_level_loss(self, log_p: Tensor, batch: Batch) -> Tensor:
        """Cross-entropy or, if only a range of levels is known, the NLL of that range."""
        min_level, max_level = batch.level_ranges.split(1, dim=1)
        teacher_weight = TEACHER_WEIGHT * batch.teacher_probabilities.sum(1, keepdim=True)
        targets = self.targets[max_level[:, 0]].lerp(batch.teacher_probabilities, teacher_weight)
        levels = torch.arange(log_p.shape[1], device=log_p.device)
        in_range = log_p.masked_fill((levels < min_level) | (levels > max_level), -torch.inf)
        return -torch.where(
            (min_level == max_level)[:, 0], (targets * log_p).sum(1), in_range.logsumexp(1)
        )


def _compute_localization_loss(cell_logits: Tensor, patch: Tensor) -> Tensor:
    """The NLL that the most severe cell is inside `patch`, or 0 for a sample without a patch."""
    worst_log_odds = cell_logits[:, -1] - cell_logits[:, :-1].logsumexp(1)
    patch_probability = (worst_log_odds.flatten(1).softmax(1) * patch.flatten(1)).sum(1)
    return -(patch_probability + 1e-6).log() * patch.flatten(1).any(1)


def _resize_to_masks(masks: Tensor, cells: Tensor) -> Tensor:
    """A backbone without padding has fewer cells. Bilinear is nondeterministic on a GPU."""
    return F.interpolate(cells.float(), masks.shape[2:], mode="nearest-exact")
