"""Parses the ISO base media file format (ISO/IEC 14496-12) of HEIC, AVIF and JPEG 2000."""

import io
import struct
from collections.abc import Iterator

from confabn.imaging.errors import make_complexity_error
from confabn.imaging.formats.pillow_file import MAX_CHUNKS

_MAX_ITEMS = 10_000  # The decoders accept far fewer.


def parse_top_level_boxes(data: bytes) -> dict[bytes, range]:
    """Return the payload range of the first box of each type. It may exceed a truncated file."""
    boxes: dict[bytes, range] = {}
    start = 0
    for _ in range(MAX_CHUNKS):
        if start + 8 > len(data):
            return boxes
        length, box_type = struct.unpack_from(">I4s", data, start)
        payload_start = start + 8
        if length == 1:
            length, payload_start = (
                int.from_bytes(data[payload_start : payload_start + 8]),
                payload_start + 8,
            )
        end = start + length if length else len(data)
        if end < payload_start:
            return boxes
        boxes.setdefault(box_type, range(payload_start, end))
        start = end
    raise make_complexity_error(f"it has over {MAX_CHUNKS:,} boxes")


def iter_item_ends(meta: bytes) -> Iterator[tuple[int, int]]:
    """Yield each item's ID and its data's end offset in the file, from a `meta` box's payload."""
    box = io.BytesIO(meta.partition(b"iloc")[2])

    def read_uint(size: int) -> int:
        return int.from_bytes(box.read(size))

    version = read_uint(4) >> 24
    offset_size, length_size, base_size, index_size = (
        int(digit, 16) for digit in f"{read_uint(2):04x}"
    )
    id_size = 4 if version == 2 else 2
    for _ in range(min(read_uint(id_size), _MAX_ITEMS)):
        item_id, is_indirect = read_uint(id_size), version and read_uint(2) & 15
        read_uint(2)
        base, extent_count = read_uint(base_size), read_uint(2)
        if extent_count:  # Only the last extent is read.
            index_size *= version > 0
            box.read((extent_count - 1) * (index_size + offset_size + length_size) + index_size)
            offset, length = read_uint(offset_size), read_uint(length_size)
            if length and not is_indirect:
                yield item_id, base + offset + length
