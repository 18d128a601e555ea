"""Works out whether an export's coordinates refer to the upright photo or to its stored pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confabn.errors import GradingError
from confabn.imaging.formats.detection import create_reader
from confabn.imaging.orientation import UPRIGHT, Orientation, Size
from confabn.photo import MAX_PHOTO_PIXELS, read_photo
from confabn_training.data.annotations.records import Record
from confabn_training.data.annotations.shapes import Annotation, Shape
from confabn_training.data.masks import has_same_aspect_ratio

_EDGE_TOLERANCE = 0.02


class PhotoHeader(NamedTuple):
    stored_size: Size
    orientation: Orientation

    @property
    def upright_size(self) -> Size:
        return self.orientation.transpose_size(self.stored_size)

    @property
    def is_size_changed(self) -> bool:
        """Whether a size tells the upright photo from the stored one."""
        return not has_same_aspect_ratio(self.upright_size, self.stored_size)


def read_header(path: Path) -> PhotoHeader | None:
    """Return None for an invalid photo, which validation reports."""
    try:
        reader = create_reader(read_photo(path))
    except GradingError:
        return None
    is_valid = 0 < reader.size[0] * reader.size[1] <= MAX_PHOTO_PIXELS
    return PhotoHeader(reader.size, reader.orientation) if is_valid else None


def has_stored_size(record: Record, header: PhotoHeader) -> bool:
    """Whether the tool that wrote `record` evidently ignored the photo's EXIF orientation."""
    return (
        record.coordinates == "pixels"
        and record.size is not None
        and header.is_size_changed
        and has_same_aspect_ratio(record.size, header.stored_size)
    )


def build_annotation(
    record: Record, shapes: Sequence[Shape], header: PhotoHeader, *, tool_ignores_exif: bool
) -> Annotation:
    """Scale `shapes` to the photo's pixels. Raise `ValueError` if they can't be of this photo."""
    is_size_conclusive = header.is_size_changed and record.size is not None
    is_stored = has_stored_size(record, header) if is_size_conclusive else tool_ignores_exif
    size = header.stored_size if is_stored else header.upright_size
    declared_size = box_size = record.size or size
    if record.coordinates == "fractions":
        declared_size = box_size = (1, 1)
    elif record.coordinates == "label-studio" and not has_same_aspect_ratio(declared_size, size):
        # Label Studio shows the upright photo, and measures boxes on it. But it declares the
        # stored size, and multiplies the fractional coordinates of polygons by that.
        box_size = header.orientation.transpose_size(declared_size)
    if record.coordinates != "fractions" and not has_same_aspect_ratio(box_size, size):
        raise ValueError(
            f"it is annotated as {_format_size(declared_size)}, but the upright photo is "
            f"{_format_size(header.upright_size)}. Use the photo that was annotated"
        )

    scaled_shapes = [
        shape.scale(np.divide(size, box_size if shape.is_box else declared_size))
        for shape in shapes
    ]
    declares_upright_size = record.coordinates == "fractions" or (
        record.size is not None and has_same_aspect_ratio(record.size, header.upright_size)
    )
    for shape in scaled_shapes:
        _validate_bounds(shape, size, header.is_size_changed and not declares_upright_size)
    orientation = header.orientation if is_stored else UPRIGHT
    return Annotation(str(record.source), tuple(scaled_shapes), size, orientation)


def _validate_bounds(shape: Shape, size: Size, may_be_rotated: bool) -> None:
    """Tools let a shape cross the photo's edge, so only one that is far outside is invalid."""
    minimum, maximum = shape.points.min(axis=0) / size, shape.points.max(axis=0) / size
    if may_be_rotated and maximum.max() > 1 + _EDGE_TOLERANCE:
        raise ValueError(
            f"it has an EXIF rotation, and a {shape.category!r} shape does not fit "
            f"{_format_size(size)}, so the orientation of its coordinates is unknown. "
            "Rotate the photo's pixels, and annotate it again"
        )
    is_outside = minimum.max() > 1 + _EDGE_TOLERANCE or maximum.min() < -_EDGE_TOLERANCE
    if is_outside or minimum.min() < -1 or maximum.max() > 2:
        raise ValueError(
            f"a {shape.category!r} shape is outside the photo, which is {_format_size(size)}"
        )


def _format_size(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
