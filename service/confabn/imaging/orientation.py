"""The eight EXIF orientations, and conversion between stored and upright coordinates."""

from dataclasses import dataclass

from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.photo import Region

Size = tuple[int, int]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass(frozen=True, slots=True)
class Orientation:
    transpose: Image.Transpose | None = None
    """The operation that makes the stored image upright."""
    mirrors_x: bool = False
    """Whether the upright x axis is reversed relative to its stored axis."""
    mirrors_y: bool = False
    swaps_axes: bool = False

    @staticmethod
    def from_exif_tag(tag: object) -> "Orientation":
        return _BY_TAG.get(tag, UPRIGHT)

    def transpose_size(self, size: Size) -> Size:
        """Convert a stored size to the upright size, or the reverse."""
        return (size[1], size[0]) if self.swaps_axes else size

    def get_stored_box(self, region: Region, upright_size: Size) -> Box:
        """Return the box in the stored image for a `region` of the upright photo."""
        width, height = upright_size
        left, top = region.x, region.y
        right, bottom = left + region.width, top + region.height
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise GradingError(
                Reason.REGION_INVALID,
                f"The region {region.width}×{region.height} at ({region.x}, {region.y}) must be "
                f"non-empty and lie inside the upright photo, which is {width}×{height}.",
            )
        if self.mirrors_x:
            left, right = width - right, width - left
        if self.mirrors_y:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.swaps_axes else (left, top, right, bottom)

    def get_upright_region(self, box: Box, stored_size: Size) -> Region:
        """The inverse of `get_stored_box`."""
        width, height = self.transpose_size(stored_size)
        left, top, right, bottom = (box[1], box[0], box[3], box[2]) if self.swaps_axes else box
        x, y = width - right if self.mirrors_x else left, height - bottom if self.mirrors_y else top
        return Region(x, y, right - left, bottom - top)


UPRIGHT = Orientation()
_BY_TAG: dict[object, Orientation] = {
    2: Orientation(Image.Transpose.FLIP_LEFT_RIGHT, mirrors_x=True),
    3: Orientation(Image.Transpose.ROTATE_180, mirrors_x=True, mirrors_y=True),
    4: Orientation(Image.Transpose.FLIP_TOP_BOTTOM, mirrors_y=True),
    5: Orientation(Image.Transpose.TRANSPOSE, swaps_axes=True),
    6: Orientation(Image.Transpose.ROTATE_270, mirrors_x=True, swaps_axes=True),
    7: Orientation(Image.Transpose.TRANSVERSE, mirrors_x=True, mirrors_y=True, swaps_axes=True),
    8: Orientation(Image.Transpose.ROTATE_90, mirrors_y=True, swaps_axes=True),
}
