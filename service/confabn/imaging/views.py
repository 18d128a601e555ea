"""The layout of a photo's tiles and zooms, and their rendering."""

import math
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from confabn.array_types import Pixels
from confabn.imaging.decoding import Surface
from confabn.imaging.margins import resize_mask
from confabn.imaging.padding import pad_by_reflection
from confabn.photo import Region

_ZOOM_FACTOR = 4.2
"""A defect of 5% of the photo's area then fills a zoom, as in a close-up."""
_MIN_ZOOM_FACTOR = 3.3
"""A photo with too few pixels for this factor, such as under a megapixel, gets no zooms."""
_MAX_CANVAS_OVERSIZE = 3
"""An image with up to this multiple of the pixels that its zooms need is not downscaled. Resizing
all of it would take five times as long as resizing only the zooms."""
_MIN_TILE_DATA = 0.05
"""A tile with a smaller fraction of data is skipped. The first view and the zooms cover it."""


class RelativeBox(NamedTuple):
    """A rectangle in fractions of a photo's width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    @classmethod
    def from_center(cls, x: float, y: float, width: float, height: float) -> Self:
        """Return the box centered on (x, y), shifted if necessary to lie inside the photo."""
        left, top = min(max(x - width / 2, 0), 1 - width), min(max(y - height / 2, 0), 1 - height)
        return cls(left, top, left + width, top + height)

    def intersects(self, other: "RelativeBox") -> bool:
        overlaps_x = self.left <= other.right and other.left <= self.right
        return overlaps_x and self.top <= other.bottom and other.top <= self.bottom

    def expand(self, x_margin: float, y_margin: float) -> "RelativeBox":
        """Grow by these fractions on each edge, clipped to the photo."""
        left, top = max(0, self.left - x_margin), max(0, self.top - y_margin)
        return RelativeBox(left, top, min(1, self.right + x_margin), min(1, self.bottom + y_margin))

    def get_slices(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the box's row and column slices in an array of `shape` that spans the photo."""
        rows = slice(round(self.top * shape[0]), round(self.bottom * shape[0]))
        return rows, slice(round(self.left * shape[1]), round(self.right * shape[1]))


class Layout(NamedTuple):
    """The division of a photo into square views."""

    columns: int
    rows: int
    zoom_factor_x: float
    zoom_factor_y: float
    """The photo's size divided by a zoom's, per axis. Both are 1 if it is too small for zooms."""

    @classmethod
    def from_size(
        cls, size: tuple[int, int], view_size: int, tile_size: int, max_tiles: int
    ) -> Self:
        (width, height), area = size, size[0] * size[1]
        tile_length = max(tile_size, math.sqrt(area / max_tiles))
        short_count = max(1, round(min(size) / tile_length))
        long_count = min(max(1, round(max(size) / tile_length)), max_tiles // short_count)
        grid = (long_count, short_count) if width >= height else (short_count, long_count)
        zoom = max(_ZOOM_FACTOR, 1.5 * math.sqrt(long_count * short_count))
        zoom_size = max(view_size, math.sqrt(area) / zoom)
        is_strip = min(size) < zoom_size / 2  # Its zooms would need a very large canvas.
        if is_strip or math.sqrt(area) < _MIN_ZOOM_FACTOR * view_size:
            return cls(*grid, 1, 1)
        return cls(*grid, max(1, width / zoom_size), max(1, height / zoom_size))

    @property
    def tiles(self) -> list[RelativeBox]:
        """In row-major order. Empty for a 1×1 grid, whose only tile is the first view."""
        columns, rows = self.columns, self.rows
        return [
            RelativeBox(column / columns, row / rows, (column + 1) / columns, (row + 1) / rows)
            for row in range(rows if rows * columns > 1 else 0)
            for column in range(columns)
        ]

    @property
    def can_zoom(self) -> bool:
        return self.zoom_factor_x * self.zoom_factor_y > 1

    def get_zoom_box(self, x: float, y: float) -> RelativeBox:
        return RelativeBox.from_center(x, y, 1 / self.zoom_factor_x, 1 / self.zoom_factor_y)

    def get_canvas_size(self, view_size: int) -> tuple[int, int]:
        """Return the photo's size at the scale where its smallest view spans `view_size` pixels."""
        x_factor = max(self.columns, self.zoom_factor_x)
        y_factor = max(self.rows, self.zoom_factor_y)
        return round(x_factor * view_size), round(y_factor * view_size)

    def get_max_canvas_pixels(self, view_size: int) -> int:
        """Return an upper bound on the pixel count of `make_zoom_canvas`."""
        pixel_count = math.prod(self.get_canvas_size(view_size))
        return _MAX_CANVAS_OVERSIZE * pixel_count if self.can_zoom else 0


def select_tiles(layout: Layout, mask: Image.Image | None) -> list[RelativeBox]:
    """Return the tiles of `layout` that hold data."""
    if mask is None:
        return layout.tiles
    data = resize_mask(mask, (64 * layout.columns, 64 * layout.rows))
    return [
        tile for tile in layout.tiles if data[tile.get_slices(data.shape)].mean() >= _MIN_TILE_DATA
    ]


def render_tiles(
    surface: Surface, layout: Layout, tiles: list[RelativeBox], view_size: int
) -> list[Pixels]:
    if not tiles:
        return []
    image, region, mask = surface
    canvas = np.asarray(image.resize(layout.columns * view_size, layout.rows * view_size, region))
    return [_pad_view(canvas[tile.get_slices(canvas.shape)].copy(), tile, mask) for tile in tiles]


def make_zoom_canvas(surface: Surface, layout: Layout, view_size: int) -> Surface:
    """Return the surface at the resolution to retain, so that any zoom can be rendered later."""
    image, region, mask = surface
    size = layout.get_canvas_size(view_size)
    if region is None and math.prod(image.size) <= layout.get_max_canvas_pixels(view_size):
        return surface
    return Surface(image.shrink(*min(size, surface.size, key=math.prod), region), None, mask)


def render_zoom(canvas: Surface, box: RelativeBox, view_size: int) -> Pixels:
    rows, columns = box.get_slices(canvas.size[::-1])
    region = Region(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
    view = canvas.image.crop(region).resize_to_array(view_size, view_size)
    return _pad_view(view, box, canvas.mask)


def _pad_view(view: Pixels, box: RelativeBox, mask: Image.Image | None) -> Pixels:
    """Pad the no-data pixels of the `view` of `box`. `mask` spans the whole surface."""
    if mask is None:
        return view
    width, height = mask.size
    extent = (box.left * width, box.top * height, box.right * width, box.bottom * height)
    return pad_by_reflection(view, mask.transform(view.shape[:2], Image.Transform.EXTENT, extent))
