"""TIFF. Raw files, multispectral bands and measurements use it too, and are rejected."""

import io
import math
import struct
from typing import Any

from PIL import Image, ImageChops, TiffImagePlugin
from PIL.ExifTags import Base

from confabn.errors import GradingError
from confabn.imaging.errors import (
    make_complexity_error,
    make_corruption_error,
    make_truncation_error,
    make_unsupported_error,
)
from confabn.imaging.formats.pillow_file import MAX_CHUNKS, PillowReader
from confabn.imaging.orientation import UPRIGHT, Box

RAW_FILE = "a camera's raw file"

_BYTE_FIELD_TYPES = (1, 2, 7)
_OFFSET_TAGS = (Base.StripOffsets, Base.TileOffsets)
_MAX_TAGS = 4096
_NEXT_IFD = -1  # A pseudo-tag for the offset of the next image file directory (IFD).
# The formats of the file header, the tag count and a tag entry, by whether it is BigTIFF.
_STRUCT_FORMATS = {False: ("4xI", "H", "HHI4x"), True: ("8xQ", "Q", "HHQ8x")}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _YCBCR = 0, 1, 6
_RAW_PHOTOMETRICS = (32803, 34892)
_SAMPLE_FORMAT_NAMES = {1: "", 2: "signed ", 3: "floating-point "}


class TiffReader(PillowReader):
    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._tags = tags = _parse_first_ifd(data)
            _check_is_photo(data, tags)
            super().__init__(data, "TIFF")
            self._check_chunks()
        except GradingError:
            raise
        except Exception as error:  # A corrupt tag may have a value of any type.
            raise make_corruption_error("a TIFF tag is invalid") from error
        self.exif, self.orientation = self._image.getexif(), UPRIGHT  # Pillow orients it on load.
        self.bit_depth = _get_integers(tags, Base.BitsPerSample, 1)[0]

    def estimate_memory(self, scale: int) -> int:
        return super().estimate_memory(scale) + self._chunk_bytes + 1024 * len(self._tiles)

    def load(self, box: Box, scale: int) -> Image.Image:
        image = super().load(box, scale)
        # Pillow inverts white-is-zero images only up to 8 bits.
        if self.bit_depth > 8 and self._tags.get(Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
            return ImageChops.invert(image)
        return image

    def _check_chunks(self) -> None:
        """Check that the strips or tiles cover the image once, and estimate the memory of one."""
        tags = self._tags
        width, height = tags[Base.ImageWidth], tags[Base.ImageLength]
        chunk_width = tags.get(Base.TileWidth, width)
        strip_height = min(height, tags.get(Base.RowsPerStrip) or height)
        chunk_height = tags.get(Base.TileLength) or strip_height
        sample_count = tags.get(Base.SamplesPerPixel, 1)
        plane_count = sample_count if tags.get(Base.PlanarConfiguration) == 2 else 1
        expected_count = (
            math.ceil(width / chunk_width) * math.ceil(height / chunk_height) * plane_count
        )
        offsets, lengths = _get_chunk_extents(tags)
        if min(chunk_width, chunk_height) < 1:
            raise make_corruption_error(f"its strips or tiles are {chunk_width}×{chunk_height}")
        if len(offsets) < expected_count and not tags.get(Base.JpegIFOffset):
            raise make_truncation_error()
        sample_bytes = math.ceil(max(_get_integers(tags, Base.BitsPerSample, 1)) / 8)
        pixel_bytes = max(4, sample_count * sample_bytes)
        is_compressed = tags.get(Base.Compression, 1) != 1
        if (
            len(offsets) > 2 * expected_count + 1
            or is_compressed * sum(lengths) > len(self._data) + 2 * width * height * pixel_bytes
            or chunk_width * chunk_height * expected_count
            > plane_count * (8 * width * height + 4096**2)
        ):
            raise make_complexity_error(
                f"its strips or tiles hold far more data than its {width}×{height} pixels"
            )
        # A JPEG or YCbCr chunk passes through additional buffers.
        copy_count = 3 if tags.get(Base.Compression) in (6, 7, 50001) else 1
        copy_count += tags.get(Base.PhotometricInterpretation) == _YCBCR
        self._chunk_bytes = int(
            is_compressed * copy_count * max(chunk_width, width) * chunk_height * pixel_bytes
        )
        if self._image.getexif().get(Base.Orientation, 1) != 1:
            self.buffer_bytes_per_pixel = 4

    def _is_truncated(self) -> bool:
        offsets, lengths = _get_chunk_extents(self._tags)
        ends = (offset + length for offset, length in zip(offsets, lengths, strict=False))
        return max(ends, default=0) > len(self._data) or super()._is_truncated()


def _parse_first_ifd(data: bytes) -> dict[int, Any]:
    """Return the first image's numeric tags, after checking the limits on their counts."""
    byte_order = "<" if data.startswith(b"II") else ">"
    is_big = b"+" in data[2:4]
    header_format, count_format, entry_format = (
        byte_order + layout for layout in _STRUCT_FORMATS[is_big]
    )
    try:
        (start,) = struct.unpack_from(header_format, data)
        (tag_count,) = struct.unpack_from(count_format, data, start)
        if tag_count > _MAX_TAGS:
            raise make_corruption_error(f"it has {tag_count:,} tags, over {_MAX_TAGS:,}")
        entries_start = start + struct.calcsize(count_format)
        entry_size = struct.calcsize(entry_format)
        entries = [
            struct.unpack_from(entry_format, data, entries_start + index * entry_size)
            for index in range(tag_count)
        ]
    except (struct.error, OverflowError) as error:
        raise make_truncation_error() from error
    value_counts = {
        tag: value_count
        for tag, field_type, value_count in reversed(entries)  # The first duplicate applies.
        if (field_type not in _BYTE_FIELD_TYPES or tag in _OFFSET_TAGS) and value_count < len(data)
    }
    if sum(value_counts.values()) > 2 * MAX_CHUNKS:
        raise make_complexity_error(f"it has over {MAX_CHUNKS:,} strips or tiles")

    file = io.BytesIO(data)
    directory = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if is_big else 8))
    file.seek(start)
    directory.load(file)
    tags = {tag: directory.get(tag) for tag in directory if tag in value_counts}
    return tags | {_NEXT_IFD: directory.next, Base.DNGVersion: Base.DNGVersion in directory}


