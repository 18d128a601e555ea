import numpy as np
import pytest

from confabn.errors import Reason
from confabn.photo import Frame, Region
from tests.imaging.photos import capture_error, decode_view, encode_to_bytes, make_noise

RGB = np.asarray(make_noise())
PADDING_CHANNEL = np.zeros((96, 160, 1), np.uint8)
LAYOUTS = {
    "rgb": RGB,
    "bgr": RGB[..., ::-1],
    "rgba": np.dstack([RGB, PADDING_CHANNEL]),
    "bgra": np.dstack([RGB[..., ::-1], PADDING_CHANNEL]),
    "grey": np.asarray(make_noise().convert("L")),
}


def make_frame(layout, pixel_format, padding=0):
    rows = np.pad(LAYOUTS[layout].reshape(96, -1), ((0, 0), (0, padding)))
    return Frame(160, 96, pixel_format, rows.tobytes(), rows.shape[1])


@pytest.mark.parametrize("region", [None, Region(101, 50, 59, 46)])
@pytest.mark.parametrize("padding", [0, 5, 64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_frame_matches_png_in_each_pixel_format(layout, padding, region):
    file = encode_to_bytes(make_noise().convert("L" if layout == "grey" else "RGB"), "PNG")
    assert np.array_equal(
        decode_view(make_frame(layout, layout, padding), region), decode_view(file, region)
    )


@pytest.mark.parametrize("padding", [0, 64])
@pytest.mark.parametrize(
    ("layout", "pixel_format"), [("bgra", "bgr"), ("rgba", "rgb"), ("rgb", "grey")]
)
def test_extra_channel_is_not_treated_as_padding(layout, pixel_format, padding):
    error = capture_error(make_frame(layout, pixel_format, padding))
    assert error.reason == Reason.FRAME_INVALID
    assert f"{LAYOUTS[layout].shape[2]} bytes per pixel" in error.message


@pytest.mark.parametrize(
    "frame",
    [make_frame("bgr", "bgra"), Frame(160, 96, "grey", RGB.tobytes()), Frame(0, 96, "rgb", b"")],
    ids=["short rows", "too many bytes", "no width"],
)
def test_inconsistent_frame_is_rejected(frame):
    assert capture_error(frame).reason == Reason.FRAME_INVALID
