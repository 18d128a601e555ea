"""JPEG 2000, whose decoding cost depends on its tiles, code blocks and layers as well as pixels."""

import math
import struct
from collections.abc import Iterator

from confabn.imaging.errors import (
    make_complexity_error,
    make_corruption_error,
    make_truncation_error,
)
from confabn.imaging.formats.isobmff import parse_top_level_boxes
from confabn.imaging.formats.pillow_file import MAX_CHUNKS, PillowReader

CODESTREAM = b"\xff\x4f\xff\x51"
MAX_PIXELS = 25_000_000
_MAX_TILES = 4096
_MAX_BLOCKS = 500_000
_MAX_BLOCK_LAYERS = 20_000_000
_COD, _COC, _SOT, _SOD, _EOC = 0xFF52, 0xFF53, 0xFF90, 0xFF93, 0xFFD9


class Jpeg2000Reader(PillowReader):
    def __init__(self, data: bytes) -> None:
        stream_range = (
            range(len(data))
            if data.startswith(CODESTREAM)
            else parse_top_level_boxes(data).get(b"jp2c")
        )
        if stream_range is None or stream_range.stop > len(data):
            raise make_truncation_error()
        super().__init__(data, "JPEG2000")
        try:
            self._estimate_work(memoryview(data)[stream_range.start : stream_range.stop])
        except (struct.error, IndexError, ZeroDivisionError) as error:
            raise make_corruption_error("its codestream header is invalid") from error

    def estimate_memory(self, scale: int) -> int:
        return super().estimate_memory(scale) + self._overhead_bytes

    def _estimate_work(self, stream: memoryview) -> None:
        right, bottom, left, top, tile_width, tile_height = struct.unpack_from(">6I", stream, 8)
        (channel_count,) = struct.unpack_from(">H", stream, 40)
        pixel_count = (right - left) * (bottom - top)
        if (right - left, bottom - top) != self.size or channel_count > 4:
            raise make_corruption_error(
                f"its codestream has {right - left}×{bottom - top} pixels and {channel_count} "
                f"channels, but its header has {self.size[0]}×{self.size[1]} pixels"
            )
        if pixel_count > MAX_PIXELS:
            raise make_complexity_error(
                f"it has {pixel_count:,} pixels, and the limit for JPEG 2000 is {MAX_PIXELS:,}"
            )
        tile_count = math.ceil(right / tile_width) * math.ceil(bottom / tile_height)
        layer_count = level_count = 1
        min_width = min_height = 64
        for marker, body in _iter_segments(stream):
            if marker in (_COD, _COC):
                flags, style = (body[0], body[5:]) if marker == _COD else (body[1], body[2:])
                layer_count = max(layer_count, int.from_bytes(body[2:4]) if marker == _COD else 1)
                level_count = max(level_count, style[0] + 1)
                # A code block is clipped to its precinct.
                precincts = style[5:] if flags & 1 else []
                min_width = min(
                    min_width, 4 << style[1], *(2 ** (packed & 15) / 2 for packed in precincts)
                )
                min_height = min(
                    min_height, 4 << style[2], *(2 ** (packed >> 4) / 2 for packed in precincts)
                )
        block_count = channel_count * int(
            pixel_count / (min_width * min_height) + 3 * tile_count * level_count
        )
        if (
            tile_count > _MAX_TILES
            or block_count > _MAX_BLOCKS
            or block_count * layer_count > _MAX_BLOCK_LAYERS
        ):
            raise make_complexity_error(
                f"it has {tile_count:,} tiles, {block_count:,} blocks and {layer_count:,} layers"
            )
        self.buffer_bytes_per_pixel = 2 + 7 * channel_count
        self._overhead_bytes = (
            1024 * block_count + 16_384 * tile_count + 32 * block_count * layer_count
        )


def _iter_segments(stream: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the marker and body of each segment in the main header and the tile headers."""
    offset, tile_end = 2, 0
    for _ in range(MAX_CHUNKS):
        marker = int.from_bytes(stream[offset : offset + 2])
        if marker == _EOC or offset == len(stream):
            return
        if offset + 2 > len(stream):
            raise make_truncation_error()
        if marker == _SOD:
            offset = max(offset + 2, tile_end)
            continue
        end = offset + 2 + int.from_bytes(stream[offset + 2 : offset + 4])
        if marker == _SOT:  # A length of 0 extends to the end of the stream.
            tile_end = offset + (
                int.from_bytes(stream[offset + 6 : offset + 10]) or len(stream) - offset
            )
        yield marker, stream[offset + 4 : end]
        offset = end
    raise make_complexity_error(f"it has over {MAX_CHUNKS:,} segments")
