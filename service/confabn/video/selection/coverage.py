"""Sample points of the surface, and whether a view shows them closely enough."""

from typing import NamedTuple

import numpy as np

from confabn.video.selection.registration import is_inside, transform_points
from confabn.video.selection.thumbnail import Array

_GRID_SIZE = 17
_MAX_POINT_COUNT = 2000
_DUPLICATE_DISTANCE = 6


class Tolerance(NamedTuple):
    margin: float
    """How far outside a view a point may be, as a fraction of the view's longer dimension."""
    zoom: float
    """How much closer than the view a frame may have shown the point."""


class SurfacePoints(NamedTuple):
    """Points in the pixels of one frame."""

    xy: Array
    pixel_areas: Array
    """The area of one pixel of the frame that each point was seen in."""

    @classmethod
    def from_size(cls, size: tuple[int, ...]) -> "SurfacePoints":
        """A grid that includes the frame's edges."""
        axes = [np.linspace(0, length, _GRID_SIZE) for length in size]
        return cls(np.stack(np.meshgrid(*axes), -1).reshape(-1, 2), np.ones(_GRID_SIZE**2))

    def transform(self, matrix: Array) -> "SurfacePoints":
        """The determinant of `matrix` must be 1."""
        depths = np.maximum(self.xy @ matrix[2, :2] + matrix[2, 2], 1e-6)
        return SurfacePoints(transform_points(matrix, self.xy), self.pixel_areas / depths**3)

    def select(self, mask: Array) -> "SurfacePoints":
        return SurfacePoints(self.xy[mask], self.pixel_areas[mask])

    def find_covered(self, size: tuple[int, ...], tolerance: Tolerance) -> Array:
        """Returns the mask of the points that this frame covers."""
        return is_inside(self.xy, size, tolerance.margin * max(size)) & (
            self.pixel_areas * tolerance.zoom**2 >= 1
        )

    def merge(self, other: "SurfacePoints") -> "SurfacePoints":
        """Near-duplicates are dropped, so that a long hover takes bounded memory."""
        merged = SurfacePoints(*map(np.concatenate, zip(self, other, strict=True)))
        if len(merged.xy) <= _MAX_POINT_COUNT:
            return merged
        merged = merged.select(np.argsort(merged.pixel_areas, kind="stable"))
        cells = np.round(merged.xy / _DUPLICATE_DISTANCE) @ [1, 1e4]
        return merged.select(np.unique(cells, return_index=True)[1])
