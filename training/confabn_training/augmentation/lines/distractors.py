"""Draws distractors that resemble cracks: joints, formwork, cables, shadows and graffiti."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from confabn_training.augmentation.lines.drawing import (
    Points,
    draw_polygons,
    draw_strokes,
    evaluate_bezier,
    fade_mask,
    outline_path,
    sample_line,
    sample_log_uniform,
)
from confabn_training.augmentation.lines.stains import add_seepage


def add_distractors(photo: Image.Image, rng: Generator) -> Image.Image:
    photo = photo.copy()
    for _ in range(rng.integers(1, 4)):
        _DRAW_FUNCTIONS[rng.integers(len(_DRAW_FUNCTIONS))](photo, rng)
    return photo


def _draw_joint(photo: Image.Image, rng: Generator) -> None:
    """A real joint has chipped edges, may leak, and separates panels of different shades."""
    line, width = sample_line(rng), sample_log_uniform(rng, 0.003, 0.06)
    if rng.random() < 0.4:
        panel = ImageEnhance.Brightness(photo).enhance(rng.uniform(0.75, 1.2))
        photo.paste(panel, mask=_draw_band(photo.width, line, 1))
    outline = outline_path(np.linspace(line[0], line[1], 500), width, rng.uniform(0, 0.4), rng)
    mask = draw_polygons(photo.width, [outline])
    if rng.random() < 0.3:
        photo.paste(add_seepage(photo, mask, rng))
    if rng.random() < 0.4:
        chamfer = draw_polygons(photo.width, [outline + width * rng.uniform(-1.5, 1.5, 2)])
        _paste_stroke(photo, chamfer, _sample_gray(rng, 60, 255), 1.5, rng)
    _paste_stroke(photo, mask, _sample_gray(rng, 0, 70), 0.8, rng)


def _draw_formwork(photo: Image.Image, rng: Generator) -> None:
    line = sample_line(rng)
    step = _get_normal(line) * rng.uniform(0.06, 0.5)
    mask = draw_strokes(photo.width, [line + i * step for i in range(-8, 9)], rng.uniform(0.5, 2))
    color = _sample_gray(rng, *((20, 100) if rng.random() < 0.7 else (190, 255)))
    _paste_stroke(photo, mask, color, 1, rng)


def _draw_cables(photo: Image.Image, rng: Generator) -> None:
    """Draw up to three sagging cables, each with its shadow and its highlight."""
    line, width = sample_line(rng), sample_log_uniform(rng, 1, 14)
    control_points = np.linspace(line[0], line[1], 7)[1:-1] + rng.normal(0, 0.2, (5, 2))
    paths = [
        evaluate_bezier(control_points + rng.normal(0, 0.05, (5, 2)) + rng.normal(0, 0.04, 2))
        for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    offset = _get_normal(line) * width / photo.width
    if rng.random() < 0.5:
        shadows = [path + offset * rng.uniform(0.5, 3) for path in paths]
        _paste_stroke(photo, draw_strokes(photo.width, shadows, width), (0, 0, 0), 4, rng)
    color = _sample_gray(rng, *((0, 70) if rng.random() < 0.8 else (70, 220)))
    mask = draw_strokes(photo.width, paths, width)
    photo.paste(color, mask=fade_mask(mask, rng.uniform(0.7, 1.3), 0.3, rng))
    if width > 3:
        highlights = draw_strokes(photo.width, [path - offset / 5 for path in paths], width / 4)
        _paste_stroke(photo, highlights, _sample_gray(rng, 60, 200), width / 5, rng)


def _draw_shadow(photo: Image.Image, rng: Generator) -> None:
    mask = _draw_band(photo.width, sample_line(rng), rng.uniform(0.08, 1.5))
    mask = mask.filter(ImageFilter.GaussianBlur(float(rng.choice([0, rng.uniform(0, 6)]))))
    photo.paste(ImageEnhance.Brightness(photo).enhance(rng.uniform(0.4, 0.85)), mask=mask)


def _draw_graffiti(photo: Image.Image, rng: Generator) -> None:
    """Spray paint, or an inspector's chalk and crayon."""
    paths = [evaluate_bezier(rng.uniform(-0.4, 1.4, (6, 2))) for _ in range(rng.integers(1, 4))]
    paint = tuple(rng.integers(0, 256, 3).tolist())
    color = (paint, paint, _sample_gray(rng, 0, 50), _sample_gray(rng, 200, 256))[rng.integers(4)]
    _paste_stroke(photo, draw_strokes(photo.width, paths, rng.uniform(1.5, 12)), color, 2, rng)


def _draw_runoff(photo: Image.Image, rng: Generator) -> None:
    """A narrow stain with no crack in it."""
    start = rng.uniform(0, 1, 2)
    path = evaluate_bezier(start + rng.normal(rng.normal(0, 0.2, 2), 0.06, (4, 2)).cumsum(0))
    photo.paste(add_seepage(photo, draw_strokes(photo.width, [path], rng.uniform(3, 12)), rng))


def _draw_band(size: int, line: Points, width: float) -> Image.Image:
    return draw_polygons(size, [np.concatenate([line, line[::-1] + width * _get_normal(line)])])


def _get_normal(line: Points) -> Points:
    direction = line[1] - line[0]
    return np.asarray(direction[::-1] * (1, -1) / np.hypot(*direction))


def _paste_stroke(
    photo: Image.Image, mask: Image.Image, color: tuple[int, ...], max_blur: float, rng: Generator
) -> None:
    """Dirt and wear vary a real stroke's opacity along its length."""
    mask = mask.filter(ImageFilter.GaussianBlur(rng.uniform(0, max_blur)))
    photo.paste(color, mask=fade_mask(mask, rng.uniform(0.35, 1.2), rng.uniform(0.2, 0.9), rng))


def _sample_gray(rng: Generator, minimum: int, maximum: int) -> tuple[int, ...]:
    return (int(rng.integers(minimum, maximum)),) * 3


_DRAW_FUNCTIONS = (
    *[_draw_joint] * 3,
    *[_draw_cables] * 2,
    _draw_formwork,
    _draw_shadow,
    _draw_runoff,
    _draw_graffiti,
)
