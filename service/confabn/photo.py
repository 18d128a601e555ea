"""The input types for a photo, and the limits on its size."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from confabn.errors import GradingError, Reason

MIB = 1024 * 1024
MAX_PHOTO_BYTES = 128 * MIB
MAX_PHOTO_PIXELS = 210_000_000  # Phones take 200-megapixel photos.
MAX_MM_PER_PIXEL = 10_000

PixelFormat = Literal["rgb", "bgr", "rgba", "bgra", "grey"]


class Region(NamedTuple):
    """A rectangle in pixels of the upright photo, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


class WidthLimits(NamedTuple):
    """The boundaries between a crack's width classes."""

    moderate_mm: float = 0.3
    wide_mm: float = 1.3


@dataclass(frozen=True, slots=True)
class Frame:
    """A camera frame of 8-bit samples. `stride` is the bytes per row, or 0 without padding."""

    width: int
    height: int
    pixel_format: PixelFormat
    data: bytes
    stride: int = 0


@dataclass(frozen=True, slots=True)
class PhotoInput:
    """A file's bytes or a camera frame, the region to grade, and the scale on the surface."""

    content: bytes | Frame
    region: Region | None = None
    mm_per_pixel: float | None = None

    def __post_init__(self) -> None:
        if self.mm_per_pixel is not None:
            check_scale(self.mm_per_pixel)

    @property
    def byte_count(self) -> int:
        return len(self.content.data if isinstance(self.content, Frame) else self.content)


def parse_region(text: str) -> Region:
    """Parse `X,Y,WIDTH,HEIGHT`. Accepts whitespace, enclosing brackets and full-width digits."""
    parts = re.split(r"\s*,\s*|\s+", unicodedata.normalize("NFKC", text).strip().strip("()[] "))
    with suppress(TypeError, ValueError):
        region = Region(*map(int, parts))
        if min(region) >= 0 and max(region) < 2**31 and region.width and region.height:
            return region
    raise GradingError(
        Reason.REGION_INVALID,
        f"Invalid region {text[:100]!r}. Give the left, top, width and height in whole pixels, "
        "such as 1200,800,640,480. The width and height must be at least 1.",
    )


def check_scale(mm_per_pixel: float) -> None:
    with suppress(TypeError):
        if 0 < mm_per_pixel <= MAX_MM_PER_PIXEL and mm_per_pixel is not True:
            return
    raise GradingError(
        Reason.REQUEST_INVALID,
        f"mm_per_pixel is {mm_per_pixel!r:.64}, but must be a number above 0 and at most "
        f"{MAX_MM_PER_PIXEL:,}. Omit it if the scale is unknown.",
    )


def parse_width_limits(values: Iterable[float]) -> WidthLimits:
    with suppress(TypeError, ValueError, OverflowError):
        moderate_mm, wide_mm = map(float, values)
        if 0 < moderate_mm < wide_mm < math.inf and not isinstance(values, str):
            return WidthLimits(moderate_mm, wide_mm)
    raise GradingError(
        Reason.REQUEST_INVALID,
        f"width_limits is {values!r:.64}, but must be two increasing widths in millimeters, "
        "above 0, such as (0.3, 1.3).",
    )


def check_byte_count(byte_count: int, limit: int = MAX_PHOTO_BYTES) -> None:
    if byte_count > limit:
        raise GradingError(
            Reason.PHOTO_TOO_MANY_BYTES,
            f"The photo has {byte_count:,} bytes and the limit is {limit:,} (max_photo_bytes). "
            "Save it as a JPEG.",
        )


def read_photo(path: Path, limit: int = MAX_PHOTO_BYTES) -> bytes:
    """Return the file's bytes. A file over `limit` is rejected without being read."""
    try:
        # Without O_NONBLOCK, opening a FIFO would wait for a writer forever.
        with open(path, "rb", opener=_open_without_blocking) as file:
            check_byte_count(byte_count := os.fstat(file.fileno()).st_size, limit)
            if byte_count:
                return file.read()
            os.set_blocking(file.fileno(), True)
            data = file.read(limit + 1)  # A pipe or a device has no size, and may have no end.
            check_byte_count(len(data), limit)
            return data
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise GradingError(
            Reason.PHOTO_UNREADABLE, f"The file can't be opened: {cause}. Check its path."
        ) from error


def _open_without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
