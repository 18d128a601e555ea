"""Finds the points that lie along the middle of a dark line, at every width."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from confabn.array_types import Numbers, Pixels

_SIGMA = 1.2
"""The smoothing at each level of the pyramid, in that level's pixels."""
_NOISE_FLOORS = (0.004, 0.008, 0.02, 0.025, 0.03, 0.03)
"""By level, in log brightness. A wide line must be darker than a thin one, or it is a stain."""
_MIN_LEVEL_SIZE = 12
_CLEAR_STRENGTH = 2.2
_CURVATURE_PER_CONTRAST = 0.4
"""A line has at least this ratio, which rules out most pixels cheaply."""
_COARSER_WEIGHT = 0.8
"""Discounts the contrast at each coarser level, so a crack outranks the stain around it."""
_REACH = 3
"""The distance at which a line is compared with its sides, in its level's pixels."""
_SPACING = 3
"""One point is kept in each square of this size, in its level's pixels."""
_LOG_BRIGHTNESS = np.log(np.arange(256, dtype=np.float32) + 16)
"""The offset limits the noise in shadows."""


class RidgePoints(NamedTuple):
    positions: Numbers
    """N×2: x and y, where (0, 0) is the center of the first pixel."""
    tangents: Numbers
    """N×2 unit vectors."""
    scales: Numbers
    """The size of a pixel of the point's level. The line is about 1 to 5 times as wide."""
    contrasts: Numbers
    """How much darker the line is than its darker side, in log brightness."""
    strengths: Numbers
    """`contrasts` in units of the surrounding texture."""

    def select(self, indices: NDArray[np.intp]) -> "RidgePoints":
        return RidgePoints(*(column.take(indices, axis=0) for column in self))


def find_ridge_points(luminance: Pixels, min_strengths: Numbers) -> RidgePoints:
    """`min_strengths` is a coarse grid that spans `luminance`.

    Where it is infinite, the finest level, which is the slowest, is skipped.
    """
    levels = [
        _search_level(image, min_strengths, level)
        for level, image in enumerate(_build_pyramid(luminance))
    ]
    points = RidgePoints(*map(np.concatenate, zip(*levels, strict=True)))
    return points.select(np.flatnonzero(_is_best_scale(points, luminance.shape)))


def _build_pyramid(luminance: Pixels) -> Iterator[Numbers]:
    image = cv2.GaussianBlur(cv2.LUT(luminance, _LOG_BRIGHTNESS), (0, 0), _SIGMA)
    for _ in _NOISE_FLOORS:
        yield image
        if min(image.shape) < 2 * _MIN_LEVEL_SIZE:
            return
        image = cv2.GaussianBlur(image[::2, ::2], (0, 0), _SIGMA * 0.75**0.5)


def _search_level(image: Numbers, min_strengths: Numbers, level: int) -> RidgePoints:
    curvature, size = cv2.Laplacian(image, cv2.CV_32F), image.shape[::-1]
    noise = _estimate_noise(curvature) + _NOISE_FLOORS[level]
    if level:
        min_strengths = np.minimum(min_strengths, _CLEAR_STRENGTH)
    min_contrasts = noise * _resize_grid(min_strengths, noise.shape[::-1])
    is_candidate = curvature > _resize_grid(_CURVATURE_PER_CONTRAST * min_contrasts, size)
    is_candidate[[0, -1]] = is_candidate[:, [0, -1]] = False
    positions, normals = _locate_minima(image, np.flatnonzero(is_candidate))

    tangents = normals[:, ::-1] * np.array([-1, 1], np.float32)
    contrasts = _measure_contrasts(image, positions, normals, tangents)
    strengths = contrasts / sample_grid(noise, positions, size)
    scales = np.full(len(positions), 2**level, np.float32)
    points = RidgePoints(positions * 2**level, tangents, scales, contrasts, strengths)
    is_strong = contrasts > sample_grid(min_contrasts, positions, size)
    return _thin_points(points.select(np.flatnonzero(is_strong)), _SPACING * 2**level)


def _resize_grid(grid: Numbers, size: tuple[int, ...]) -> Numbers:
    return cv2.resize(grid, size, interpolation=cv2.INTER_NEAREST)


