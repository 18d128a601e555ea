"""Simulates other cameras: their color, exposure, optics, noise and compression."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

from confabn_training.augmentation.lines.drawing import sample_log_uniform


def vary_lighting(photo: Image.Image, rng: Generator) -> Image.Image:
    """Randomize color, contrast and exposure, which leaves even a faint crack visible."""
    photo = ImageEnhance.Color(photo).enhance(max(0, rng.uniform(-0.4, 1.5)))
    photo = ImageEnhance.Contrast(photo).enhance(rng.uniform(0.75, 1.7))
    illumination = Image.fromarray(rng.normal(1, 0.08, (4, 4)).astype(np.float32))
    light = np.asarray(illumination.resize(photo.size))[..., None] * rng.uniform(0.5, 1.25)
    return Image.fromarray((np.asarray(photo) * light).clip(0, 255).astype(np.uint8))


def simulate_camera(photo: Image.Image, rng: Generator) -> Image.Image:
    """Blur or sharpen, add noise and compress, at up to half the resolution of `photo`."""
    size = photo.size
    if rng.random() < 0.3:
        photo = photo.resize([round(length * rng.uniform(0.5, 1)) for length in size])
    if rng.random() < 0.4:
        photo = photo.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 1.1, 2).tolist()))
    elif rng.random() < 0.5:
        photo = photo.filter(ImageFilter.UnsharpMask(rng.uniform(1, 3), int(rng.integers(150)), 0))
    noise = rng.standard_normal((photo.height, photo.width, 1), np.float32)
    noisy = np.asarray(photo) + noise * sample_log_uniform(rng, 0.4, 6)
    photo = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.6:
        photo.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(45, 96)))
        photo = Image.open(buffer)
    return photo.resize(size, Image.Resampling.BILINEAR)
