"""Rejects levels whose order contradicts the base model's."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau

from confabn.array_types import Floats
from confabn.errors import ConfabnError
from confabn_training.data.labels import normalize_level_name
from confabn_training.evaluate.metrics import Labels


def validate_level_names(levels: Sequence[str], model_levels: Sequence[str]) -> None:
    """Raise if `levels` reorders names of `model_levels`, or has an end name at the other end."""
    model_indices = {normalize_level_name(name): index for index, name in enumerate(model_levels)}
    indices = [model_indices.get(normalize_level_name(name)) for name in levels]
    shared = [index for index in indices if index is not None]
    if shared != sorted(shared) or indices[0] == len(model_levels) - 1 or indices[-1] == 0:
        raise ConfabnError(
            f"--levels {','.join(levels)} contradicts the order of the starting model's levels, "
            f"{','.join(model_levels)}. List the levels from least to most severe."
        )


def has_rank_correlation(p_per: Floats, labels: Labels, *, negative: bool = False) -> bool:
    """Whether `labels` rise, or fall if `negative`, with the model's expected level (p < 0.01)."""
    if len(np.unique(labels)) < 2:
        return False
    expected_levels = p_per @ np.arange(p_per.shape[1])
    result = kendalltau(expected_levels, labels, alternative="less" if negative else "greater")
    return bool(result.pvalue < 0.01)
