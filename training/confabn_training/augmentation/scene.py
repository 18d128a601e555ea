"""A training image with its labels, and the basic augmentations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance

from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, read_photo
from confabn_training.recipes import get_crop_source_size

RelativeBox = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of an image's width and height."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A training photo, with a teacher model's probabilities if there is a teacher."""

    photo: str
    level: int
    mask: str = ""
    teacher_probabilities: tuple[float, ...] = ()
    original: str = ""
    """The full-resolution file, if `photo` is a downscaled copy."""


@dataclass(frozen=True)
class Scene:
    photo: Image.Image
    masks: Image.Image
    """The size of `photo`. Red marks distress, green the annotated area, and blue a pasted
    patch of the worst level."""
    min_level: int
    max_level: int
    """The level is in this inclusive range. A crop, for example, may exclude the worst area."""
    teacher_probabilities: tuple[float, ...] = ()
    """Empty once the scene no longer shows the photo that the teacher graded."""

    @classmethod
    def from_sample(cls, sample: Sample, size: int, *, full_resolution: bool = False) -> Self:
        path = (full_resolution and sample.original) or sample.photo
        decoded = PhotoDecoder(PhotoInput(read_photo(Path(path)))).load(size // 2)
        photo = Image.fromarray(decoded.exclude_margins().render_view(size))
        masks = Image.new("RGB", (size, size))
        if sample.mask:
            mask = Image.open(sample.mask).resize(masks.size, Image.Resampling.BILINEAR)
            masks = Image.merge("RGB", (mask, Image.new("L", mask.size, 255), masks.getchannel(2)))
        return cls(photo, masks, sample.level, sample.level, sample.teacher_probabilities)

    def crop(self, size: int, box: RelativeBox = (0, 0, 1, 1)) -> Self:
        pixels = tuple(edge * self.photo.width for edge in box)
        photo, masks = (
            image.resize((size, size), Image.Resampling.BILINEAR, pixels)  # type: ignore[arg-type]
            for image in (self.photo, self.masks)
        )
        return replace(self, photo=photo, masks=masks)

    def transpose(self, method_index: int) -> Self:
        """Apply one of Pillow's seven transpositions. Any other `method_index` is the identity."""
        if method_index not in list(Image.Transpose):
            return self
        method = Image.Transpose(method_index)
        return replace(self, photo=self.photo.transpose(method), masks=self.masks.transpose(method))

    def jitter_color(self, rng: Generator) -> Self:
        """Hue is unchanged, since the color of rust is evidence."""
        photo = ImageEnhance.Brightness(self.photo).enhance(rng.uniform(0.75, 1.25))
        photo = ImageEnhance.Contrast(photo).enhance(rng.uniform(0.8, 1.2))
        return replace(self, photo=ImageEnhance.Color(photo).enhance(rng.uniform(0.85, 1.15)))


def sample_box(rng: Generator, width: float, height: float) -> RelativeBox:
    left, top = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
    return left, top, min(1, left + width), min(1, top + height)


def augment_basic(sample: Sample, size: int, rng: Generator) -> Scene:
    """Crop lightly, since the evidence may be at the photo's edge, then flip and jitter."""
    scene = Scene.from_sample(sample, get_crop_source_size(size))
    scene = scene.crop(size, sample_box(rng, *rng.uniform(0.8, 1, 2)))
    method_index = rng.integers(7) if rng.random() < 0.3 else rng.choice([0, -1])
    return scene.transpose(int(method_index)).jitter_color(rng)


def choose_sample(samples: Sequence[Sample], rng: Generator) -> Sample:
    return samples[int(rng.integers(len(samples)))]


def get_distress_fraction(scene: Scene) -> float:
    """The fraction of the scene that is marked as distress."""
    return float(np.asarray(scene.masks)[..., 0].mean()) / 255
