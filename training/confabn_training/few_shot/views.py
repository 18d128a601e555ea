"""Renders the views of a photo that a few-shot fit learns from."""

from dataclasses import replace
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from confabn_training.augmentation.degradations import remove_color
from confabn_training.augmentation.scene import Sample, Scene, get_distress_fraction, sample_box
from confabn_training.augmentation.synthetic_photos import open_first_view, read_photo_size

_CROP_WIDTH_RANGE = (0.3, 0.6)
"""As a fraction of the photo's width. The smallest is about the size of a scan's tile."""
_MAX_UPSCALING = 2
_MAX_UNMARKED_UPSCALING = 3  # A small photo has room beside its marks only for a smaller crop.
_CROP_ATTEMPTS = 12


class View(IntEnum):
    """The index of each view of a photo."""

    ORIGINAL = 0
    """The pixels that a server grades."""
    GRAY = 1
    JITTERED = 2
    CROP = 3


def render_views(
    sample: Sample, size: int, rng: Generator, *, grayscale: bool, avoid_marks: bool
) -> list[Scene]:
    """Return a scene for each `View`. A `grayscale` network gets a jittered gray view.

    With `avoid_marks`, the crop is the least marked of several.
    """
    source = Scene.from_sample(sample, round(size / _CROP_WIDTH_RANGE[0]), full_resolution=True)
    original = replace(source.crop(size), photo=open_first_view(sample.original, size))
    gray = replace(original, photo=remove_color(original.photo))
    max_upscaling = _MAX_UNMARKED_UPSCALING if avoid_marks else _MAX_UPSCALING
    min_width = size / max_upscaling / min(read_photo_size(sample.original))
    width = min(1, max(min_width, rng.uniform(*_CROP_WIDTH_RANGE)))
    crops = (
        source.crop(size, sample_box(rng, width, width))
        for _ in range(_CROP_ATTEMPTS if avoid_marks else 1)
    )
    crop = min(crops, key=get_distress_fraction)
    return [
        original,
        _simulate_camera(gray, rng) if grayscale else gray,
        _simulate_camera(original, rng),
        _simulate_camera(crop, rng),
    ]


def _simulate_camera(scene: Scene, rng: Generator) -> Scene:
    """Mirror or not, and vary exposure, contrast, saturation, white balance, focus and noise."""
    scene = scene.transpose(int(rng.choice([Image.Transpose.FLIP_LEFT_RIGHT, -1], p=[0.8, 0.2])))
    photo = ImageEnhance.Contrast(scene.photo).enhance(rng.uniform(0.65, 1.35))
    photo = ImageEnhance.Color(photo).enhance(rng.uniform(0.7, 1.3))
    if rng.integers(2):
        photo = photo.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2)))
    # A gamma changes the exposure without clipping, which would resemble a white deposit.
    gammas = 2 ** (rng.uniform(-0.7, 0.7) + rng.uniform(-0.08, 0.08, 3))
    noise = rng.normal(0, rng.uniform(0, 4), (photo.height, photo.width, 1))
    pixels = 255 * (np.asarray(photo) / 255) ** gammas + noise
    return replace(scene, photo=Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)))
