"""PNG. Pillow rejects a file for one invalid chunk, so it receives only the necessary chunks."""

import struct
import zlib
from collections.abc import Iterator

from PIL import PngImagePlugin

from confabn.errors import GradingError
from confabn.imaging.color import parse_cicp
from confabn.imaging.errors import (
    make_complexity_error,
    make_corruption_error,
    make_truncation_error,
)
from confabn.imaging.formats.pillow_file import MAX_CHUNKS, PillowReader
from confabn.photo import MIB

MAX_METADATA_BYTES = 16 * MIB
PngImagePlugin.MAX_TEXT_CHUNK = MAX_METADATA_BYTES  # Also limits the ICC profile.

_REQUIRED_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"iCCP")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTATION_KEYWORDS = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")
_IEND_CHUNK = b"\0\0\0\0IEND\xaeB`\x82"
_CHANNEL_COUNTS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# The first column, first row, column step and row step of each interlacing pass.
_ADAM7_PASSES = (
    *((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)),
    *((0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)),
)


class PngReader(PillowReader):
    def __init__(self, data: bytes) -> None:
        self._pixel_chunks: list[memoryview] = []
        self._has_early_eof = False
        first_chunks: dict[bytes, memoryview] = {}
        for chunk_type, chunk in self._iter_chunks(data):
            if chunk_type == b"IDAT":
                self._pixel_chunks.append(chunk)
            elif len(chunk) <= MAX_METADATA_BYTES and _has_valid_crc(chunk):
                name = (
                    bytes(chunk[8:88]).partition(b"\0")[0]
                    if chunk_type in _TEXT_CHUNKS
                    else chunk_type
                )
                if chunk_type not in _TEXT_CHUNKS or name in _ORIENTATION_KEYWORDS:
                    first_chunks.setdefault(name, chunk)
            elif chunk_type in (b"IHDR", b"PLTE") and not self._has_early_eof:
                raise make_corruption_error(f"its {chunk_type.decode()} chunk is invalid")
        if not self._pixel_chunks or b"IHDR" not in first_chunks:
            raise (
                make_truncation_error()
                if self._has_early_eof
                else make_corruption_error("it has no IHDR or IDAT chunk")
            )

        required = [
            first_chunks[chunk_type]
            for chunk_type in _REQUIRED_CHUNKS
            if chunk_type in first_chunks
        ]
        orientation_chunks = [
            first_chunks[name] for name in (b"eXIf", *_ORIENTATION_KEYWORDS) if name in first_chunks
        ]
        try:
            super().__init__(
                b"".join([data[:8], *required, *orientation_chunks, *self._get_data_chunks()]),
                "PNG",
            )
        except GradingError:
            super().__init__(b"".join([data[:8], *required, *self._get_data_chunks()]), "PNG")
        self._metadata_chunk_count = len(first_chunks.keys() & {b"iCCP", *_ORIENTATION_KEYWORDS})
        self._depth, self._color_type, _, _, self._is_interlaced = first_chunks[b"IHDR"][16:21]
        if len(cicp := first_chunks.get(b"cICP", b"")) == 16:
            self.profile = parse_cicp(cicp[8], cicp[9])

    def estimate_memory(self, scale: int) -> int:
        return super().estimate_memory(scale) + 4 * MAX_METADATA_BYTES * self._metadata_chunk_count

    def _iter_chunks(self, data: bytes) -> Iterator[tuple[bytes, memoryview]]:
        """Yield each chunk's type, and the chunk including its length and CRC."""
        start = 8
        for _ in range(MAX_CHUNKS):
            if start + 8 > len(data):
                self._has_early_eof = True
                return
            length, chunk_type = struct.unpack_from(">I4s", data, start)
            if chunk_type == b"IEND":
                return
            end = start + 12 + length
            self._has_early_eof = end > len(data) or not chunk_type.isalpha()
            if not chunk_type.isalpha():
                return
            yield chunk_type, memoryview(data)[start:end]
            start = end
        raise make_complexity_error(f"it has over {MAX_CHUNKS:,} chunks")

    def _get_data_chunks(self) -> list[bytes | memoryview]:
        last = self._pixel_chunks[-1]
        return [
            *self._pixel_chunks,
            _IEND_CHUNK if len(last) == 12 + int.from_bytes(last[:4]) else b"",
        ]

    def _decode(self) -> None:
        for chunk in self._pixel_chunks:
            if len(chunk) == 12 + int.from_bytes(chunk[:4]) and not _has_valid_crc(chunk):
                raise (
                    make_truncation_error()
                    if self._has_early_eof
                    else make_corruption_error("an IDAT chunk has an invalid CRC")
                )
        super()._decode()
        # If the zlib stream ends early, Pillow silently leaves the last rows zero.
        width, height = self.size
        rows = (self._image.crop((0, y, width, y + 1)) for y in range(max(0, height - 2), height))
        if not all(any(row.tobytes()) for row in rows) and not self._has_all_rows():
            raise make_truncation_error()

    def _has_all_rows(self) -> bool:
        pixel_bits = self._depth * _CHANNEL_COUNTS[self._color_type]
        missing_bytes = 0
        for left, top, x_step, y_step in _ADAM7_PASSES if self._is_interlaced else [(0, 0, 1, 1)]:
            if column_count := len(range(left, self.size[0], x_step)):
                missing_bytes += len(range(top, self.size[1], y_step)) * (
                    1 - (-column_count * pixel_bits // 8)
                )
        stream = zlib.decompressobj()
        for chunk in self._pixel_chunks:
            for start in range(8, len(chunk) - 4, 4096):  # 4 KiB inflates to at most 4 MiB.
                missing_bytes -= len(
                    stream.decompress(chunk[start : min(start + 4096, len(chunk) - 4)])
                )
                if missing_bytes <= 0 or stream.eof:
                    return missing_bytes <= 0
        return False

    def _is_truncated(self) -> bool:
        return self._has_early_eof or super()._is_truncated()


def _has_valid_crc(chunk: memoryview) -> bool:
    return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
