"""The photo types that `Client` and `Grader` accept, and their conversion to `PhotoInput`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from confabn import photo as core
from confabn.client.frames import convert_array, convert_image, is_image
from confabn.errors import GradingError, Reason

if TYPE_CHECKING:
    from PIL.Image import Image
    from typing_extensions import Buffer

PhotoSource: TypeAlias = "str | os.PathLike[str] | Buffer | NDArray[np.uint8] | Image"
"""A path, a file's bytes in any buffer, a NumPy frame or a PIL image."""


@dataclass(frozen=True)
class Photo:
    """A path, a file's bytes, a NumPy frame or a PIL image, with optional metadata."""

    source: PhotoSource
    _: KW_ONLY
    id: str | None = None
    """Returned in the outcome. Defaults to the path, or else the photo's index in the call."""
    region: tuple[int, int, int, int] | None = None
    """x, y, width and height, in pixels of the upright photo."""
    pixel_format: str | None = None
    """Of a frame: "rgb", "bgr" as from OpenCV, "rgba", "bgra", "grey", or a ROS encoding such as
    "bgr8". Defaults to "grey", "rgb" or "rgba", by the channel count."""
    mm_per_pixel: float | None = None
    """The scale on the surface. It gives cracks their millimeters and their width class."""
    jpeg: bool = False
    """Compress a frame or a PIL image before sending it. It needs Pillow."""


PhotoLike: TypeAlias = "Photo | PhotoSource"


class NamedInput(NamedTuple):
    """A photo that was read and copied, so that a camera may reuse its buffer."""

    id: str
    photo: core.PhotoInput | GradingError


def read_input(photo: PhotoLike, index: int, max_bytes: int) -> NamedInput:
    photo = photo if isinstance(photo, Photo) else Photo(photo)
    source = photo.source
    default_id = os.fspath(source) if isinstance(source, str | os.PathLike) else str(index)
    photo_id = default_id if photo.id is None else photo.id
    try:
        region = _parse_region(photo.region) if photo.region is not None else None
        photo_input = core.PhotoInput(_read_content(photo, max_bytes), region, photo.mm_per_pixel)
        core.check_byte_count(photo_input.byte_count, max_bytes)
    except GradingError as error:
        return NamedInput(photo_id, error.copy_without_traceback())
    return NamedInput(photo_id, photo_input)


def read_inputs(
    photos: Iterable[PhotoLike],
    max_bytes: int,
    read: Callable[[PhotoLike, int, int], NamedInput] = read_input,
) -> Iterator[NamedInput]:
    """Lazy, but a single photo in place of an iterable raises `TypeError` immediately."""
    if isinstance(photos, str | bytes):
        raise TypeError(
            f"photos must be an iterable of photos, not {type(photos).__name__}. "
            "Call grade() for one photo."
        )
    return (read(photo, index, max_bytes) for index, photo in enumerate(photos))


def _read_content(photo: Photo, max_bytes: int) -> bytes | core.Frame:
    source: Any = photo.source
    if isinstance(source, str | os.PathLike):
        return core.read_photo(Path(source), max_bytes)
    if isinstance(source, bytes):
        return source
    if is_image(source):
        return convert_image(source, photo.jpeg)
    try:
        array: NDArray[Any] = (
            source if isinstance(source, np.ndarray) else np.asarray(memoryview(source))
        )
    except (TypeError, ValueError):
        raise GradingError(
            Reason.PHOTO_UNREADABLE,
            "A photo must be a path, bytes or another buffer, a NumPy array or a PIL image, "
            f"not {type(source).__name__}.",
        ) from None
    if array.ndim == 1 and array.itemsize == 1:  # A file's bytes, as from ROS or cv2.imencode.
        return array.tobytes()
    return convert_array(array, photo.pixel_format, photo.jpeg)


def _parse_region(values: Iterable[int]) -> core.Region:
    with suppress(TypeError, ValueError, OverflowError):
        region = core.Region(*map(int, values))
        if not isinstance(values, str) and max(map(abs, region)) < 2**31:
            return region
    raise GradingError(
        Reason.REGION_INVALID, f"region must be (x, y, width, height) in pixels, not {values!r}."
    )
