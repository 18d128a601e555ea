"""Traces the centerlines of the cracks that an attention map marks."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from confabn.array_types import Numbers, Pixels
from confabn.grading.cracks.ridges import RidgePoints, find_ridge_points, sample_grid
from confabn.grading.cracks.selection import compute_min_strengths, select_cracks
from confabn.grading.cracks.stage import MAX_WORKING_PIXELS

_SEED_ATTENTION = 0.2
"""A crack must run through cells with this much attention, or half of the photo's maximum."""
_MAX_GAP = 0.025
"""As a fraction of the photo's long side."""


class Branch(NamedTuple):
    positions: Numbers
    """N×2: x and y in the image, where (0, 0) is the center of the first pixel."""
    scales: Numbers
    """In the image's pixels. The crack is about 1 to 5 times as wide."""

    @property
    def distances(self) -> Numbers:
        """From the first point to each point, along the branch."""
        return np.append(0, np.hypot(*np.diff(self.positions, axis=0).T).cumsum())

    @property
    def length(self) -> float:
        return float(self.distances[-1])


class TracedCrack(NamedTuple):
    branches: list[Branch]
    """The longest is first."""
    attention: float
    """The mean along it."""


def trace_centerlines(luminance: Pixels, attention_map: Numbers) -> list[TracedCrack]:
    """`attention_map` spans `luminance`."""
    seed_attention = max(1e-6, min(_SEED_ATTENTION, float(attention_map.max()) / 2))
    image, factors = _shrink(luminance)
    points = find_ridge_points(image, compute_min_strengths(attention_map / seed_attention))

    attention = _sample_attention(attention_map, points, image.shape[::-1])
    max_gap = max(16, _MAX_GAP * max(image.shape))
    positions, scales = (points.positions + 0.5) * factors - 0.5, points.scales * factors.max()
    return [
        TracedCrack(
            [Branch(positions[path], scales[path]) for path in paths],
            float(attention[np.concatenate(paths)].mean()),
        )
        for paths in select_cracks(points, attention / seed_attention, max_gap)
    ]


def _sample_attention(
    attention_map: Numbers, points: RidgePoints, size: tuple[int, ...]
) -> Numbers:
    """The maximum across each line, as the map may mark only the edges of a wide crack."""
    smooth_map = cv2.resize(attention_map, None, fx=4, fy=4)
    offsets = points.tangents[:, ::-1] * (-2, 2) * points.scales[:, None]
    return np.maximum.reduce(
        [sample_grid(smooth_map, points.positions + sign * offsets, size) for sign in (-1, 0, 1)]
    )


def _shrink(luminance: Pixels) -> tuple[Numbers, Numbers]:
    """Returns it within `MAX_WORKING_PIXELS`, and the factors that restore its x and y."""
    height, width = luminance.shape
    factor = max(1, math.sqrt(luminance.size / MAX_WORKING_PIXELS))
    size = (max(1, int(width / factor)), max(1, int(height / factor)))
    image = cv2.resize(luminance, size, interpolation=cv2.INTER_AREA) if factor > 1 else luminance
    return image, np.array([width / size[0], height / size[1]], np.float32)
