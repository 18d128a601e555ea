"""Resamples a batch's attention maps to a common shape, to stack them as a tensor."""

import math
from collections.abc import Sequence

import numpy as np

from confabn.array_types import Floats

MAX_TENSOR_CELLS = 2**22
"""16 MiB in FP32, which leaves 128×128 cells for each of 256 photos."""


def compute_common_shape(maps: Sequence[Floats]) -> tuple[int, int]:
    """Return the greatest height and width, reduced as far as `MAX_TENSOR_CELLS` requires."""
    height, width = map(max, zip(*(attention_map.shape for attention_map in maps), strict=True))
    max_cells = max(1, MAX_TENSOR_CELLS // len(maps))
    max_size = max(math.isqrt(max_cells), max_cells // min(height, width))
    return min(height, max_size), min(width, max_size)


def stack_maps(maps: Sequence[Floats]) -> Floats:
    """Return N×H×W. Padding would shift a map against its photo, so each is resampled instead."""
    height, width = compute_common_shape(maps)
    stacked = np.empty((len(maps), height, width), "<f4")
    for index, attention_map in enumerate(maps):
        stacked[index] = _resample_axis(
            _resample_axis(attention_map, height, axis=0), width, axis=1
        )
    return stacked


def _resample_axis(attention_map: Floats, size: int, axis: int) -> Floats:
    """Repeat cells to enlarge. Max-pool to reduce, so that a small defect keeps its peak."""
    source_size = attention_map.shape[axis]
    if size == source_size:
        return attention_map
    if size > source_size:
        return attention_map.take(((np.arange(size) + 0.5) * source_size / size).astype(int), axis)
    return np.maximum.reduceat(attention_map, np.arange(size) * source_size // size, axis)
