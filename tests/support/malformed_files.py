"""Corrupt files and decompression bombs, each with its expected result."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from tests.support.color_model import make_numbered_photo

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def make_malformed_files() -> list[tuple[bytes, int | str]]:
    """Each file with the reason for its rejection, or the photo number that it is graded as."""
    baseline, progressive = _make_noise_jpeg(), _make_noise_jpeg(progressive=True)
    last_scan_offset = progressive.rindex(_START_OF_SCAN)
    return [
        (b"", "PHOTO_EMPTY"),
        (b"not a photo" * 999, "PHOTO_UNREADABLE"),
        (baseline[: len(baseline) // 2], "PHOTO_TRUNCATED"),
        (baseline[: len(baseline) // 2] + _END_OF_IMAGE, "PHOTO_TRUNCATED"),
        (progressive[:last_scan_offset] + _END_OF_IMAGE, "PHOTO_TRUNCATED"),
        (
            progressive[:-2] + progressive[last_scan_offset:][:12] * 6000 + _END_OF_IMAGE,
            "PHOTO_UNREADABLE",
        ),
        (_make_png_with_declared_size(1, 100_000_000), "PHOTO_TOO_MANY_PIXELS"),
        (_make_webp_with_declared_size(16_000, 13_000), "PHOTO_TOO_MANY_PIXELS"),
        (make_numbered_photo(5, "JPEG")[:-2], 5),
    ]


def _make_noise_jpeg(**options: object) -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    Image.fromarray(noise).save(buffer := io.BytesIO(), "JPEG", **options)
    return buffer.getvalue()


def _make_png_with_declared_size(width: int, height: int) -> bytes:
    png = make_numbered_photo(0, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def _make_webp_with_declared_size(width: int, height: int) -> bytes:
    Image.new("RGB", (1, 1)).save(buffer := io.BytesIO(), "WEBP", lossless=True)
    webp = buffer.getvalue()
    return webp[:21] + struct.pack("<I", width - 1 | height - 1 << 14) + webp[25:]
