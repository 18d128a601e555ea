"""JPEG. Decoders fill in missing data silently, so this reader verifies that none is missing."""

import io
import random
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from confabn.imaging.errors import make_corruption_error, make_truncation_error
from confabn.imaging.formats.base import (
    FormatReader,
    crop_scaled,
    estimate_image_bytes,
    wrap_buffer,
)
from confabn.imaging.formats.jpeg_segments import APP1, APP2, LOSSLESS, SOS, JpegSegments, Segment
from confabn.imaging.orientation import Box, Size
from confabn.photo import MIB

_EXIF, _XMP, _ICC = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_MODES = {1: ("L", "GRAY"), 3: ("RGB", "RGBX"), 4: ("CMYK", "CMYK")}
_EOI_MARKER = b"\xff\xd9"
_ZERO_SECTOR = bytes(512)
_INVALID_MARKER = re.compile(rb"\xff[\x01-\xbf]")  # Entropy-coded data never contains these.
# Decodable noise, repeated after each of the eight restart markers.
_NOISE = bytes(random.Random(0).choices(range(255), k=256))
_SENTINEL_DATA = _NOISE + b"".join(bytes([0xFF, 0xD0 + index]) + _NOISE for index in range(8))

_ScanDataGetter = Callable[[Segment], bytes | memoryview]
"""Returns the entropy-coded data to write after a scan's header."""


