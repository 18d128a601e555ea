"""Limits are enforced from the header, and the memory estimate bounds the measured peak."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import MIB, PhotoInput, Region
from tests.imaging.photos import encode_to_bytes, make_gradient, make_png


def capture_header_error(data, **limits):
    with pytest.raises(GradingError) as raised:
        PhotoDecoder(PhotoInput(data), **limits)
    return raised.value


def test_too_many_pixels_are_rejected():
    assert (
        "max_photo_pixels"
        in capture_header_error(
            encode_to_bytes(make_gradient(), "PNG")[:100], max_pixels=1000
        ).message
    )


@pytest.mark.parametrize("size", [(1, 100_000_000), (100_000_000, 1)])
def test_oversized_dimension_is_rejected(size):
    error = capture_header_error(make_png(*size, b""))
    assert error.reason == Reason.PHOTO_TOO_MANY_PIXELS
    assert "per dimension" in error.message


def test_webp_over_decoder_memory_limit_is_rejected():
    data = bytearray(encode_to_bytes(Image.new("RGB", (1, 1)), "WEBP", lossless=True))
    data[21:25] = struct.pack("<I", 16382 | 12000 << 14)
    error = capture_header_error(bytes(data))
    assert error.reason == Reason.PHOTO_TOO_MANY_PIXELS
    assert "MiB to decode" in error.message


def make_expensive_files():
    gif, gray = encode_to_bytes(make_gradient(), "GIF"), Image.new("L", (1024, 1024))
    start = gif.index(b",\0\0\0\0")
    bmp = bytearray(encode_to_bytes(Image.new("P", (1, 1)), "BMP"))
    bmp[18:26], bmp[30] = struct.pack("<II", 9000, 9000), 1
    jp2 = encode_to_bytes(gray, "JPEG2000", no_jp2=True)
    cod_offset = jp2.index(b"\xff\x52")
    webp = encode_to_bytes(make_gradient(), "WEBP")[8:] + b"JUNK\0\0\0\0" * 100_000
    return {
        "WebP of excessive chunks": b"RIFF" + struct.pack("<I", len(webp)) + webp,
        "GIF of excessive comments": gif[:start] + b"!\xfe\1?\0" * 200_000 + gif[start:],
        "PGM of excessive spaces": b"P5" + b" " * 500_000 + b"1 1 255 ?",
        "large run-length BMP": bytes(bmp),
        "large JPEG 2000": jp2.replace(struct.pack(">II", 1024, 1024), b"\0\0\x20\0" * 2),
        "JPEG 2000 of tiny tiles": jp2[:24] + struct.pack(">II", 8, 8) + jp2[32:],
        "JPEG 2000 of excessive layers": (
            jp2[: cod_offset + 6]
            + b"\xff\xff"
            + jp2[cod_offset + 8 : cod_offset + 10]
            + b"\0\0"
            + jp2[cod_offset + 12 :]
        ),
    }


@pytest.mark.parametrize("name", make_expensive_files())
def test_expensive_file_is_rejected(name):
    assert "too long to decode" in capture_header_error(make_expensive_files()[name]).message


ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[0x0112] = 6
FAST_ENCODING = {"enc_params": {"preset": "ultrafast"}}
MEMORY_CASES = {
    "JPEG": ("RGB", "JPEG", {}),
    "progressive JPEG": ("CMYK", "JPEG", {"progressive": True}),
    "PNG": ("RGBA", "PNG", {"compress_level": 1}),
    "deep PNG": ("I;16", "PNG", {"compress_level": 1}),
    "TIFF": ("RGB", "TIFF", {"compression": "tiff_lzw", "strip_size": 2**30, "exif": ROTATED_EXIF}),
    "WebP": ("RGBA", "WEBP", {"lossless": True, "method": 0, "quality": 0}),
    "AVIF": ("RGBA", "AVIF", {"speed": 10, "subsampling": "4:4:4"}),
    "HEIC": ("RGBA", "HEIF", {"chroma": 444, **FAST_ENCODING}),
    "tiled HEIC": ("RGB", "HEIF", {"tile_size": 512, **FAST_ENCODING}),
    "JPEG 2000": ("RGBA", "JPEG2000", {}),
    "GIF": ("P", "GIF", {"transparency": 1}),
}


def measure_peak_memory(directory, data, small, region=None, target_size=(64, 64)):
    """Return the peak memory of decoding in a subprocess, and its estimate, in bytes."""
    (directory / "small").write_bytes(small)
    (directory / "large").write_bytes(data)
    script = Path(__file__).with_name("peak_memory.py")
    output = subprocess.check_output(
        [sys.executable, script, directory, json.dumps([region, target_size])]
    )
    return tuple(map(int, output.split()))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "JPEG" else pytest.mark.slow) for name in MEMORY_CASES],
)
def test_peak_memory_is_within_estimate(tmp_path, name):
    mode, format_name, options = MEMORY_CASES[name]
    small, large = (
        encode_to_bytes(Image.new(mode, size, 9), format_name, **options)
        for size in [(64, 64), (3000, 2000)]
    )
    peak_bytes, estimated_bytes = measure_peak_memory(tmp_path, large, small)
    assert peak_bytes <= estimated_bytes <= 3 * peak_bytes + 64 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
@pytest.mark.slow
@pytest.mark.parametrize("size", [(8, 500_000), (500_000, 8), (3000, 2000)])
def test_memory_estimate_covers_region_and_resizing(tmp_path, size):
    small, large = (encode_to_bytes(Image.new("RGB", size), "PNG") for size in [(64, 64), size])
    region = Region(1, 1, size[0] - 1, size[1] - 1)
    peak_bytes, estimated_bytes = measure_peak_memory(tmp_path, large, small, region, (2000, 1500))
    assert peak_bytes <= estimated_bytes
