"""Buffers, PIL images and JPEG frames, and how a notebook shows their assessments."""

import array
import io
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import ExifTags, Image

from confabn.client import GradingError, Photo, Reason, ReviewReason
from confabn.client.inputs import read_input
from confabn.photo import MAX_PHOTO_BYTES
from tests.support.color_model import get_photo_number, make_numbered_photo

FILE = make_numbered_photo(6)
FRAME = np.full((40, 60, 3), (160, 24, 8), np.uint8)


@pytest.mark.parametrize(
    "source",
    [
        array.array("B", FILE),
        bytearray(FILE),
        memoryview(FILE),
        np.frombuffer(FILE, np.uint8),
        memoryview(FRAME),
    ],
)
def test_any_buffer_is_graded(client, source):
    assert get_photo_number(client.grade(source)) == 6


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize(
    ("mode", "image_format"),
    [*[(mode, "PNG") for mode in ("RGB", "RGBA", "P", "L", "LA", "1", "I;16")], ("CMYK", "TIFF")],
)
def test_pil_image_is_graded_like_its_file(client, mode, image_format, jpeg):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.fromarray(FRAME).convert(mode, palette=Image.Palette.ADAPTIVE)
    if mode == "I;16":
        image = Image.fromarray(FRAME[..., 0].astype(np.uint16) * 257)
    image.save(file, image_format, exif=exif)
    expected, actual = (
        client.grade(file.getvalue()),
        client.grade(Photo(Image.open(file), jpeg=jpeg)),
    )
    assert get_photo_number(actual) == get_photo_number(expected)
    assert (actual.photo_width, actual.photo_height) == (40, 60)


def test_truncated_pil_image_is_rejected(client):
    file = make_numbered_photo(6, "JPEG", (640, 480))
    with pytest.raises(GradingError) as exc_info:
        client.grade(Image.open(io.BytesIO(file[: len(file) // 2])))
    assert exc_info.value.reason == Reason.PHOTO_UNREADABLE


@pytest.mark.parametrize(
    ("pixel_format", "pixel"),
    [("rgb", (160, 24, 8)), ("bgr8", (8, 24, 160)), ("bgra8", (8, 24, 160, 0))],
)
def test_jpeg_frame_is_smaller_and_keeps_its_colors(client, pixel_format, pixel):
    frame = np.full((480, 640, len(pixel)), pixel, np.uint8)
    photo = Photo(frame, pixel_format=pixel_format, jpeg=True)
    assert read_input(photo, 0, MAX_PHOTO_BYTES).photo.byte_count < frame.nbytes / 10
    assert get_photo_number(client.grade(photo)) == 6


@pytest.mark.parametrize("mm_per_pixel", [0, -1, float("nan"), float("inf"), "0.1"])
def test_invalid_scale_fails_only_its_photo(client, mm_per_pixel):
    invalid, valid = client.grade_stream([Photo(FILE, mm_per_pixel=mm_per_pixel), FILE])
    assert invalid.error.reason == Reason.REQUEST_INVALID
    assert get_photo_number(valid.assessment) == 6


def test_notebook_shows_the_overlay_and_escapes_the_caption(client, monkeypatch):
    assert set(DisplayFormatter().format(client.grade(FILE))[0]) == {"text/plain"}
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: SimpleNamespace(kernel=None))
    assessment = replace(client.grade(FILE), model="<b>", review_reasons=(ReviewReason.BLURRED,))
    assert not client.grade(FILE, overlay=False).overlay
    monkeypatch.undo()
    display = DisplayFormatter().format(assessment)[0]
    assert display["image/jpeg"] == assessment.overlay
    assert "&lt;b&gt;: poor. Review: blurred" in display["text/html"]


def test_only_photo_faults_ask_for_a_retake():
    assert {reason for reason in ReviewReason if reason.asks_for_retake} == {
        *("PHOTO_FAILED", "UNFAMILIAR", "TOO_DARK", "TOO_BRIGHT", "BLURRED", "NO_COLOR")
    }
