"""Fits a network's linear branches on its frozen features, and cross-validates them.

There are three stages: the map, the attention branch's levels, and the perception branch. Each is
fitted on the previous stage's out-of-fold results, which resemble its results on new photos.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from confabn.checkpoints.outputs import Outputs
from confabn_training.data.splits import Indices, get_unfold_indices, make_folds
from confabn_training.export.input_checks import Novelty
from confabn_training.few_shot.features import ViewFeatures
from confabn_training.few_shot.map_fitting import CellFeatures, calibrate_map, fit_map, score_cells
from confabn_training.few_shot.regression import LinearFit, balance_classes, fit_regression
from confabn_training.few_shot.views import View
from confabn_training.network.branches import pool_cells, smooth_map, summarize_map
from confabn_training.network.confabn import ConfABN, apply_attention, compute_confidence
from confabn_training.recipes import Recipe

_FOLD_COUNT = 5
# Divided by the photo count, so each is a fixed prior that more photos outweigh.
_SUMMARY_PENALTIES = (0.1, 1.0)
_PERCEPTION_PENALTY = 400.0

type Folds = list[tuple[Indices, Indices]]


class PhotoLabels(NamedTuple):
    levels: Indices
    groups: Indices
    fill: Tensor
    """The fraction of each photo's marked cells that is distress."""


class BranchFit(NamedTuple):
    novelty: Novelty
    view_outputs: list[Outputs]
    """For each `View`, from weights fitted without the photo's group. The maps are M alone."""
    view_levels: Indices
    """P×V: each view's level, or -1 for a crop whose level is unknown."""


@torch.no_grad()
def fit_branches(
    network: ConfABN, features: ViewFeatures, labels: PhotoLabels, recipe: Recipe
) -> BranchFit:
    """Set the weights of `network`'s branches, which must be linear."""
    folds = make_folds(labels.levels, labels.groups, _FOLD_COUNT)
    view_levels = label_views(features.coverage, labels.levels)
    level_count = len(network.get_parameter("attention.levels.bias"))
    map_logits = _fit_map(network, CellFeatures(features.g, features.coverage, labels.fill), folds)

    def fit_levels(name: str, inputs: Tensor, penalty: Tensor, offsets: Tensor | None) -> Tensor:
        def fit_photos(indices: Indices) -> LinearFit:
            is_used = torch.zeros_like(view_levels, dtype=torch.bool)
            is_used[indices] = view_levels[indices] >= 0
            levels = view_levels[is_used]
            weights = balance_classes(levels, torch.ones(len(levels)), recipe.balance)
            used_offsets = None if offsets is None else offsets[is_used]
            return fit_regression(
                inputs[is_used], levels, weights, level_count, penalty / len(indices), used_offsets
            )

        fit = fit_photos(np.arange(len(inputs)))
        network.get_submodule(name).load_state_dict(fit._asdict())
        return _cross_fit(folds, lambda train, val: fit_photos(train).compute_logits(inputs[val]))

    summaries = torch.stack([summarize_map(views) for views in map_logits])
    attention = fit_levels("attention.levels", summaries, torch.tensor(_SUMMARY_PENALTIES), None)
    t = torch.stack([compute_confidence(views) for views in attention])
    map_weights = torch.ones_like(t) if recipe.mechanism == "abn" else t
    pooled, means = _pool_views(features.g, map_logits.sigmoid(), map_weights)
    residual = fit_levels("perception.levels", pooled, torch.tensor(_PERCEPTION_PENALTY), attention)

    pooled = torch.cat([means, pooled], 2)
    novelty = _cross_fit(
        folds,
        lambda train, val: torch.vmap(Novelty(pooled[train].flatten(0, 1)))(pooled[val]),
    )
    columns = (
        (attention + residual).softmax(2),
        attention.softmax(2),
        t,
        map_logits.sigmoid(),
        torch.cat([novelty[..., None], features.checks], 2),
    )
    view_outputs = [Outputs(*(column[:, view].numpy() for column in columns)) for view in View]
    return BranchFit(Novelty(pooled.flatten(0, 1)), view_outputs, view_levels.numpy())


def label_views(coverage: Tensor, levels: Indices) -> Tensor:
    """A crop is sound if its photo is, or if it has none of the marks. Otherwise it gets -1."""
    view_levels = torch.from_numpy(levels)[:, None].repeat(1, len(View))
    is_marked = coverage[:, View.CROP].flatten(1).any(1)
    view_levels[:, View.CROP] = torch.where(is_marked & (view_levels[:, View.CROP] > 0), -1, 0)
    return view_levels


def _fit_map(network: ConfABN, cells: CellFeatures, folds: Folds) -> Tensor:
    """Return the out-of-fold logits of M, P×V×1×h×w."""

    def score_fold(train: Indices, val: Indices) -> Tensor:
        return score_cells(fit_map(cells.select(train)), cells.g[val])

    scores = smooth_map(_cross_fit(folds, score_fold))
    gain, offset = calibrate_map(cells, scores)
    weight, bias = (gain * values.diff(dim=0) for values in fit_map(cells))
    state = {"weight": weight[..., None, None], "bias": bias + offset}
    network.get_submodule("attention.cells").load_state_dict(state)
    return (gain * scores + offset)[:, :, None]


def _pool_views(g: Tensor, maps: Tensor, map_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pooled G′ and the mean of G. A photo at a time, to bound the memory in fp32."""
    pooled, means = [], []
    for views, view_maps, weights in zip(g, maps, map_weights, strict=True):
        cells = views.permute(0, 3, 1, 2).float()
        pooled.append(pool_cells(apply_attention(cells, view_maps, weights)))
        means.append(cells.mean((2, 3)))
    return torch.stack(pooled), torch.stack(means)


def _cross_fit(folds: Folds, predict: Callable[[Indices, Indices], Tensor]) -> Tensor:
    """`predict` fits on its first argument's photos, and returns a row for each of its second's."""
    return torch.cat([predict(*fold) for fold in folds])[get_unfold_indices(folds)]
