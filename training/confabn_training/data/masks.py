"""Reads and validates masks in the styles that labeling tools save."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from confabn.errors import GradingError, Reason
from confabn.photo import MAX_PHOTO_PIXELS
from confabn_training.data.annotations.shapes import Annotation

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "TGA", "AVIF", "JPEG2000")
_MAX_RINGING = 48  # Lossy compression leaves values up to this in the black around each shape.
_ASPECT_RATIO_TOLERANCE = 0.02
_MAX_MARKED_FRACTION = 0.99
_MIN_COLOR_FRACTION = 0.02
_COLOR_SAMPLE_SIZE = 4096

Color = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Mask:
    marked: NDArray[np.bool_]
    """H×W: True for distress."""
    colors: tuple[Color, ...]
    """The main colors of the marked pixels, the commonest first."""

    @property
    def is_likely_inverted(self) -> bool:
        """Whether the marked pixels cover most of the mask and most of its border."""
        marked = self.marked
        border = np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]])
        return bool(min(marked.mean(), border.mean()) > 0.5)

    def find_problem(self, photo_size: tuple[int, int], *, shows_distress: bool) -> str:
        """Return why the mask is invalid for an upright photo of `photo_size`, if it is."""
        height, width = self.marked.shape
        if not has_same_aspect_ratio((width, height), photo_size):
            is_rotated = has_same_aspect_ratio((height, width), photo_size)
            remedy = "Rotate it to match the photo." if is_rotated else "Match its aspect ratio."
            return (
                f"is {width}×{height}, and the upright photo {photo_size[0]}×{photo_size[1]}. "
                f"{remedy}"
            )
        if self.marked.mean() > _MAX_MARKED_FRACTION:
            return (
                f"marks every pixel, or nearly ({self.marked.mean():.2%}), as distress: its "
                f"background seems to be RGB {self.colors[0]}. Make that black, or omit the mask."
            )
        if shows_distress and not self.marked.any():
            return "is empty, but the photo's level is not the lowest. Fill it in, or omit it."
        return ""


def render_annotation(annotation: Annotation) -> Image.Image:
    try:
        return annotation.render()
    except ValueError as error:
        raise GradingError(
            Reason.PHOTO_UNREADABLE, f"Its mask {annotation} is invalid: {error}."
        ) from error


def open_mask(source: str | Annotation) -> Mask:
    """Return the upright mask at full size, from an image's path or from shapes."""
    if isinstance(source, Annotation):
        return Mask(np.asarray(render_annotation(source)) > 0, colors=())
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if math.prod(image.size) > MAX_PHOTO_PIXELS:
                raise ValueError(image.size)
            is_lossy = image.format in ("JPEG", "MPO", "WEBP", "AVIF")
            return _binarize_mask(ImageOps.exif_transpose(image), is_lossy)
    except Exception as error:  # A corrupt file can raise any exception in Pillow.
        raise GradingError(
            Reason.PHOTO_UNREADABLE, f"Its mask {source} is missing, damaged or too large."
        ) from error


def _binarize_mask(image: Image.Image, is_lossy: bool) -> Mask:
    """Mark the pixels that differ from the background, which is usually black or transparent."""
    if image.mode.startswith(("I", "F")):
        return Mask(np.asarray(image) > 0, colors=((255, 255, 255),))
    pixels = np.asarray(image.convert("RGBA"))
    red, green, blue, alpha = np.moveaxis(pixels, 2, 0)
    max_channel = np.maximum(np.maximum(red, green), blue)
    min_channel = np.minimum(np.minimum(red, green), blue)
    noise = 0
    if is_lossy:  # A mask of small class indices has proportionally less ringing.
        noise = _MAX_RINGING if max_channel.max() > _MAX_RINGING else max_channel.max() // 4
    marked = (max_channel > noise) & (alpha > 0)
    if not marked.any() and not alpha.all():  # Black on a transparent background.
        marked = alpha > 0
    elif marked.all():  # No pixel is black or transparent.
        white = min_channel >= 255 - noise
        if white.any() and not white.all():
            marked = ~white
        elif image.mode == "P" and (classes := np.asarray(image)).any():
            marked = classes > 0  # Class 0 is the background, regardless of its color.
    return Mask(marked, _find_main_colors(pixels[marked][:, :3]))


def _find_main_colors(pixels: NDArray[np.uint8]) -> tuple[Color, ...]:
    sample = pixels[:: len(pixels) // _COLOR_SAMPLE_SIZE + 1]
    counts = Counter(map(tuple, sample.tolist())).most_common()
    min_count = _MIN_COLOR_FRACTION * len(sample)
    return tuple(
        color for rank, (color, count) in enumerate(counts) if not rank or count >= min_count
    )


def is_same_color(color: Color, other: Color) -> bool:
    """Whether two colors differ by no more than lossy compression explains."""
    return math.dist(color, other) <= _MAX_RINGING / 2


def is_gray(color: Color) -> bool:
    return max(color) - min(color) <= _MAX_RINGING


def has_same_aspect_ratio(size: tuple[int, int], other: tuple[int, int]) -> bool:
    rounding = 1 / min(*size, *other)
    ratio = size[0] * other[1] / (size[1] * other[0])
    return abs(math.log(ratio)) <= _ASPECT_RATIO_TOLERANCE + rounding
