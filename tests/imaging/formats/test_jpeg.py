import io
import re

import numpy as np
import pytest
from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput
from tests.imaging.photos import (
    capture_error,
    decode_view,
    encode_to_bytes,
    make_gradient,
    make_noise,
)

EOI_MARKER = b"\xff\xd9"
IMAGE = Image.blend(make_gradient(328, 248), make_noise(328, 248), 0.3)
JPEGS = {
    "baseline": encode_to_bytes(IMAGE, "JPEG"),
    "optimized": encode_to_bytes(IMAGE, "JPEG", optimize=True, subsampling=0),
    "grayscale": encode_to_bytes(IMAGE.convert("L"), "JPEG"),
    "CMYK": encode_to_bytes(IMAGE.convert("CMYK"), "JPEG"),
    "RGB": encode_to_bytes(IMAGE, "JPEG", keep_rgb=True),
    "restarts": encode_to_bytes(IMAGE, "JPEG", restart_marker_rows=1),
    "progressive": encode_to_bytes(IMAGE, "JPEG", progressive=True),
    "progressive CMYK": encode_to_bytes(IMAGE.convert("CMYK"), "JPEG", progressive=True),
    "progressive restarts": encode_to_bytes(IMAGE, "JPEG", progressive=True, restart_marker_rows=1),
}
parametrize_jpegs = pytest.mark.parametrize("data", JPEGS.values(), ids=JPEGS)


def find_offsets(pattern, data):
    return [match.start() for match in re.finditer(pattern, data)]


def zero_scan_parameters(data):
    """Zero the last three bytes of a sequential scan header, as some phones do."""
    start = data.index(b"\xff\xda")
    end = start + 2 + data[start + 3]
    return data if b"\xff\xc2" in data[:start] else data[: end - 3] + bytes(3) + data[end:]


def insert_junk_after_scan_or_restart(data):
    start = data.index(b"\xff\xda")
    offset = start + [*find_offsets(rb"\xff[\xc4\xd0]", data[start:]), 0][0]
    return data[:offset] + b"junk" * 8 + data[offset:]


QUIRKS = {
    "none": lambda data: data,
    "zeroed scan parameters": zero_scan_parameters,
    "junk in the header": lambda data: data.replace(b"\xff\xdb", b"junk\xff\xdb", 1),
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x07"),
    "junk among the scans": insert_junk_after_scan_or_restart,
}
ENDINGS = {
    "closed": EOI_MARKER,
    "open": b"",
    "zeros": bytes(30_000),
    "zeros, closed": bytes(30_000) + EOI_MARKER,
    "erased flash": b"\xff" * 30_000,
    "trailer": np.random.default_rng(1).bytes(4000) + b"SEFT",
    "second image": EOI_MARKER + JPEGS["grayscale"],
}


@parametrize_jpegs
@pytest.mark.parametrize("scale", [1, 2, 4, 8])
def test_pixels_match_pillow_at_each_scale(data, scale):
    expected = Image.open(io.BytesIO(data))
    expected.draft(None, (328 // scale, 248 // scale))
    image = PhotoDecoder(PhotoInput(data)).load(1, expected.size).resize_to_fit(1000)
    assert np.array_equal(image, expected.convert("RGB"))


@parametrize_jpegs
@pytest.mark.parametrize("quirk", QUIRKS.values(), ids=QUIRKS)
def test_complete_jpeg_decodes_with_any_ending(data, quirk):
    expected = decode_view(data, size=128)
    for name, ending in ENDINGS.items():
        assert np.array_equal(decode_view(quirk(data)[:-2] + ending, size=128), expected), name


@parametrize_jpegs
@pytest.mark.parametrize("quirk", QUIRKS.values(), ids=QUIRKS)
def test_truncation_is_detected_with_any_ending(data, quirk):
    data = quirk(data)
    for name, ending in ENDINGS.items():
        for fraction in (0.01, 0.5) if name == "trailer" else (0.01, 0.5, 0.9, 0.99):
            error = capture_error(data[: max(700, int(len(data) * fraction))] + ending)
            assert error.reason == Reason.PHOTO_TRUNCATED, (name, fraction)


@parametrize_jpegs
def test_truncation_at_scan_or_restart_is_detected(data):
    data = QUIRKS["junk in the header"](data)
    for offset in find_offsets(rb"\xff[\xda\xc4\xd3]", data):
        assert capture_error(data[:offset] + EOI_MARKER).reason == Reason.PHOTO_TRUNCATED


@parametrize_jpegs
def test_zero_filled_range_is_truncation(data):
    middle = len(data) * 4 // 5
    assert capture_error(data[:middle] + bytes(1024) + data[middle + 1024 :]).reason == (
        Reason.PHOTO_TRUNCATED
    )


def test_missing_restart_interval_is_truncation():
    data = JPEGS["restarts"]
    start, end = data.index(b"\xff\xd2"), data.index(b"\xff\xd3")
    assert capture_error(data[:start] + data[end:]).reason == Reason.PHOTO_TRUNCATED


def test_gray_final_rows_are_not_truncation():
    image = IMAGE.copy()
    image.paste((128, 128, 128), (0, 100, 328, 248))
    data = encode_to_bytes(image, "JPEG", optimize=True)
    assert np.array_equal(decode_view(zero_scan_parameters(data)[:-2]), decode_view(data))


@pytest.mark.parametrize("scan_index", [0, 4, -1])
def test_repeated_scans_are_rejected_before_decoding(scan_index):
    data = JPEGS["progressive"]
    start = find_offsets(rb"\xff\xda", data)[scan_index]
    header = data[start : start + 2 + data[start + 3]]
    with pytest.raises(GradingError, match="repeats its scans"):
        PhotoDecoder(PhotoInput(data[:start] + header * 6000 + data[start:]))


def test_too_many_scans_or_segments_are_rejected_before_decoding():
    data = JPEGS["progressive"]
    start = data.index(b"\xff\xda")
    scans = (
        b"\xff\xda\0\x08\x01" + bytes([channel, 0, offset, offset, 0])
        for channel in (1, 2, 3)
        for offset in range(1, 64)
    )
    for segments, cause in [(b"".join(scans), "100 scans"), (b"\xff\xfe\0\2" * 20_000, "segments")]:
        with pytest.raises(GradingError, match=cause):
            PhotoDecoder(PhotoInput(data[:start] + segments + data[start:]))


@pytest.mark.parametrize(
    ("frame", "name"), [(b"\xff\xc9\0\x11\x08", "arithmetic"), (b"\xff\xc1\0\x11\x0c", "12 bits")]
)
def test_unsupported_frame_type_is_named_in_error(frame, name):
    assert name in capture_error(JPEGS["baseline"].replace(b"\xff\xc0\0\x11\x08", frame)).message


def test_lossless_jpeg_is_decoded_at_full_size():
    frame = b"\xff\xc3\0\x0b\x08\x02\0\x02\0\x01\x01\x11\0"  # It is 512×512 and grayscale.
    table = b"\xff\xc4\0\x15\0\x01\x01" + bytes(14) + b"\x01\0"  # "10" means no change.
    scan = b"\xff\xda\0\x08\x01\x01\0\x01\0\0" + b"\xaa" * (512 * 512 // 4)
    data = b"\xff\xd8" + frame + table + scan
    assert np.all(decode_view(data + EOI_MARKER) == 128)
    assert capture_error(data[:-5000] + EOI_MARKER).reason == Reason.PHOTO_TRUNCATED
