import zlib

import numpy as np
import pytest
from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, Region
from tests.imaging.photos import (
    capture_error,
    decode_view,
    encode_to_bytes,
    make_noise,
    make_png,
    make_png_chunk,
)

PNG = encode_to_bytes(make_noise(), "PNG")
HEADER_END, IEND_OFFSET = 33, -12
LARGE_ZLIB_STREAM = zlib.compress(bytes(1_500_000))


def insert_chunk(chunk, offset=HEADER_END):
    return PNG[:offset] + chunk + PNG[offset:]


@pytest.mark.parametrize("offset", [HEADER_END, IEND_OFFSET])
@pytest.mark.parametrize(
    "chunk",
    [
        make_png_chunk(b"iCCP", b"large\0\0" + LARGE_ZLIB_STREAM),
        make_png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + LARGE_ZLIB_STREAM),
        make_png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(bytes(20_000_000))),
        make_png_chunk(b"zTXt", b"Comment\0\0" + LARGE_ZLIB_STREAM) * 100,
        make_png_chunk(b"zTXt", b"Raw profile type exif\0\7junk"),
        make_png_chunk(b"tEXt", b"transparency\0yes"),
        make_png_chunk(b"pHYs", b"short"),
        make_png_chunk(b"tIME", bytes(7))[:-1] + b"?",
    ],
    ids=["ICC", "XMP", "huge XMP", "comments", "junk EXIF", "odd key", "short", "wrong checksum"],
)
def test_invalid_metadata_is_ignored(chunk, offset):
    assert np.array_equal(decode_view(insert_chunk(chunk, offset)), decode_view(PNG))


def test_iend_chunk_is_optional():
    assert np.array_equal(decode_view(PNG[:IEND_OFFSET]), decode_view(PNG))


def test_orientation_is_read_from_trailing_exif_and_text_chunks():
    exif = Image.Exif()
    exif[0x0112] = 6
    for chunk in (
        make_png_chunk(b"eXIf", exif.tobytes()[6:]),
        make_png_chunk(
            b"tEXt", b"Raw profile type exif\0\nexif\n32\n" + exif.tobytes().hex().encode()
        ),
        make_png_chunk(b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0<x tiff:Orientation="6"/>'),
    ):
        assert PhotoDecoder(PhotoInput(insert_chunk(chunk, IEND_OFFSET))).region == Region(
            0, 0, 96, 160
        )


@pytest.mark.parametrize(("interlaced", "rows"), [(False, [8] * 8), (True, [1, 1, 2, 2, 2])])
def test_short_zlib_stream_is_truncation_but_black_rows_are_not(interlaced, rows):
    rows = rows + [4] * 6 + [8] * 4 if interlaced else rows
    white = b"".join(b"\0" + b"\xff" * row for row in rows)
    assert decode_view(make_png(8, 8, white, interlaced=interlaced)).min() == 255
    assert decode_view(make_png(8, 8, bytes(len(white)), interlaced=interlaced)).max() == 0
    assert (
        capture_error(make_png(8, 8, white[:-9], interlaced=interlaced)).reason
        == Reason.PHOTO_TRUNCATED
    )


def test_too_many_chunks_are_rejected_before_decoding():
    with pytest.raises(GradingError, match="100,000 chunks"):
        PhotoDecoder(PhotoInput(insert_chunk(make_png_chunk(b"IDAT", b"") * 100_000)))
