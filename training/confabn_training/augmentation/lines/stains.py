"""Paints a surface, and stains it with rust, damp, algae and efflorescence."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageEnhance, ImageFilter

from confabn_training.augmentation.lines.drawing import (
    convert_to_mask,
    sample_field,
    sample_log_uniform,
)

_RUST, _DARK_RUST, _DAMP, _ALGAE = (230, 165, 110), (160, 100, 70), (125, 122, 115), (160, 175, 115)
_TRANSMITTANCES = (_RUST, _RUST, _DARK_RUST, _DAMP, _DAMP, _DAMP, _ALGAE)
"""These stains filter the surface's color, so its texture and its cracks stay visible."""
_EFFLORESCENCE_PROBABILITY = 0.3


def paint_surface(photo: Image.Image, rng: Generator) -> Image.Image:
    """Replace the hue of `photo` with that of a paint, or of warm concrete."""
    warmth = rng.uniform(0, 0.35)
    tint = rng.uniform(0.55, 1, 3) if rng.random() < 0.5 else 1 - warmth * np.array([0, 0.35, 1])
    color = tuple((255 * tint / tint.max()).astype(int).tolist())
    photo = ImageEnhance.Color(photo).enhance(rng.uniform(0, 0.7))
    return ImageChops.multiply(photo, Image.new("RGB", photo.size, color))


def add_stain(photo: Image.Image, rng: Generator) -> Image.Image:
    """Add blotches, or the parallel streaks that runoff leaves."""
    rows, columns = (1, rng.integers(4, 20)) if rng.random() < 0.45 else rng.integers(2, 8, 2)
    field = sample_field(photo.width, rng, int(rows), int(columns))
    opacity = (field - rng.uniform(-0.5, 1)) * sample_log_uniform(rng, 0.3, 4)
    return _apply_stain(photo, convert_to_mask(opacity.T if rng.random() < 0.25 else opacity), rng)


def add_seepage(photo: Image.Image, source: Image.Image, rng: Generator) -> Image.Image:
    """Add a stain that spreads from the crack or joint in the mask `source`."""
    radius = photo.width * sample_log_uniform(rng, 0.008, 0.07)
    spread = np.asarray(source.filter(ImageFilter.GaussianBlur(radius)), np.float32)
    field = sample_field(photo.width, rng, int(rng.choice([2, 8])), 8)
    opacity = spread / spread.max(initial=1) * np.exp(0.9 * field) * sample_log_uniform(rng, 0.5, 2)
    return _apply_stain(photo, convert_to_mask(opacity - 0.1), rng)


def _apply_stain(photo: Image.Image, mask: Image.Image, rng: Generator) -> Image.Image:
    if rng.random() < _EFFLORESCENCE_PROBABILITY:
        white = Image.new("RGB", photo.size, (245, 243, int(rng.integers(215, 246))))
        stained = Image.blend(photo, white, rng.uniform(0.25, 0.65))
    else:
        transmittance = np.array(_TRANSMITTANCES[rng.integers(len(_TRANSMITTANCES))]) / 255
        color = 255 * transmittance ** (rng.uniform(0.3, 1.1) * rng.uniform(0.93, 1.07, 3))
        filter_image = Image.new("RGB", photo.size, tuple(color.astype(int).tolist()))
        stained = ImageChops.multiply(photo, filter_image)
    return Image.composite(stained, photo, mask)
