"""What a source yields: frames, and errors for the frames that it can't read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from confabn.errors import GradingError
from confabn.photo import Region

Gray = NDArray[np.uint8]
"""Height × width."""


class SourceFrame(NamedTuple):
    index: int  # type: ignore[assignment]
    time: float
    photo_id: str
    gray: Gray
    """Upright, at full size."""
    encode_jpeg: Callable[[], bytes]
    """Returns the upright frame. Only keyframes pay for color conversion."""
    region: Region | None = None
    mm_per_pixel: float | None = None


class FrameError(NamedTuple):
    index: int  # type: ignore[assignment]
    time: float
    photo_id: str
    error: GradingError


def format_time(seconds: float) -> str:
    """Returns M:SS.ss, as on a video player's timeline."""
    minutes, centiseconds = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{centiseconds / 100:05.2f}"
