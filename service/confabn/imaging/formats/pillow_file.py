"""Reads any format that Pillow decodes. Formats that need further validation subclass it."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from confabn.errors import GradingError
from confabn.imaging.color import convert_to_8_bit, extract_alpha
from confabn.imaging.errors import (
    make_complexity_error,
    make_corruption_error,
    make_truncation_error,
    make_unsupported_error,
)
from confabn.imaging.formats.base import FormatReader, crop_scaled, estimate_image_bytes
from confabn.imaging.margins import find_alpha_footprint
from confabn.imaging.orientation import Box
from confabn.photo import MIB

Image.MAX_IMAGE_PIXELS = None  # `PhotoDecoder` applies our own limit.
warnings.filterwarnings("ignore", module=r"PIL\.")  # Pillow warns about irregular metadata.

MAX_CHUNKS = 100_000
"""The limit on a file's chunks, strips, tiles or boxes."""
MAX_SAMPLES_DECODED_IN_PYTHON = 4_000_000


class _ReadLimitedFile(io.BytesIO):
    """Pillow parses in Python with one read per chunk, so a read limit bounds its CPU time."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._data = data
        self.remaining_reads = 4 * MAX_CHUNKS
        self.reached_eof = False

    def read(self, size: int | None = -1, /) -> bytes:
        self.remaining_reads -= 1
        if self.remaining_reads < 0:
            raise make_complexity_error(f"it has over {MAX_CHUNKS:,} chunks")
        data = super().read(size)
        self.reached_eof = len(data) < size if data and size else self.tell() >= len(self._data)
        return data

    def getbuffer(self) -> memoryview:
        return memoryview(self._data)  # BytesIO's own would copy the file.


class PillowReader(FormatReader):
    buffer_bytes_per_pixel = 0.0
    """The decoder's working memory, in addition to the image."""
    bit_depth = 16
    """Applies to grayscale images of more than 8 bits."""

    def __init__(self, data: bytes, format_name: str) -> None:
        self._byte_count = len(data)
        self._file = _ReadLimitedFile(data)
        with self._translate_errors():
            image = Image.open(self._file, formats=[format_name])
        self._image: Image.Image = image
        self._tiles = image.tile
        self.size = image.size
        profile = image.info.get("icc_profile")
        self.profile = profile if isinstance(profile, bytes) else None
        self._read_exif(image.info)
        self._check_decoder()

    def estimate_memory(self, scale: int) -> int:
        image, (width, height) = self._image, self.size
        is_resizable = image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data
        image_bytes = (
            estimate_image_bytes(self.size) // (3 if image.mode in ("1", "L", "P") else 1)
            + 8 * height
        )
        converted_bytes = 0 if is_resizable else estimate_image_bytes(self.size)
        buffer_bytes = math.ceil(self.buffer_bytes_per_pixel * width * height)
        overhead = 16 * MIB + 64 * width + 3 * self._byte_count
        return overhead + image_bytes + max(buffer_bytes, converted_bytes)

    def load(self, box: Box, scale: int) -> Image.Image:
        with self._translate_errors():
            self._decode()
            image = self._image
            if image.size != self.size:
                raise make_corruption_error(f"it decodes to {image.size}, not {self.size}")
            if image.mode == "F":
                _check_float_range(image)
            image = crop_scaled(image, box, self.size)
            if image.has_transparency_data:
                self.footprint = find_alpha_footprint(extract_alpha(image))
            return convert_to_8_bit(image, self.bit_depth)

    def _check_decoder(self) -> None:
        """Limit the size for Pillow's decoders that are written in Python, which hold the GIL."""
        if any(tile.codec_name in Image.DECODERS for tile in self._tiles):
            max_pixels = MAX_SAMPLES_DECODED_IN_PYTHON // len(self._image.getbands())
            if math.prod(self.size) > max_pixels:
                raise make_complexity_error(
                    f"it has {math.prod(self.size):,} pixels, and the limit for this "
                    f"{self._image.format} encoding is {max_pixels:,}"
                )
            self._file.remaining_reads += 2 * math.prod(self.size)
            self.buffer_bytes_per_pixel = 12

    def _decode(self) -> None:
        self._image.load()

    def _is_truncated(self) -> bool:
        """Return whether a failure was caused by the end of the file."""
        return self._file.reached_eof

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except GradingError:
            raise
        except Exception as error:  # Image libraries raise any exception type on a corrupt file.
            if self._is_truncated():
                raise make_truncation_error() from error
            raise make_corruption_error("its decoder rejects it") from error


def _check_float_range(image: Image.Image) -> None:
    """Accept floating-point samples as brightness only if their range is about 0 to 1."""
    low, high = image.getextrema()
    if not (-0.5 <= low <= high <= 2):  # type: ignore[operator]
        raise make_unsupported_error(
            f"a floating-point image of measurements from {low:g} to {high:g}, such as "
            "temperatures or heights",
            "Send a photo taken in visible light.",
        )
