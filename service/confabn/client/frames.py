"""Converts NumPy frames and PIL images to what is sent. Pillow is imported only if needed."""

import io
import sys
from typing import TYPE_CHECKING, Any, TypeGuard, get_args

import numpy as np
from numpy.typing import NDArray

from confabn import photo as core
from confabn.errors import ConfabnError, GradingError, Reason

if TYPE_CHECKING:
    from PIL.Image import Image

JPEG_OPTIONS: dict[str, Any] = {"quality": 90, "subsampling": "4:4:4"}
"""Chosen with benchmarks/jpeg_frames.py: `corrosion` is sensitive to chroma subsampling."""

_PIXEL_FORMATS: dict[str, core.PixelFormat] = {
    **{name: name for name in get_args(core.PixelFormat)},
    # The rest are the encodings of ROS's sensor_msgs/Image.
    "rgb8": "rgb",
    "bgr8": "bgr",
    "rgba8": "rgba",
    "bgra8": "bgra",
    "mono8": "grey",
    "8uc1": "grey",
}
_DEFAULT_FORMATS = {1: "grey", 3: "rgb", 4: "rgba"}
_PILLOW_MODES: dict[core.PixelFormat, tuple[str, str]] = {
    "rgb": ("RGB", "RGB"),
    "bgr": ("RGB", "BGR"),
    "rgba": ("RGB", "RGBX"),
    "bgra": ("RGB", "BGRX"),
    "grey": ("L", "L"),
}
"""The mode and the raw mode."""


def convert_array(
    array: NDArray[np.uint8], pixel_format: str | None, jpeg: bool
) -> bytes | core.Frame:
    frame = _build_frame(array, pixel_format)
    if not (jpeg and array.size):
        return frame
    try:
        from PIL import Image
    except ImportError as error:
        raise ConfabnError("jpeg=True needs Pillow. Install confabn-client[jpeg].") from error
    mode, raw_mode = _PILLOW_MODES[frame.pixel_format]
    image = Image.frombytes(mode, (frame.width, frame.height), frame.data, "raw", raw_mode)
    return convert_image(image, jpeg)


def is_image(source: object) -> TypeGuard["Image"]:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(source, module.Image)


def convert_image(image: "Image", jpeg: bool) -> bytes | core.Frame:
    """The orientation, the color profile and transparency count, as in the image's file."""
    from PIL.ImageOps import exif_transpose

    file = io.BytesIO()
    try:
        image = exif_transpose(image)
        profile = image.info.get("icc_profile")
        if image.has_transparency_data and image.mode != "RGBA":
            image = image.convert("RGBA")
        if image.mode in ("RGB", "L") and jpeg:
            image.save(file, "JPEG", icc_profile=profile, **JPEG_OPTIONS)
        elif image.mode in ("RGB", "L") and not profile:
            return core.Frame(
                *image.size, "rgb" if image.mode == "RGB" else "grey", image.tobytes()
            )
        else:  # TIFF holds every mode, for the decoder to convert.
            image.save(file, "TIFF", icc_profile=profile, compression="raw")
    except (OSError, ValueError) as error:  # Pillow reads a file lazily.
        raise GradingError(
            Reason.PHOTO_UNREADABLE, f"The image can't be read: {error}. Pass its file instead."
        ) from error
    return file.getvalue()


def _build_frame(array: NDArray[np.uint8], name: str | None) -> core.Frame:
    channel_count = array.shape[2] if array.ndim == 3 else int(array.ndim == 2)
    if array.dtype != np.uint8 or channel_count not in _DEFAULT_FORMATS:
        raise GradingError(
            Reason.FRAME_INVALID,
            "A frame must be uint8, and height × width with 1, 3 or 4 channels, "
            f"not {array.dtype} {array.shape}.",
        )
    if not name or (channel_count == 1 and name in ("rgb", "bgr")):  # Grey has no channel order.
        name = _DEFAULT_FORMATS[channel_count]
    pixel_format = _PIXEL_FORMATS.get(str(name).lower())
    if pixel_format is None:
        raise GradingError(
            Reason.FRAME_INVALID,
            f"pixel_format={name!r} is not one of {', '.join(_PIXEL_FORMATS)}. Convert the frame.",
        )
    if channel_count != (expected := 1 if pixel_format == "grey" else len(pixel_format)):
        raise GradingError(
            Reason.FRAME_INVALID,
            f"pixel_format={name!r} requires {expected} channels, but the frame has "
            f"{channel_count}. Check its format.",
        )
    return core.Frame(array.shape[1], array.shape[0], pixel_format, array.tobytes())
