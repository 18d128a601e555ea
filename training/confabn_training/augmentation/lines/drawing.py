"""Random fields, paths and antialiased strokes, from which cracks and stains are drawn."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from confabn.array_types import Floats

Points = NDArray[np.float64]
"""Each row is x and y, as fractions of the image size."""

SUPERSAMPLING = 2  # Pillow does not antialias.


def sample_log_uniform(rng: Generator, minimum: float, maximum: float) -> float:
    return float(np.exp(rng.uniform(np.log(minimum), np.log(maximum))))


def sample_field(size: int, rng: Generator, rows: int = 4, columns: int = 4) -> Floats:
    """Return `size` × `size` fractal noise of unit variance. Its coarsest grid is given."""
    field = np.zeros((rows, columns), np.float32)
    for octave in range(4):
        shape = (min(size, rows * 3**octave), min(size, columns * 3**octave))
        field = _resize_field(field, shape) + 0.5**octave * rng.standard_normal(shape, np.float32)
    field = _resize_field(field, (size, size))
    return np.asarray((field - field.mean()) / field.std(), np.float32)


def _resize_field(field: Floats, shape: tuple[int, int]) -> Floats:
    return np.asarray(Image.fromarray(field).resize(shape[::-1]))


def sample_profile(count: int, exponent: float, rng: Generator) -> NDArray[np.float64]:
    """Return `count` values of unit variance, whose amplitude falls as frequency^-`exponent`."""
    amplitudes = np.arange(1, count + 1) ** -exponent
    spectrum = amplitudes * (rng.standard_normal(count) + 1j * rng.standard_normal(count))
    profile = np.fft.irfft(np.append(0, spectrum))[:count]
    return np.asarray((profile - profile.mean()) / profile.std())


def sample_line(rng: Generator) -> Points:
    """Return a line across the image. Most construction lines are horizontal or vertical."""
    axis_angle = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.1)
    angle = axis_angle if rng.random() < 0.6 else rng.uniform(0, np.pi)
    return rng.uniform(0, 1, 2) + np.outer([-2, 2], [np.cos(angle), np.sin(angle)])


def evaluate_bezier(control_points: Points) -> Points:
    """Return 60 points on the Bézier curve of `control_points`."""
    t = np.linspace(0, 1, 60)[:, None, None]
    points = np.broadcast_to(control_points, (60, *control_points.shape))
    while points.shape[1] > 1:
        points = points[:, :-1] * (1 - t) + points[:, 1:] * t
    return points[:, 0]


def draw_strokes(size: int, paths: Iterable[Points], width: float) -> Image.Image:
    """Return a mask of `paths`, each `width` pixels wide."""
    mask = Image.new("L", (SUPERSAMPLING * size,) * 2)
    for points in paths:
        coordinates = (points * mask.width).ravel().tolist()
        ImageDraw.Draw(mask).line(coordinates, 255, max(1, round(SUPERSAMPLING * width)))
    return mask.reduce(SUPERSAMPLING)


def draw_polygons(size: int, polygons: Iterable[Points]) -> Image.Image:
    mask = Image.new("L", (SUPERSAMPLING * size,) * 2)
    for points in polygons:
        ImageDraw.Draw(mask).polygon((points * mask.width).ravel().tolist(), 255)
    return mask.reduce(SUPERSAMPLING)


def outline_path(path: Points, width: float, roughness: float, rng: Generator) -> Points:
    """Return a polygon around `path`. `roughness` is the standard deviation of its log width."""
    direction = path[-1] - path[0]
    normal = direction[::-1] * (1, -1) / np.hypot(*direction)
    left, right = (
        np.outer(width / 2 * np.exp(roughness * sample_profile(len(path), 0.7, rng)), normal)
        for _ in range(2)
    )
    return np.concatenate([path + left, (path - right)[::-1]])


def convert_to_mask(opacity: Floats) -> Image.Image:
    return Image.fromarray((255 * opacity.clip(0, 1)).astype(np.uint8))


def fade_mask(mask: Image.Image, opacity: float, variation: float, rng: Generator) -> Image.Image:
    """Scale `mask` by `opacity`, less up to the fraction `variation` of it from point to point."""
    wear = rng.uniform(1 - variation, 1, (int(rng.integers(6, 40)),) * 2).astype(np.float32)
    return convert_to_mask(_resize_field(wear, mask.size) * np.asarray(mask) * (opacity / 255))
