"""The attention and perception branches, as the paper has them, ordinal, and linear.

G is B×C×h×w. An attention branch returns B×N logits, the B×1×h×w logits of M, and B×N×h×w cell
logits. A perception branch returns B×N logits and the B×D pooled features.
"""

import copy
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from confabn_training.network.backbones import Backbone


class PaperAttention(nn.Module):
    """Its own conv5_x at stride 1, and one response channel per level."""

    def __init__(self, backbone: Backbone, level_count: int) -> None:
        super().__init__()
        self.tail = copy.deepcopy(backbone.tail)
        for layer in self.tail.modules():
            if isinstance(layer, nn.Conv2d | nn.AvgPool2d | nn.MaxPool2d):
                layer.stride = (1, 1)
        self.response = nn.Sequential(
            nn.BatchNorm2d(backbone.tail_channels),
            nn.Conv2d(backbone.tail_channels, level_count, 1, bias=False),
            nn.BatchNorm2d(level_count),
            nn.ReLU(),
        )
        self.levels = nn.Conv2d(level_count, level_count, 1, bias=False)
        self.map = nn.Sequential(nn.Conv2d(level_count, 1, 1, bias=False), nn.BatchNorm2d(1))

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        r = self.response(self.tail(g))
        if r.shape[2:] != g.shape[2:]:  # An even kernel at stride 1 loses a row.
            r = F.interpolate(r, g.shape[2:], mode="nearest-exact")
        cells = self.levels(r)
        return cells.mean((2, 3)), self.map(r), cells


class PaperPerception(nn.Module):
    """conv5_x, global average pool, linear."""

    def __init__(self, backbone: Backbone, level_count: int) -> None:
        super().__init__()
        self.tail = backbone.tail
        self.levels = nn.Linear(backbone.tail_channels, level_count)

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tail(g).mean((2, 3))
        return self.levels(features), features


class OrdinalAttention(nn.Module):
    """Predicts each cell's log-odds between adjacent levels, and pools the top 10% of cells.

    M is monotonic in a cell's odds of exceeding level 0. So it highlights distress, and not the
    background, even when training has no masks.
    """

    def __init__(self, backbone: Backbone, level_count: int, width: int = 96) -> None:
        super().__init__()
        self.cells = nn.Sequential(
            nn.Conv2d(backbone.middle_channels, width, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        )
        self.levels = nn.Conv2d(width, level_count - 1, 1)
        self.standardise = nn.BatchNorm2d(1, affine=False)
        # Only masks train this layer, since no other loss constrains the map's sign.
        self.correction = nn.Conv2d(width, 1, 3, padding=1)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)  # type: ignore[arg-type]

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells = self.cells(g)
        steps = self.levels(cells)
        cell_logits = _accumulate_logits(steps)
        top_count = max(1, int(g.shape[2]) * int(g.shape[3]) // 10)
        top_steps = steps.flatten(2).topk(top_count).values.mean(2)
        log_odds = cell_logits[:, 1:].logsumexp(1, keepdim=True)
        log_odds = F.avg_pool2d(log_odds, 3, 1, 1, count_include_pad=False)
        map_logits = 2 * self.standardise(log_odds) - 1 + self.correction(cells)
        return _accumulate_logits(top_steps), map_logits, cell_logits


class OrdinalPerception(nn.Module):
    """Uses max pooling as well as mean pooling, since one small hole can decide the level."""

    def __init__(self, backbone: Backbone, level_count: int) -> None:
        super().__init__()
        self.tail = backbone.tail
        self.dropout = nn.Dropout(0.2)
        self.levels = nn.Linear(2 * backbone.tail_channels, level_count)
        nn.init.normal_(self.levels.weight, std=0.002)

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.tail(g / 2)  # At t = 0, the mechanism doubles the tail's pretraining input.
        mean, peak = (
            F.layer_norm(pooled, [int(cells.shape[1])])
            for pooled in (cells.mean((2, 3)), cells.amax((2, 3)))
        )
        return self.levels(self.dropout(torch.cat([mean, peak], 1))), mean


class LinearAttention(nn.Module):
    """A logistic regression on each cell of G, which few photos can fit on a frozen backbone.

    The levels are a regression on two summaries of the map: its top 5% of cells, and its mean.
    """

    def __init__(self, backbone: Backbone, level_count: int) -> None:
        super().__init__()
        self.cells = nn.Conv2d(backbone.middle_channels + backbone.early_channels, 1, 1)
        self.levels = nn.Linear(2, level_count)

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        map_logits = smooth_map(self.cells(g))
        logits = self.levels(summarize_map(map_logits))
        # A cell is distress with probability M, and its level then follows the photo's.
        distress_logits = map_logits + logits[:, 1:].log_softmax(1)[:, :, None, None]
        return logits, map_logits, torch.cat([torch.zeros_like(map_logits), distress_logits], 1)


class LinearPerception(nn.Module):
    """A regression on pooled G′. Its logits are a residual, added to the attention branch's."""

    def __init__(self, backbone: Backbone, level_count: int) -> None:
        super().__init__()
        self.levels = nn.Linear(
            2 * (backbone.middle_channels + backbone.early_channels), level_count
        )

    def forward(self, g: Tensor) -> tuple[Tensor, Tensor]:
        features = pool_cells(g)
        return self.levels(features), features


def smooth_map(map_logits: Tensor) -> Tensor:
    """Blend each cell with its 3×3 neighborhood, which suppresses isolated false positives."""
    return (map_logits + F.avg_pool2d(map_logits, 3, 1, 1, count_include_pad=False)) / 2


def summarize_map(map_logits: Tensor) -> Tensor:
    """From B×1×h×w to B×2: the mean of the top 5% of logits, and the mean of M."""
    top_count = max(1, int(map_logits.shape[2]) * int(map_logits.shape[3]) // 20)
    cells = map_logits.flatten(1)
    return torch.stack([cells.topk(top_count).values.mean(1), cells.sigmoid().mean(1)], 1)


def pool_cells(g: Tensor) -> Tensor:
    """From B×C×h×w to B×2C: the mean and the maximum, each normalized."""
    pooled = (g.mean((2, 3)), g.amax((2, 3)))
    return torch.cat([F.layer_norm(values, [int(g.shape[1])]) for values in pooled], 1)


def _accumulate_logits(steps: Tensor) -> Tensor:
    """From N−1 steps on axis 1 to N logits. `cumsum` is nondeterministic on a GPU."""
    first, *rest = steps.unbind(1)
    return torch.stack([torch.zeros_like(first), *accumulate(rest, initial=first)], 1)