def _estimate_noise(curvature: Numbers) -> Numbers:
    """The typical contrast of the texture, on a coarse grid. A median excludes the crack itself."""
    height, width = curvature.shape
    step = min(8, height, width)
    blocks = np.abs(curvature[: height - height % step, : width - width % step])
    means = cv2.resize(blocks, (width // step, height // step), interpolation=cv2.INTER_AREA)
    return 1.5 * cv2.blur(cv2.medianBlur(means, 5), (3, 3))


def _locate_minima(image: Numbers, indices: NDArray[np.intp]) -> tuple[Numbers, Numbers]:
    """Returns the positions and normals of the lines' middles, among these flat `indices`.

    This is Steger's test: along the Hessian's principal axis, the minimum lies within the pixel.
    """
    values, width = image.ravel(), image.shape[1]
    center, left, right, above, below = (
        values.take(indices + offset) for offset in (0, -1, 1, -width, width)
    )
    xx, yy = left + right - 2 * center, above + below - 2 * center
    xy = values[indices + width + 1] + values[indices - width - 1]
    xy = (xy - values[indices + width - 1] - values[indices - width + 1]) / 4
    angles = np.arctan2(2 * xy, xx - yy) / 2
    normal_x, normal_y = np.cos(angles), np.sin(angles)
    eigenvalues = (xx + yy) / 2 + np.sqrt((xx - yy) ** 2 / 4 + xy**2)
    offsets = ((left - right) * normal_x + (above - below) * normal_y) / (2 * eigenvalues)
    kept = np.flatnonzero(np.abs(offsets) < 0.7)
    normals = np.stack([normal_x[kept], normal_y[kept]], axis=1)
    pixels = np.stack(np.divmod(indices[kept], width)[::-1], axis=1).astype(np.float32)
    return pixels + offsets[kept, None] * normals, normals


def _measure_contrasts(
    image: Numbers, positions: Numbers, normals: Numbers, tangents: Numbers
) -> Numbers:
    """Both sides must be brighter, unlike at an edge, and the line must go on, unlike a pit."""

    values, (height, width) = image.ravel(), image.shape
    (x, y), (across_x, across_y) = positions.T + 0.5, np.ascontiguousarray(_REACH * normals.T)
    along_x, along_y = np.ascontiguousarray(_REACH * tangents.T)

    def sample(x: Numbers, y: Numbers) -> Numbers:
        rows, columns = (
            y.clip(0, height - 1).astype(np.int32),
            x.clip(0, width - 1).astype(np.int32),
        )
        return values.take(rows * width + columns)

    def measure(x: Numbers, y: Numbers) -> Numbers:
        sides = sample(x - across_x, y - across_y), sample(x + across_x, y + across_y)
        return np.minimum(*sides) - sample(x, y)

    behind, here, ahead = (measure(x + sign * along_x, y + sign * along_y) for sign in (-1, 0, 1))
    return (here + 2 * np.minimum(behind, ahead) + np.maximum(behind, ahead)) / 4


def _thin_points(points: RidgePoints, spacing: int) -> RidgePoints:
    """Keeps the strongest point in each square of `spacing` pixels."""
    points = points.select(np.argsort(-points.strengths))
    columns, rows = (points.positions // spacing).astype(np.int64).T
    return points.select(np.unique(rows << 32 | columns, return_index=True)[1])


def _is_best_scale(points: RidgePoints, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A line appears at several levels. Of two points that overlap, the lower contrast loses."""
    ranks = points.contrasts * _COARSER_WEIGHT ** np.log2(points.scales)
    is_best = np.ones(len(ranks), np.bool_)
    for scale in np.unique(points.scales)[1:]:
        columns, rows = (points.positions / scale + 0.5).astype(np.intp).T
        grid_shape = (int(shape[0] / scale) + 2, int(shape[1] / scale) + 2)
        coarse, fine = points.scales == scale, points.scales < scale
        for candidates, contenders in ((fine, coarse), (coarse, fine)):
            rivals = candidates & is_best  # If a loser could win too, a line would have gaps.
            grid: Numbers = np.zeros(grid_shape, np.float32)
            np.maximum.at(grid, (rows[rivals], columns[rivals]), ranks[rivals])
            grid = cv2.dilate(grid, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
            is_best[contenders] &= ranks[contenders] > grid[rows[contenders], columns[contenders]]
    return is_best


def sample_grid(grid: Numbers, positions: Numbers, size: tuple[int, ...]) -> Numbers:
    """The nearest cell to each position in an image of `size`, which `grid` spans."""
    height, width = grid.shape
    x_scale, y_scale = width / size[0], height / size[1]
    columns = ((positions[:, 0] + 0.5) * x_scale).astype(np.intp).clip(0, width - 1)
    rows = ((positions[:, 1] + 0.5) * y_scale).astype(np.intp).clip(0, height - 1)
    return grid.ravel()[rows * width + columns]
