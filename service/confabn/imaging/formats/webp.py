"""WebP, whose decoder accepts a zero-filled end."""

import math
import struct

from confabn.imaging.errors import make_complexity_error, make_truncation_error
from confabn.imaging.formats.pillow_file import MAX_CHUNKS, PillowReader


class WebpReader(PillowReader):
    # Two animation canvases, the lossless decoder's buffer, and a copy for Python.
    buffer_bytes_per_pixel = 16

    def __init__(self, data: bytes) -> None:
        end = 8 + int.from_bytes(data[4:8], "little")
        if len(data) < end:
            raise make_truncation_error()
        first_image_end = _find_first_image_end(data, end)
        super().__init__(data, "WEBP")
        # Zeros decode as flat areas. A run of this length can only be unwritten data.
        zeros = bytes(min(len(data), 512 + math.prod(self.size) // 128))
        if data.endswith(zeros, 0, first_image_end):
            raise make_truncation_error()

    def _is_truncated(self) -> bool:
        return False


def _find_first_image_end(data: bytes, end: int) -> int:
    """Return the first image's end offset. Limits the chunk count, which libwebp does not."""
    start, image_end = 12, 0
    for _ in range(MAX_CHUNKS):
        if start + 8 > end:
            return image_end
        chunk_type, length = struct.unpack_from("<4sI", data, start)
        if chunk_type == b"ANMF":  # A frame's chunks are nested in it, after its header.
            length = 16
        elif chunk_type in (b"VP8 ", b"VP8L"):
            image_end = image_end or start + 8 + length
        elif chunk_type == bytes(4):  # The rest of the file is zero-filled.
            raise make_truncation_error()
        start += 8 + length + length % 2
    raise make_complexity_error(f"it has over {MAX_CHUNKS:,} chunks")
