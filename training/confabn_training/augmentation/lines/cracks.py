"""Adds a crack to a sound scene: one copied from a photo, or a rendered one of any width."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageFilter

from confabn_training.augmentation.lines.drawing import (
    Points,
    convert_to_mask,
    draw_polygons,
    fade_mask,
    outline_path,
    sample_log_uniform,
    sample_profile,
)
from confabn_training.augmentation.lines.stains import add_seepage
from confabn_training.augmentation.scene import Sample, Scene

_MIN_VISIBLE_CONTRAST = 10
"""In gray levels. On a rough surface, a crack must also exceed the local texture."""


class Crack(NamedTuple):
    depth: Image.Image
    """The fraction of the light that the crack absorbs, from 0 to 255."""
    mask: Image.Image


def copy_crack(sample: Sample, size: int, rng: Generator) -> Crack:
    """Return the crack of the masked `sample`, relative to its surface, rotated and rescaled."""
    donor = Scene.from_sample(sample, size).transpose(int(rng.integers(8)))
    gray, mask = donor.photo.convert("L"), donor.masks.getchannel(0)
    surface = np.asarray(gray.filter(ImageFilter.BoxBlur(size // 16)), np.float32) + 1
    proximity = np.asarray(mask.filter(ImageFilter.BoxBlur(2)), np.float32).clip(0, 128) / 128
    depth = (1 - np.asarray(gray) / surface) * proximity * rng.uniform(0.6, 1.4)
    patch_size = tuple(round(size * fraction) for fraction in rng.uniform(0.4, 1, 2))
    angle = rng.uniform(0, 360)
    left, top = (int(rng.integers(size - length + 1)) for length in patch_size)

    def transform_layer(layer: Image.Image) -> Image.Image:
        canvas = Image.new("L", (size, size))
        canvas.paste(layer.resize(patch_size).rotate(angle, Image.Resampling.BILINEAR), (left, top))
        return canvas

    return Crack(transform_layer(convert_to_mask(depth)), transform_layer(mask))


def render_crack(size: int, rng: Generator) -> Crack:
    """Return a fractal crack with up to three branches, from a hairline to a wide split."""
    width = sample_log_uniform(rng, *((0.008, 0.06) if rng.random() < 0.3 else (0.001, 0.008)))
    angle, length = rng.uniform(0, 2 * np.pi), rng.uniform(0.4, 1.5)
    start = rng.uniform(0.25, 0.75, 2) - length / 2 * np.array([np.cos(angle), np.sin(angle)])
    trunk = _sample_path(start, angle, length, rng)
    outlines = [outline_path(trunk, width, rng.uniform(0.3, 0.7), rng)]
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2, 3])):
        branch_angle = angle + rng.choice([-1, 1]) * rng.uniform(0.3, 1.6)
        junction = trunk[int(rng.integers(len(trunk)))]
        branch = _sample_path(junction, branch_angle, rng.uniform(0.1, 0.7), rng)
        outlines.append(outline_path(branch, width * rng.uniform(0.15, 0.7), 0.5, rng))
    opening = draw_polygons(size, outlines)
    blurred = opening.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 0.8)))
    opacity = rng.uniform(0.35, 1.15) if width < 0.015 else rng.uniform(0.7, 1.15)
    depth = fade_mask(blurred, opacity, rng.uniform(0.2, 0.8), rng)
    return Crack(depth, opening.filter(ImageFilter.BoxBlur(1)).point(lambda value: 6 * value))


def _sample_path(start: Points, angle: float, length: float, rng: Generator) -> Points:
    count = max(16, round(160 * length))
    along = np.linspace(0, length, count) + 0.004 * sample_profile(count, 0.6, rng)
    across = length * rng.uniform(0.015, 0.07) * sample_profile(count, rng.uniform(1.15, 1.6), rng)
    cosine, sine = np.cos(angle), np.sin(angle)
    return start + np.outer(along, [cosine, sine]) + np.outer(across - across[0], [-sine, cosine])


def add_crack(scene: Scene, crack: Crack, level: int, rng: Generator) -> Scene:
    """Return `scene` with `crack` at `level`, or unchanged if too little of it would be visible."""
    size, surface = scene.photo.width, scene.photo.copy()
    if rng.random() < 0.35:
        surface = add_seepage(surface, crack.mask, rng)
    if rng.random() < 0.35:  # One lip of a crack catches the light.
        lip = ImageChops.offset(crack.depth, *rng.integers(-2, 3, 2).tolist())
        lit = surface.point(lambda value: 1.4 * value)
        surface.paste(lit, mask=fade_mask(lip, 1, 1, rng))
    photo = surface.copy()
    shade = np.array([1, 0.8, 0.6]) * rng.uniform(0, 35)
    photo.paste(tuple(shade.astype(int).tolist()), mask=crack.depth)

    gray = surface.convert("L")
    detail = ImageChops.difference(gray, gray.filter(ImageFilter.BoxBlur(3)))
    texture = np.asarray(detail.filter(ImageFilter.BoxBlur(6)), np.float32)
    contrast = np.asarray(ImageChops.subtract(gray, photo.convert("L")))
    is_visible = contrast > _MIN_VISIBLE_CONTRAST + 2 * texture
    if max(is_visible.any(0).sum(), is_visible.any(1).sum()) < size // 5:
        return scene
    nearby = convert_to_mask(is_visible.astype(np.float32)).filter(ImageFilter.BoxBlur(4))
    masks = scene.masks.copy()
    masks.paste((255, 255, 0), mask=ImageChops.darker(crack.mask, nearby.point(lambda v: 40 * v)))
    return Scene(photo, masks, level, level)
