"""Builds and decodes valid and malformed photos for the imaging tests."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from confabn.errors import GradingError
from confabn.imaging.decoding import decode_photo
from confabn.photo import PhotoInput

FORMATS = [
    "JPEG",
    "PNG",
    "TIFF",
    "WEBP",
    "AVIF",
    "BMP",
    "HEIF",
    "JPEG2000",
    "GIF",
    "PPM",
    "TGA",
    "PCX",
]


def make_gradient(width=160, height=96):
    """Return a smooth image with a different color in each corner."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray((np.dstack([x, y, 1 - x * y]) * 255).astype(np.uint8))


def make_noise(width=160, height=96):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def encode_to_bytes(image, format_name, **options):
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def decode_view(content, region=None, size=32):
    return decode_photo(PhotoInput(content, region), size)


def compute_mean_error(content, expected, region=None):
    expected_pixels = np.asarray(
        expected.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR), int
    )
    return np.abs(decode_view(content, region) - expected_pixels).mean()


def capture_error(content):
    with pytest.raises(GradingError) as raised:
        decode_view(content)
    return raised.value


def make_png_chunk(chunk_type, body):
    return (
        struct.pack(">I4s", len(body), chunk_type)
        + body
        + zlib.crc32(chunk_type + body).to_bytes(4)
    )


def make_png(width, height, rows, *chunks, interlaced=False):
    """Return a grayscale PNG with `rows` as its filtered scanlines."""
    header = make_png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlaced))
    body = make_png_chunk(b"IDAT", zlib.compress(rows)) + make_png_chunk(b"IEND", b"")
    return b"".join([b"\x89PNG\r\n\x1a\n", header, *chunks, body])


def make_tiff(body, width, height, bits=8, **tags):
    """Return a grayscale TIFF of one strip. `tags` overrides its tags by name."""
    tags = {
        "ImageWidth": width,
        "ImageLength": height,
        "BitsPerSample": bits,
        "PhotometricInterpretation": 1,
        "StripOffsets": 8,
        "StripByteCounts": len(body),
    } | tags
    entries = sorted(
        (Base[name], np.ravel(value)) for name, value in tags.items() if value is not None
    )
    directory = struct.pack("<H", len(entries))
    for tag, values in entries:
        value_or_offset = values[0] if len(values) == 1 else 8 + len(body)
        directory += struct.pack("<HHII", tag, 4, len(values), value_or_offset)
        body += values.astype("<u4").tobytes() if len(values) > 1 else b""
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory + bytes(4)
