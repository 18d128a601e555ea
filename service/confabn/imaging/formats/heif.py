"""HEIC and AVIF: two codecs in the HEIF container."""

import math
import re
import struct
from contextlib import suppress
from typing import Any

import pillow_heif
from PIL import Image

from confabn.imaging.color import parse_cicp
from confabn.imaging.errors import (
    make_complexity_error,
    make_truncation_error,
    make_unsupported_error,
)
from confabn.imaging.formats.isobmff import iter_item_ends, parse_top_level_boxes
from confabn.imaging.formats.pillow_file import PillowReader
from confabn.photo import MIB

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

_MAX_META_BYTES = 4 * MIB
_IMAGE_SIZE = re.compile(rb"\x14ispe\0{4}(.{8})", re.DOTALL)
_ITEM_INFO = rb"(infe(?:\x02.{7}|\x03.{9}))"  # An item info entry, up to the item's type.
_CODED_ITEM = re.compile(rb"infe\x02...(..)..(?:hvc1|av01)", re.DOTALL)


class _HeifReader(PillowReader):
    def __init__(self, data: bytes, format_name: str) -> None:
        boxes = parse_top_level_boxes(data)
        self._has_early_eof = b"mdat" not in boxes or boxes[b"mdat"].stop > len(data)
        self._meta_range = meta_range = boxes.get(b"meta", range(0))
        if len(meta_range) > _MAX_META_BYTES:
            raise make_complexity_error(
                f"its meta box has {len(meta_range):,} bytes, over the limit of {_MAX_META_BYTES:,}"
            )
        meta = data[meta_range.start : meta_range.stop]
        if re.search(_ITEM_INFO + b"iovl", meta, re.DOTALL):
            raise make_unsupported_error("a HEIF composition of several images")
        # Tiles and an alpha plane may be far larger than the output image.
        sizes = (struct.unpack(">II", size) for size in _IMAGE_SIZE.findall(meta))
        self._coded_pixels = max(map(math.prod, sizes), default=0)
        # Valid data of these codecs never ends in zeros, but decoders accept unwritten zeros.
        coded_item_ids = set(map(int.from_bytes, _CODED_ITEM.findall(meta)))
        for item_id, end in iter_item_ends(meta):
            if item_id in coded_item_ids and (end > len(data) or data.endswith(bytes(64), 0, end)):
                raise make_truncation_error()
        super().__init__(self._preprocess(data), format_name)

    def _preprocess(self, data: bytes) -> bytes:
        return data

    def _apply_header(self, header: dict[Any, Any]) -> None:
        """Set the color profile and the memory estimate from the header that libheif parsed."""
        if (nclx := header.get("nclx_profile")) and not self.profile:
            self.profile = parse_cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
        active_fraction = 1.0
        if tiles := header.get("tiling"):
            tile_count = tiles["num_columns"] * tiles["num_rows"]
            tiled_pixels = tile_count * tiles["tile_width"] * tiles["tile_height"]
            self._coded_pixels = max(self._coded_pixels, tiled_pixels)
            active_fraction = min(1.0, pillow_heif.options.DECODE_THREADS / max(1, tile_count))
        has_alpha = "A" in self._image.mode
        sample_bytes = 2 if header.get("bit_depth", 16) > 8 else 1
        plane_bytes = sample_bytes * (
            {420: 1.5, 422: 2}.get(header.get("chroma", 444), 3) + has_alpha
        )
        # The codec holds a few copies of the active tiles. Their planes are merged, converted
        # to RGB, and freed before Pillow copies the result.
        bytes_per_pixel = (
            3 * plane_bytes * active_fraction + sample_bytes * (3 + has_alpha) + plane_bytes - 1
        )
        self.buffer_bytes_per_pixel = bytes_per_pixel * max(
            1, self._coded_pixels / math.prod(self.size)
        )

    def estimate_memory(self, scale: int) -> int:
        return super().estimate_memory(scale) + 32 * MIB

    def _is_truncated(self) -> bool:
        return self._has_early_eof


class HeicReader(_HeifReader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data, "HEIF")
        self._apply_header(self._image.info)


class AvifReader(_HeifReader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data, "AVIF")
        orientation = self.orientation
        header: dict[Any, Any] = {}
        with suppress(Exception):  # Pillow omits the color space. libheif may fail to parse.
            header = pillow_heif.HeifFile(data).info
        self._apply_header(header)
        self._read_exif(header)
        self.orientation = orientation

    def _preprocess(self, data: bytes) -> bytes:
        """Rename the EXIF item, because libavif rejects a photo with invalid EXIF data."""
        end = self._meta_range.stop
        return re.sub(_ITEM_INFO + b"Exif", rb"\1skip", data[:end], flags=re.DOTALL) + data[end:]

    def _decode(self) -> None:
        # The header may understate the coded size, and Pillow's only limit on it is global.
        limit = max(self._coded_pixels, math.prod(self.size))
        frame = self._image._decoder.get_frame(0, limit)[0]  # type: ignore[attr-defined]
        self._image = Image.frombytes(self._image.mode, self.size, frame)
