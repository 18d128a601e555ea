"""Raw camera frames."""

from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.formats.base import (
    FormatReader,
    crop_scaled,
    estimate_image_bytes,
    wrap_buffer,
)
from confabn.imaging.orientation import Box
from confabn.photo import Frame

# Bytes per pixel, and Pillow's raw mode. A camera's fourth channel is padding, often zero,
# so it is never treated as alpha.
_RAW_MODES = {
    "grey": (1, "L"),
    "rgb": (3, "RGB"),
    "bgr": (3, "BGR"),
    "rgba": (4, "RGBX"),
    "bgra": (4, "BGRX"),
}


class FrameReader(FormatReader):
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._channel_count, self._raw_mode = _RAW_MODES[frame.pixel_format]
        row_bytes = frame.width * self._channel_count
        self._stride = stride = frame.stride or row_bytes
        self.size = (frame.width, frame.height)
        description = f"A {frame.width}×{frame.height} {frame.pixel_format} frame"
        if min(self.size) < 1 or stride < row_bytes:
            message = (
                f"Invalid frame: width={frame.width} and height={frame.height} must be >= 1, and "
                f"stride={stride} must be >= width * channels ({row_bytes})."
            )
        elif len(frame.data) != stride * frame.height:
            message = (
                f"{description} needs {stride * frame.height:,} bytes, not {len(frame.data):,}. "
                "Check its format and stride."
            )
        elif self._channel_count < 4 and stride - row_bytes >= max(frame.width, 4):
            # Treating an extra channel as padding would stripe the image and remove its colors.
            message = (
                f"{description} has rows of {row_bytes:,} bytes, but stride={stride} holds "
                f"{stride // frame.width} bytes per pixel. Check its format: a frame of four "
                "channels is rgba or bgra. If the format is right, send it without the padding."
            )
        else:
            return
        raise GradingError(Reason.FRAME_INVALID, message)

    def estimate_memory(self, scale: int) -> int:
        return estimate_image_bytes(self.size)

    def load(self, box: Box, scale: int) -> Image.Image:
        data, stride = self._frame.data, self._stride
        if self._raw_mode in ("L", "RGBX"):  # These match Pillow's internal layout.
            mode = self._raw_mode.removesuffix("X")
            return crop_scaled(wrap_buffer(data, mode, self.size, stride), box, self.size)
        left, top, right, bottom = box
        start = memoryview(data)[top * stride + left * self._channel_count :]
        size = (right - left, bottom - top)
        return Image.frombytes("RGB", size, start, "raw", self._raw_mode, stride, 1)
