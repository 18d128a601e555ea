"""The shapes that labeling tools draw, and their rasterization to a mask."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from confabn.imaging.orientation import UPRIGHT, Orientation, Size

Points = NDArray[np.float64]
"""N×2: x and y."""

LINE_WIDTH = 10
"""In pixels. labelme draws lines and points at this width in its own masks."""
_CIRCLE_VERTEX_COUNT = 48
_COMPRESSED_COUNTS = re.compile(rb"(?:[P-o]{0,6}[0-O])+")


class Rle(NamedTuple):
    """A binary image in COCO's compressed run-length encoding."""

    size: Size
    counts: bytes

    def decode(self) -> Image.Image:
        """Raise `ValueError` unless the runs cover `size` exactly."""
        width, height = self.size
        # pycocotools rejects runs that overflow, but leaves the pixels after too few runs
        # uninitialized. Complete runs overflow an image that is one pixel smaller.
        if (
            _COMPRESSED_COUNTS.fullmatch(self.counts)
            and not _decode_runs(self.counts, (1, width * height - 1))
            and (image := _decode_runs(self.counts, self.size))
        ):
            return image
        raise ValueError(f"an RLE's counts don't cover its size, {width}×{height}")


@dataclass(frozen=True, slots=True)
class Shape:
    """A polygon, or a binary image that is stretched over the polygon's bounding box."""

    category: str
    vertices: bytes
    """`points` as bytes, which are compact and hashable."""
    is_box: bool = False
    rle: Rle | None = None

    @classmethod
    def from_polygon(cls, category: str, coordinates: ArrayLike, *, is_box: bool = False) -> Self:
        points = np.asarray(coordinates, np.float64)
        if not points.size or points.size % 2 or not np.isfinite(points).all():
            raise ValueError(f"a shape has {points.size} coordinates, expected finite x, y pairs")
        return cls(category, points.tobytes(), is_box)

    @classmethod
    def from_box(cls, category: str, corners: ArrayLike, rotation: float = 0) -> Self:
        """`corners` are two opposite ones. `rotation` is in degrees, clockwise about the center."""
        (left, top), (right, bottom) = np.reshape(corners, (2, 2))
        points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        if rotation:
            cos, sin = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
            points = (points - points.mean(0)) @ [[cos, sin], [-sin, cos]] + points.mean(0)
        return cls.from_polygon(category, points, is_box=True)

    @classmethod
    def from_circle(cls, category: str, center: ArrayLike, radius: float) -> Self:
        angles = np.linspace(0, 2 * np.pi, _CIRCLE_VERTEX_COUNT, endpoint=False)
        return cls.from_polygon(category, radius * np.c_[np.cos(angles), np.sin(angles)] + center)

    @classmethod
    def from_rle(cls, category: str, rle: Rle, origin: ArrayLike = (0, 0)) -> Self:
        corners = np.add(origin, [(0, 0), rle.size])
        return replace(cls.from_polygon(category, corners), rle=rle)

    @property
    def points(self) -> Points:
        return np.frombuffer(self.vertices).reshape(-1, 2)

    def scale(self, factors: ArrayLike) -> Self:
        return replace(self, vertices=(self.points * np.asarray(factors)).tobytes())


def build_line(category: str, points: ArrayLike) -> list[Shape]:
    """Return the polygons that draw a polyline, or a single point, at `LINE_WIDTH`."""
    vertices, radius = Shape.from_polygon(category, points).points, LINE_WIDTH / 2
    shapes = [Shape.from_circle(category, vertex, radius) for vertex in vertices]
    for start, end in pairwise(vertices):
        if length := math.dist(start, end):
            normal = (end - start)[::-1] * (1, -1) * radius / length
            corners = [start + normal, end + normal, end - normal, start - normal]
            shapes.append(Shape.from_polygon(category, corners))
    return shapes


@dataclass(frozen=True, slots=True)
class Annotation:
    """The distress in a photo, as shapes. They take little memory until they are rendered."""

    source: str
    """The annotation file, for error messages."""
    shapes: tuple[Shape, ...] = ()
    size: Size = (1, 1)
    """The size of the image that the shapes' pixel coordinates refer to."""
    orientation: Orientation = UPRIGHT
    """Makes that image upright."""

    def __str__(self) -> str:
        return f"in {self.source}"

    @property
    def has_boxes(self) -> bool:
        return any(shape.is_box for shape in self.shapes)

    def render(self) -> Image.Image:
        """Return the upright mask in mode L. A shape without a category erases earlier ones."""
        canvas = Image.new("L", self.size)
        for shape in self.shapes:
            points = shape.points.round(2)  # Undoes the rounding of normalized coordinates.
            origin = np.floor(points.min(axis=0)).astype(int)
            width, height = np.maximum(np.ceil(points.max(axis=0)) - origin, 1).astype(int).tolist()
            if shape.rle:
                patch = shape.rle.decode().resize((width, height), Image.Resampling.NEAREST)
            else:
                patch = _fill_polygon(points - origin, (width, height))
            canvas.paste(255 if shape.category else 0, tuple(origin.tolist()), patch)
        transpose = self.orientation.transpose
        return canvas if transpose is None else canvas.transpose(transpose)


def _fill_polygon(points: Points, size: Size) -> Image.Image:
    """Rasterize as COCO does, so that a polygon and its RLE give the same pixels."""
    # pycocotools would take two points for a box.
    coordinates = np.pad(points, ((0, max(0, 3 - len(points))), (0, 0)), "edge").ravel().tolist()
    (rle,) = coco_mask.frPyObjects([coordinates], size[1], size[0])
    return _decode_runs(rle["counts"], size) or Image.new("1", size)


def _decode_runs(counts: bytes, size: Size) -> Image.Image | None:
    """Return an image in mode 1, or None if the runs overflow `size`."""
    with suppress(ValueError):
        columns = coco_mask.decode({"size": size[::-1], "counts": counts}).T
        return Image.fromarray(columns.view(bool)).transpose(Image.Transpose.TRANSPOSE)
    return None
