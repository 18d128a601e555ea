"""Pillow's antialiased bilinear resize, to within 1/255, in a third of its time."""

import threading
from functools import lru_cache

import numpy as np
from PIL import Image

from confabn.array_types import Pixels
from confabn.imaging.orientation import Box

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheels for Linux on Arm.
    simd = None
else:
    _BILINEAR = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.bilinear))

_MAX_FILTER_RATIO = 16  # Far above this, the filter's weights lose precision and use much memory.
_STRIP_PIXELS = 1 << 17
_MAX_RETAINED_PIXELS = 1 << 18  # In each of a thread's two reusable buffers.


class _ThreadBuffers(threading.local):
    """Reusing these saves allocating and zeroing about 1 MB for each view."""

    def __init__(self) -> None:
        self.resizer = simd.Resizer() if simd else None  # It retains its intermediate image.
        self.output = Image.new("RGB", (0, 0))


_buffers = _ThreadBuffers()


def resize(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Return a resized copy of an image in mode L, RGB or CMYK."""
    x_factor, y_factor = _get_reduction(image.size, size)
    if x_factor * y_factor > 1:
        image = image.reduce((x_factor, y_factor))
    if simd is None:
        return image.resize(size, Image.Resampling.BILINEAR)
    resized = Image.new(image.mode, size, None)
    simd.Resizer().resize_pil(image, resized, _BILINEAR)
    return resized


def resize_to_array(image: Image.Image, size: tuple[int, int]) -> Pixels:
    """Return `np.asarray(resize(image, size))` for an RGB image, reusing buffers if it is small."""
    resizer, output = _buffers.resizer, _buffers.output
    width, height = image.size
    is_large = max(width * size[1], size[0] * height, size[0] * size[1]) > _MAX_RETAINED_PIXELS
    if resizer is None or is_large or _get_reduction(image.size, size) != (1, 1):
        return np.asarray(resize(image, size))
    if output.size != size:
        output = _buffers.output = Image.new("RGB", size, None)
    resizer.resize_pil(image, output, _BILINEAR)
    return np.ndarray((size[1], size[0], 3), np.uint8, output.tobytes())


def resize_box(image: Image.Image, box: Box, size: tuple[int, int]) -> Image.Image:
    """Resize `box` of `image` in strips, which needs no copy of the whole box.

    The libraries' own box arguments would blend in the pixels around `box`.
    """
    left, top, right, bottom = box
    x_factor, y_factor = _get_reduction((right - left, bottom - top), size)
    row_count = y_factor * max(1, _STRIP_PIXELS // (y_factor * max(right - left, size[0])))
    narrowed = Image.new(image.mode, (size[0], -(-(bottom - top) // y_factor)), None)
    for y in range(top, bottom, row_count):
        strip = image.crop((left, y, right, min(y + row_count, bottom)))
        strip = strip.reduce((x_factor, y_factor))
        narrowed.paste(resize(strip, (size[0], strip.height)), (0, (y - top) // y_factor))
    return resize(narrowed, size)


def _get_reduction(size: tuple[int, int], target: tuple[int, int]) -> tuple[int, int]:
    """Return the factors by which to box-filter `size` before the bilinear filter."""
    width, height = size
    return max(1, width // (_MAX_FILTER_RATIO * target[0])), max(
        1, height // (_MAX_FILTER_RATIO * target[1])
    )


@lru_cache(maxsize=256)
def estimate_resize_bytes(size: tuple[int, int], target: tuple[int, int]) -> int:
    """Return an upper bound on the working memory of `resize`, without its input and output."""
    width, height = (
        -(-length // max(1, length // (_MAX_FILTER_RATIO * target_length)))
        for length, target_length in zip(size, target, strict=True)
    )
    reduced = 0 if (width, height) == size else width * height
    intermediate = max(width * target[1], target[0] * height)  # One axis is filtered at a time.
    weights = 16 * (width + height + sum(target))
    return 4 * (reduced + intermediate + weights)