class JpegReader(FormatReader):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._segments = segments = JpegSegments(data)
        self.size = segments.size
        self.scales = (1,) if segments.frame_type == LOSSLESS else (1, 2, 4, 8)
        self._modes = _MODES
        if segments.metadata:
            self._read_metadata()

    def _read_metadata(self) -> None:
        info: dict[str, Any] = {}
        if exif := self._get_metadata(APP1, _EXIF):
            info["exif"] = b"".join(exif)
        if xmp := self._get_metadata(APP1, _XMP):
            info["xmp"] = xmp[-1]
        self._read_exif(info)
        # Each part of an ICC profile starts with its index and the part count.
        parts = sorted(self._get_metadata(APP2, _ICC))
        if parts and int.from_bytes(parts[0][1:2]) == len(parts):
            self.profile = b"".join(part[2:] for part in parts)

    def estimate_memory(self, scale: int) -> int:
        width, height = self.size
        overhead = 2 * MIB + 512 * width + 5 * len(self._data)  # Row buffers and rebuilt files.
        if self._segments.is_single_scan:
            return overhead + estimate_image_bytes(self._get_scaled_size(scale))
        samples = [(packed >> 4) * (packed & 15) for packed in self._segments.factors]
        coefficients = 2 * (width + 32) * (height + 32) * sum(samples) // max(samples)
        return overhead + max(coefficients, width * height) + estimate_image_bytes(self.size)

    def load(self, box: Box, scale: int) -> Image.Image:
        segments, image = self._segments, None
        if 8 * len(self._data) < self.size[0] * self.size[1] // 64:
            raise make_truncation_error()  # Each 8×8 block takes at least one bit.
        if segments.frame_type != LOSSLESS:  # simplejpeg may overrun its buffer on these.
            if segments.is_single_scan:
                image = self._decode_strictly(self._prepare_single_scan(), scale)
            image = image or self._decode_strictly(self._rebuild(segments.get_scan_data), scale)
        return crop_scaled(image or self._decode_if_complete(scale), box, self.size, scale)

    def load_luminance(self, box: Box, scale: int) -> Image.Image:
        self._modes = _MODES | {3: _MODES[1]}  # libjpeg then skips the chroma.
        return super().load_luminance(box, scale)

    def _get_metadata(self, marker: int, prefix: bytes) -> list[bytes]:
        return [
            segment.body[len(prefix) :]
            for segment in self._segments.metadata
            if segment.marker == marker and segment.body.startswith(prefix)
        ]

    def _get_scaled_size(self, scale: int) -> Size:
        return -(-self.size[0] // scale), -(-self.size[1] // scale)

    def _prepare_single_scan(self) -> bytes:
        """Return a file that libjpeg usually accepts, with no search for the scan's end."""
        if self._segments.has_valid_scan_parameters and self._data.endswith(_EOI_MARKER):
            return self._data
        return self._rebuild(lambda scan: memoryview(self._data)[scan.end :])

    def _rebuild(self, get_scan_data: _ScanDataGetter) -> bytes:
        """Return a JPEG with only the required segments and an end marker."""
        parts: list[bytes | memoryview] = [b"\xff\xd8"]
        for segment in self._segments.required:
            length = (len(segment.body) + 2).to_bytes(2)
            parts += bytes([0xFF, segment.marker]), length, segment.body
            if segment.marker == SOS:
                parts.append(get_scan_data(segment))
        return b"".join([*parts, _EOI_MARKER])

    def _decode_strictly(self, data: bytes, scale: int) -> Image.Image | None:
        """Return the image, or None if libjpeg reports any warning or error."""
        mode, colorspace = self._modes[len(self._segments.factors)]
        width, height = self._get_scaled_size(scale)
        size_options = {"min_width": width, "min_height": height} if scale > 1 else {}
        try:
            pixels = simplejpeg.decode_jpeg(data, colorspace, strict=True, **size_options)
        except (ValueError, KeyError):
            return None
        if pixels.shape[:2] != (height, width):
            return None
        if mode == "CMYK":
            np.invert(pixels, out=pixels)  # Adobe's convention, which all follow, is inverted.
        return wrap_buffer(pixels, mode, (width, height))

    def _decode_if_complete(self, scale: int) -> Image.Image:
        """Decode a JPEG that libjpeg warns about, unless scan data is missing.

        libjpeg reports only its first warning, so a harmless one can hide a truncation. Sentinel
        data is appended to each scan: if that changes the image, the decoder read past the scan.
        """
        # The later scans of a progressive JPEG affect only the full-scale image.
        trial_scale = scale if self._segments.is_single_scan else 1
        sentinel_histogram = self._decode_leniently(trial_scale, _SENTINEL_DATA).histogram()
        image = self._decode_leniently(trial_scale)
        if image.histogram() != sentinel_histogram:
            raise make_truncation_error()
        return image if trial_scale == scale else image.reduce(scale)

    def _decode_leniently(self, scale: int, sentinel: bytes = b"") -> Image.Image:
        data = self._rebuild(
            lambda scan: _strip_padding(self._segments.get_scan_data(scan)) + sentinel
        )
        try:
            image = Image.open(io.BytesIO(data), formats=["JPEG"])
            image.draft(None, (self.size[0] // scale, self.size[1] // scale))
            image.load()
        except Exception as error:
            raise make_corruption_error("libjpeg can't decode it") from error
        return image


def _strip_padding(scan_data: memoryview) -> bytes:
    """Return a scan's data up to its first gap, without trailing padding.

    What follows a gap is a trailer, or displaced data whose loss the sentinel then reveals.
    """
    invalid_marker = _INVALID_MARKER.search(scan_data)
    scan = bytes(scan_data[: invalid_marker.start() if invalid_marker else None])
    if (zero_offset := scan.find(_ZERO_SECTOR)) >= 0:
        scan = scan[: zero_offset + 2]  # Valid data may end in one or two zeros.
    restart_count = 0  # Restart markers are numbered modulo 8.
    for start in range(0, len(scan), MIB // 16):
        values = np.frombuffer(scan[start : start + MIB // 16 + 1], np.uint8)
        offsets = np.flatnonzero((values[:-1] == 0xFF) & (values[1:] & 0xF8 == 0xD0))
        out_of_sequence = offsets[
            values[offsets + 1] & 7 != (restart_count + np.arange(len(offsets))) % 8
        ]
        if out_of_sequence.size:
            return scan[: start + out_of_sequence[0]]
        restart_count += len(offsets)
    return scan.rstrip(b"\xff")
