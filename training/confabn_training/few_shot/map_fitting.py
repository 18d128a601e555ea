"""Fits the attention map: a regression that tells distress cells from the others.

A mask labels every cell. A box, or a level alone, only says that some of its cells are distress.
Those are found by multiple-instance learning: fit, keep the highest-scoring cells, and fit again.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from confabn_training.data.splits import Indices
from confabn_training.few_shot.regression import LinearFit, balance_classes, fit_regression

BOX_FILL = 0.5
"""The fraction of a box's cells that is assumed to be distress."""
PHOTO_FILL = 0.2
"""The same, for a distressed photo without marks."""

_PENALTY = 0.1
_REFIT_COUNT = 2
_MAX_CELLS_PER_CLASS = 6000
_IGNORED, _SOUND, _DISTRESS = -1, 0, 1


class CellFeatures(NamedTuple):
    """The backbone's output and the marks, for P photos with V views of h×w cells."""

    g: Tensor
    """P×V×h×w×C, in fp16."""
    coverage: Tensor
    """P×V×h×w: the marked fraction of each cell. All 1 for a distressed photo without marks."""
    fill: Tensor
    """P: the fraction of the marked cells that is distress. 1 for a mask."""

    def select(self, indices: Indices) -> "CellFeatures":
        return CellFeatures(*(column[indices] for column in self))


def fit_map(cells: CellFeatures) -> LinearFit:
    fit = _fit_cells(cells, label_cells(cells), cells.fill)
    for _ in range(_REFIT_COUNT if cells.fill.min() < 1 else 0):
        labels = label_cells(cells, score_cells(fit, cells.g))
        fit = _fit_cells(cells, labels, torch.ones_like(cells.fill))
    return fit


def score_cells(fit: LinearFit, g: Tensor) -> Tensor:
    """From P×V×h×w×C to P×V×h×w log-odds of distress."""
    return torch.stack([fit.compute_log_odds(views.float()) for views in g])


def label_cells(cells: CellFeatures, scores: Tensor | None = None) -> Tensor:
    """Return P×V×h×w labels. With `scores`, only the top `fill` of the marked cells is distress.

    A cell on a mark's edge is ignored. The edge is relative to the photo's most covered cell, since
    a thin mark fills none.
    """
    is_marked = cells.coverage > cells.coverage.amax((1, 2, 3), keepdim=True) / 2
    if scores is not None:
        for marked, photo_scores, fill in zip(is_marked, scores, cells.fill, strict=True):
            if marked.any():
                marked &= photo_scores >= photo_scores[marked].quantile(1 - fill)
    return torch.where(is_marked, _DISTRESS, torch.where(cells.coverage > 0, _IGNORED, _SOUND))


def calibrate_map(cells: CellFeatures, scores: Tensor) -> tuple[float, float]:
    """Return the gain and offset that turn out-of-fold `scores` into calibrated log-odds."""
    labels = label_cells(cells, scores)
    is_labeled = labels != _IGNORED
    labels = labels[is_labeled]
    weights = balance_classes(labels, torch.ones(len(labels)), 0.5)
    fit = fit_regression(scores[is_labeled][:, None], labels, weights, 2, 0.003)
    # Scores that are uninformative could otherwise invert the map.
    return max(0.1, (fit.weight[1] - fit.weight[0]).item()), (fit.bias[1] - fit.bias[0]).item()


def _fit_cells(cells: CellFeatures, labels: Tensor, reliability: Tensor) -> LinearFit:
    """`reliability` is the weight of each photo's distress cells."""
    generator = torch.Generator().manual_seed(0)
    selected = []
    for label in (_SOUND, _DISTRESS):
        indices = (labels.flatten() == label).nonzero()[:, 0]
        order = torch.randperm(len(indices), generator=generator)
        selected.append(indices[order[:_MAX_CELLS_PER_CLASS]])
    indices = torch.cat(selected)
    # A photo's weight grows with the square root of its distress area, so that none dominates.
    photo_weights = reliability / (labels == _DISTRESS).sum((1, 2, 3)).clamp(min=1).sqrt()
    cell_labels = labels.flatten()[indices]
    weights = torch.where(cell_labels == _DISTRESS, photo_weights[indices // labels[0].numel()], 1)
    features = cells.g.flatten(0, 3)[indices].float()
    return fit_regression(
        features, cell_labels, balance_classes(cell_labels, weights, 1), 2, _PENALTY
    )
