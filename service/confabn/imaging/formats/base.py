"""The interface of the format readers, and the image functions that they share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags, Image

from confabn.imaging.color import Profile
from confabn.imaging.margins import Footprint
from confabn.imaging.orientation import UPRIGHT, Box, Orientation, Size
from confabn.photo import MIB

MAX_EXIF_BYTES = MIB // 4  # A JPEG's is limited to 64 KiB, including its thumbnail.


class FormatReader(ABC):
    """A photo with a parsed header. Every failure is raised as a `GradingError`."""

    size: Size
    """The stored size, before orientation."""
    exif: Image.Exif | None = None
    orientation: Orientation = UPRIGHT
    profile: Profile = None
    scales: tuple[int, ...] = (1,)
    """The downscaling factors that the decoder supports."""
    footprint: Footprint | None = None
    """Set by `load` if the loaded image has a transparent margin."""

    @abstractmethod
    def estimate_memory(self, scale: int) -> int:
        """Return an upper bound on the bytes to load the whole image, excluding the input."""

    @abstractmethod
    def load(self, box: Box, scale: int) -> Image.Image:
        """Decode `box` of the stored image, downscaled by `scale`, in mode L, RGB or CMYK."""

    def load_luminance(self, box: Box, scale: int) -> Image.Image:
        """Like `load`, in mode L."""
        image = self.load(box, scale)
        return image if image.mode == "L" else image.convert("L")

    def _read_exif(self, info: Mapping[Any, Any]) -> None:
        """Set `exif` and `orientation` from metadata with the keys of Pillow's `Image.info`."""
        if not info:
            return
        holder = Image.Image()
        holder.info = {**info}
        try:
            if text := holder.info.pop("Raw profile type exif", None):  # ImageMagick's PNGs
                holder.info.setdefault("exif", bytes.fromhex(text.split("\n", 3)[3]))
            holder.info["exif"] = (holder.info.get("exif") or b"")[:MAX_EXIF_BYTES]
            exif = holder.getexif()
            self.orientation = Orientation.from_exif_tag(exif.get(ExifTags.Base.Orientation))
            self.exif = exif
        except Exception:  # Invalid EXIF can raise any exception, and viewers ignore it.
            return


def crop_scaled(image: Image.Image, box: Box, size: Size, scale: int = 1) -> Image.Image:
    """Crop `image`, downscaled by `scale` from `size`, to `box` in full-scale coordinates."""
    if box == (0, 0, *size):
        return image
    return image.crop((box[0] / scale, box[1] / scale, box[2] / scale, box[3] / scale))


def estimate_image_bytes(size: Size) -> int:
    """Return the size of a color image in Pillow: 4 bytes per pixel and a pointer per row."""
    return (4 * size[0] + 8) * size[1]


def wrap_buffer(buffer: Any, mode: str, size: Size, stride: int = 0) -> Image.Image:
    """Return an image that shares `buffer`. In RGB, each pixel has an unused fourth byte."""
    # Image.frombuffer does the same for other modes, but copies for RGB.
    core = Image.core.map_buffer(buffer, size, "raw", 0, (mode, stride, 1))  # type: ignore[attr-defined]
    return Image.Image()._new(core)