def _get_integers(tags: dict[int, Any], tag: int, default: int) -> tuple[int, ...]:
    value = tags.get(tag) or default
    return tuple(map(int, value)) if isinstance(value, tuple | bytes) else (int(value),)


def _get_chunk_extents(tags: dict[int, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the offsets and the lengths of the strips or tiles."""
    if Base.StripOffsets in tags:
        offsets_tag, lengths_tag = Base.StripOffsets, Base.StripByteCounts
    else:
        offsets_tag, lengths_tag = Base.TileOffsets, Base.TileByteCounts
    return _get_integers(tags, offsets_tag, 0), _get_integers(tags, lengths_tag, 0)


def _check_is_photo(data: bytes, tags: dict[int, Any]) -> None:
    photometric = tags.get(Base.PhotometricInterpretation, _WHITE_IS_ZERO)
    if tags[Base.DNGVersion] or photometric in _RAW_PHOTOMETRICS or data[8:11] == b"CR\x02":
        raise make_unsupported_error(RAW_FILE + " (DNG)" * tags[Base.DNGVersion])
    is_preview = _get_integers(tags, Base.NewSubfileType, 0)[0] & 1
    if is_preview and (Base.SubIFDs in tags or tags[_NEXT_IFD]):
        raise make_unsupported_error(
            f"{RAW_FILE}, or another TIFF whose first image is only a preview"
        )
    sample_count = tags.get(Base.SamplesPerPixel, 1)
    bit_depth = _get_integers(tags, Base.BitsPerSample, 1)[0]
    sample_format = _get_integers(tags, Base.SampleFormat, 1)[0]
    is_gray = photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    if sample_count > (2 if is_gray else 6):
        raise make_unsupported_error(
            f"a TIFF of {sample_count} bands",
            "Export its red, green and blue bands as an RGB photo.",
        )
    supported_depths = (1, 2, 4, 8, 12, 16) if is_gray and sample_count == 1 else (1, 2, 4, 8, 16)
    if not (
        (sample_format == 1 and bit_depth in supported_depths)
        or (sample_format, bit_depth, sample_count) == (3, 32, 1)
    ):
        raise make_unsupported_error(
            f"a TIFF of {_SAMPLE_FORMAT_NAMES.get(sample_format, '')}{bit_depth}-bit samples",
            "Export it with 8 or 16 bits.",
        )
    if tags.get(Base.Compression, 1) not in TiffImagePlugin.COMPRESSION_INFO:
        raise make_unsupported_error(
            f"a TIFF with an unknown compression ({tags[Base.Compression]})"
        )
