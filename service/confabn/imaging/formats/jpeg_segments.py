"""Parses a JPEG's segments (ITU-T T.81, annex B) without decoding its scans."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from confabn.imaging.errors import (
    make_complexity_error,
    make_corruption_error,
    make_truncation_error,
    make_unsupported_error,
)

MAX_SCANS = 100  # Encoders write about ten.
MAX_SEGMENTS = 10_000
MAX_METADATA_END = 32 << 20  # EXIF data comes first, and an ICC profile is at most 16 MiB.

DHT, EOI, SOS, DQT, DRI = 0xC4, 0xD9, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP14 = 0xE0, 0xE1, 0xE2, 0xEE
BASELINE, PROGRESSIVE, LOSSLESS = 0xC0, 0xC2, 0xC3
_UNSUPPORTED_FRAMES = dict.fromkeys(
    (0xC5, 0xC6, 0xC7, 0xDE), "a hierarchical JPEG"
) | dict.fromkeys((0xC9, 0xCA, 0xCB, 0xCD, 0xCE, 0xCF), "an arithmetic-coded JPEG")
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # Restart markers belong to their scan.
_SEQUENTIAL_PARAMETERS = b"\x00\x3f\x00"  # Coefficients 0 to 63, with all their bits.
_ALL_BITS_MISSING = 16  # More bits than a coefficient has.


class Segment(NamedTuple):
    marker: int
    body: bytes
    end: int
    """The end offset in the file. A scan's entropy-coded data starts there."""


class JpegSegments:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.metadata: list[Segment] = []
        self.required: list[Segment] = []
        """The segments that decoding requires, with irregular fields normalized."""
        self.frame_type = 0
        self.size = (0, 0)
        self.factors = b""
        """For each component, its horizontal and vertical sampling factors in one byte."""
        self.scan_count = 0
        self.has_valid_scan_parameters = True
        self._bits_missing: dict[int, list[int]] = {}
        self._is_complete = self._is_interleaved = False

        for segment in self._iter_segments():
            marker, body, _ = segment
            if marker == SOS:
                self._add_scan(segment)
                if self._is_complete and self.is_single_scan:
                    return  # Decoders read no further scan, so its end offset is not needed.
            elif marker in (DHT, DQT, DRI):
                if not self._is_complete:
                    self.required.append(segment)
            elif self._is_complete:
                return  # The rest is a trailer, even if it resembles segments.
            elif BASELINE <= marker <= LOSSLESS:
                self._add_frame(segment)
            elif marker in _UNSUPPORTED_FRAMES:
                raise make_unsupported_error(
                    _UNSUPPORTED_FRAMES[marker], "Save it as a baseline JPEG."
                )
            elif marker in (APP1, APP2):
                if segment.end <= MAX_METADATA_END:
                    self.metadata.append(segment)
            elif marker in (APP0, APP14) and body.startswith((b"JFIF\0", b"Adobe")):
                self.required.append(Segment(marker, body[:14], segment.end))  # YCbCr or RGB.
        if not self._is_complete:
            raise make_truncation_error()

    @property
    def is_single_scan(self) -> bool:
        """Whether it can be decoded row by row, without buffering all coefficients."""
        return self.scan_count == 1 and self._is_interleaved and self.frame_type != PROGRESSIVE

    def get_scan_data(self, scan: Segment) -> memoryview:
        next_marker = _MARKER.search(self._data, scan.end)
        return memoryview(self._data)[scan.end : next_marker.start() if next_marker else None]

    def _iter_segments(self) -> Iterator[Segment]:
        """Yield the segments before the end marker. Like decoders, skip bytes between them."""
        data, end, count = self._data, 2, 0
        while match := _MARKER.search(data, end):
            start = match.end()
            marker = data[start - 1]
            end = start + max(2, int.from_bytes(data[start : start + 2]))
            if marker == EOI or end > len(data):
                return
            count += 1 + (end - start) // 65 if marker == DQT else 1  # May hold many tables.
            if count > MAX_SEGMENTS:
                raise make_complexity_error(f"it has over {MAX_SEGMENTS:,} segments")
            yield Segment(marker, data[start + 2 : end], end)

    def _add_frame(self, frame: Segment) -> None:
        if self.frame_type or len(frame.body) < 9:
            raise make_corruption_error("its frame header is repeated or too short")
        bits, height, width, count = struct.unpack_from(">BHHB", frame.body)
        factors = frame.body[7::3]
        if not (width and height and len(frame.body) == 6 + 3 * count) or not all(
            0 < packed >> 4 <= 4 and 0 < packed & 15 <= 4 for packed in factors
        ):
            raise make_corruption_error(f"its frame header ({width}×{height}) is invalid")
        if bits != 8 or count not in (1, 3, 4):
            raise make_unsupported_error(
                f"a JPEG with {count} channels of {bits} bits", "Save it as a baseline JPEG."
            )
        self.frame_type, self.size, self.factors = frame.marker, (width, height), factors
        # A sequential scan supplies all of a component's coefficients, so they are tracked as one.
        coefficient_count = 64 if frame.marker == PROGRESSIVE else 1
        self._bits_missing = {
            component_id: [_ALL_BITS_MISSING] * coefficient_count
            for component_id in frame.body[6::3]
        }
        self.required.append(frame)

    def _add_scan(self, scan: Segment) -> None:
        """Record which bits of which coefficients the scan supplies."""
        body = scan.body
        if not self.frame_type or len(body) < 6 or len(body) != 4 + 2 * body[0]:
            if self._is_complete:
                return  # A trailer may contain any bytes.
            raise make_corruption_error("a scan header is misplaced or has an invalid length")
        first, last, bits = body[-3], body[-2], body[-1] & 15
        if self.frame_type != PROGRESSIVE:
            first = last = bits = 0
            if self.frame_type != LOSSLESS and not body.endswith(_SEQUENTIAL_PARAMETERS):
                self.has_valid_scan_parameters = False  # As written by some phones.
                scan = Segment(SOS, body[:-3] + _SEQUENTIAL_PARAMETERS, scan.end)
        component_ids = set(body[1:-3:2])
        if not (component_ids <= self._bits_missing.keys() and first <= last <= 63):
            raise make_corruption_error("a scan has invalid components or coefficient indices")
        for component_id in component_ids:
            missing = self._bits_missing[component_id]
            # Each scan costs a pass over the whole image, regardless of its length.
            if min(missing[first : last + 1]) <= bits:
                raise make_complexity_error("it repeats its scans")
            missing[first : last + 1] = [bits] * (last + 1 - first)
        self.scan_count += 1
        self._is_interleaved = body[0] == len(self.factors)
        if self.scan_count > MAX_SCANS:
            raise make_complexity_error(f"it has over {MAX_SCANS} scans")
        self.required.append(scan)
        self._is_complete = not any(map(any, self._bits_missing.values()))
