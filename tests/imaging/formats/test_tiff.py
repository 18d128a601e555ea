import zlib

import numpy as np
import pytest
from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput
from tests.imaging.photos import (
    capture_error,
    compute_mean_error,
    encode_to_bytes,
    make_gradient,
    make_tiff,
)

GRAY = make_gradient().convert("L")
VALUES = np.asarray(GRAY)
SIZE = GRAY.size


def pack_12_bit_samples():
    bits = np.unpackbits(VALUES[..., None], axis=2)
    return np.packbits(np.dstack([bits, bits[..., :4]])).tobytes()


@pytest.mark.parametrize(
    "data",
    [
        make_tiff(pack_12_bit_samples(), *SIZE, bits=12),
        make_tiff(
            (~(VALUES.astype("<u2") * 257)).tobytes(), *SIZE, 16, PhotometricInterpretation=0
        ),
        encode_to_bytes(Image.fromarray(VALUES.astype(np.float32) / 255), "TIFF"),
        encode_to_bytes(GRAY, "TIFF", big_tiff=True),
        encode_to_bytes(GRAY, "TIFF", compression="jpeg"),
        make_tiff(VALUES.tobytes(), *SIZE, NewSubfileType=1),
        make_tiff(VALUES.tobytes(), *SIZE, ExifOffset=20, GPSInfo=2**31),
    ],
    ids=["12 bits", "white is zero", "float", "BigTIFF", "JPEG", "single overview", "junk EXIF"],
)
def test_tiff_variants_decode(data):
    assert compute_mean_error(data, GRAY) < 1.1


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"DNGVersion": 1}, "raw file (DNG)"),
        ({"PhotometricInterpretation": 32803}, "raw file"),
        ({"NewSubfileType": 1, "SubIFDs": 8}, "only a preview"),
        ({"SamplesPerPixel": 5}, "5 bands"),
        ({"SamplesPerPixel": 5, "PlanarConfiguration": 2, "ExtraSamples": [0] * 4}, "5 bands"),
        (
            {"SamplesPerPixel": 3, "PhotometricInterpretation": 2, "SampleFormat": 3, "bits": 32},
            "floating-point 32-bit",
        ),
        ({"SampleFormat": 2, "bits": 16}, "signed 16-bit"),
        ({"bits": 32}, "32-bit"),
        ({"Compression": 34887}, "compression"),
    ],
)
def test_unsupported_tiff_is_named_in_error(tags, name):
    error = capture_error(make_tiff(bytes(160 * 96 * 12), *SIZE, **tags))
    assert error.reason == Reason.PHOTO_UNREADABLE
    assert name in error.message


@pytest.mark.parametrize("values", [VALUES / 10 + 15, VALUES - 9999.0, VALUES * np.nan])
def test_float_measurements_are_rejected(values):
    data = encode_to_bytes(Image.fromarray(values.astype(np.float32)), "TIFF")
    assert "temperatures" in capture_error(data).message


def test_missing_strips_are_truncation():
    data = make_tiff(VALUES.tobytes(), *SIZE, RowsPerStrip=32, StripOffsets=[8, 8 + 160 * 32])
    assert capture_error(data).reason == Reason.PHOTO_TRUNCATED


@pytest.mark.parametrize(
    "tags",
    [
        {"RowsPerStrip": 48, "StripOffsets": [8] * 5000},
        {"RowsPerStrip": 1, "StripOffsets": [8] * 96, "StripByteCounts": [10**6] * 96},
        {"ImageLength": 300_000, "RowsPerStrip": 1, "StripOffsets": [8] * 300_000},
        {"TileWidth": 32768, "TileLength": 32768, "StripOffsets": None, "TileOffsets": 8},
    ],
    ids=["repeated strips", "long strips", "too many strips", "oversized tile"],
)
def test_expensive_tiff_is_rejected_before_decoding(tags):
    with pytest.raises(GradingError, match="too long to decode"):
        PhotoDecoder(PhotoInput(make_tiff(zlib.compress(VALUES), *SIZE, Compression=8, **tags)))
