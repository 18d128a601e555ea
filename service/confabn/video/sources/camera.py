"""Converts an iterable of photos, in any form that the client accepts, to frames."""

from collections.abc import Generator, Iterable
from functools import partial

import cv2
import numpy as np

from confabn.client.frames import convert_array
from confabn.client.inputs import NamedInput
from confabn.errors import GradingError, Reason
from confabn.photo import Frame, PixelFormat
from confabn.video.sources.frame import FrameError, Gray, SourceFrame

_GRAY_CONVERSIONS: dict[PixelFormat, int] = {
    "rgb": cv2.COLOR_RGB2GRAY,
    "bgr": cv2.COLOR_BGR2GRAY,
    "rgba": cv2.COLOR_RGBA2GRAY,
    "bgra": cv2.COLOR_BGRA2GRAY,
}


def read_camera(
    inputs: Iterable[NamedInput], frame_rate: float
) -> Generator[SourceFrame | FrameError, None, None]:
    for index, (photo_id, photo) in enumerate(inputs):
        position = (index, index / frame_rate, photo_id)
        if isinstance(photo, GradingError):
            yield FrameError(*position, photo)
        elif (gray := _convert_to_gray(photo.content)) is None:
            message = f"Frame {index} is empty, or is not an image that OpenCV decodes."
            yield FrameError(*position, GradingError(Reason.PHOTO_UNREADABLE, message))
        else:
            encode = partial(_encode_jpeg, photo.content)
            yield SourceFrame(*position, gray, encode, photo.region, photo.mm_per_pixel)


def _convert_to_gray(content: bytes | Frame) -> Gray | None:
    if isinstance(content, bytes):
        return _decode(content, cv2.IMREAD_GRAYSCALE) if content else None
    if not content.data:
        return None
    pixels = _get_pixels(content)
    if content.pixel_format == "grey":
        return pixels[..., 0]
    return np.asarray(cv2.cvtColor(pixels, _GRAY_CONVERSIONS[content.pixel_format]))


def _encode_jpeg(content: bytes | Frame) -> bytes:
    if isinstance(content, Frame):
        return encode_pixels(_get_pixels(content), content.pixel_format)
    if content.startswith(b"\xff\xd8"):
        return content
    return encode_pixels(np.asarray(_decode(content, cv2.IMREAD_COLOR)), "bgr")


def encode_pixels(pixels: Gray, pixel_format: PixelFormat) -> bytes:
    jpeg = convert_array(pixels, pixel_format, jpeg=True)
    assert isinstance(jpeg, bytes)
    return jpeg


def _decode(data: bytes, flags: int) -> Gray | None:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # The header declares too many pixels.
        return None
    return None if pixels is None else np.asarray(pixels)


def _get_pixels(frame: Frame) -> Gray:
    return np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, -1)
