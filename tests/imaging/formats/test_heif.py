import re
import struct

import numpy as np
import pytest
from PIL import Image

from confabn.errors import Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput
from tests.imaging.photos import (
    capture_error,
    decode_view,
    encode_to_bytes,
    make_gradient,
    make_png_chunk,
)

RUST = Image.new("RGB", (64, 64), (160, 90, 50))


def encode_with_cicp(format_name, primaries, transfer):
    if format_name == "PNG":
        data = encode_to_bytes(RUST, format_name)
        return data[:33] + make_png_chunk(b"cICP", bytes([primaries, transfer, 0, 1])) + data[33:]
    nclx = b"nclx" + struct.pack(">HH", primaries, transfer)
    return re.sub(
        b"nclx....", lambda _: nclx, encode_to_bytes(RUST, format_name, quality=95), flags=re.DOTALL
    )


@pytest.mark.parametrize("format_name", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "expected"),
    [
        (1, 13, (160, 90, 50)),
        (2, 2, (160, 90, 50)),
        (12, 13, (171, 85, 40)),
        (9, 1, (192, 75, 36)),
        (1, 8, (208, 160, 122)),
    ],
    ids=["sRGB", "unspecified", "Display P3", "BT.2020", "linear"],
)
def test_cicp_color_space_is_converted(format_name, primaries, transfer, expected):
    assert np.allclose(
        decode_view(encode_with_cicp(format_name, primaries, transfer)), expected, atol=3
    )


@pytest.mark.parametrize("format_name", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(("transfer", "name"), [(16, "HDR photo (PQ)"), (18, "(HLG)"), (9, "film")])
def test_hdr_is_named_in_error(format_name, transfer, name):
    assert name in capture_error(encode_with_cicp(format_name, 9, transfer)).message


@pytest.mark.parametrize("format_name", ["HEIF", "AVIF"])
def test_understated_size_is_rejected(format_name):
    data = encode_to_bytes(Image.new("L", (1024, 1024)), format_name)
    understated = data.replace(struct.pack(">II", 1024, 1024), struct.pack(">II", 64, 64))
    assert capture_error(understated).reason == Reason.PHOTO_UNREADABLE


def test_avif_retains_exif():
    exif = Image.Exif()
    exif[0x0132] = "2026:05:01 10:00:00"
    assert (
        PhotoDecoder(PhotoInput(encode_to_bytes(make_gradient(), "AVIF", exif=exif))).exif[0x0132]
        == exif[0x0132]
    )
