"""Reads labelme's JSON files, one per photo, and dacl10k's variant of them."""

import base64
import hashlib
import io
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from platformdirs import user_cache_path
from pycocotools import mask as coco_mask
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from confabn.system.files import write_atomically
from confabn_training.data.annotations.directory import ExportDirectory
from confabn_training.data.annotations.records import Export, Record, make_size
from confabn_training.data.annotations.shapes import Rle, Shape, build_line
from confabn_training.data.names import parse_split

_BACKGROUND_LABEL = "_background_"  # labelme's masks have a hole where this label is drawn.


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    label: Annotated[str, Field(min_length=1)]
    points: Annotated[list[tuple[float, float]], Field(min_length=1)]
    shape_type: str | None = None
    mask: str | None = None


class _Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    shapes: list[_Shape]
    image_path: str | None = None
    image_name: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None
    flags: dict[str, bool] | None = None
    split: str | None = None


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and ("shapes" in document or "imagePath" in document)


def read_labelme(export: Export, path: Path, content: Any, directory: ExportDirectory) -> None:
    """Add one file to `export`."""
    document = _Document.model_validate(content)
    reference = document.image_path or document.image_name or path.stem
    photo = directory.find_sidecar_photo(reference, path)
    if not photo and document.image_data:
        photo = _extract_photo(document.image_data, path)
    export.records.append(
        Record(
            photo=photo or directory.require_photo(reference, path, directory.get_split(path)),
            source=path,
            shapes=[part for shape in document.shapes for part in _parse_shapes(shape)],
            size=make_size(document.image_width, document.image_height),
            tags=tuple(name for name, is_set in (document.flags or {}).items() if is_set),
            split=directory.get_split(path) or parse_split(document.split or ""),
        )
    )


def _extract_photo(image_data: str, source: Path) -> Path:
    """Write an embedded photo to the user's cache, at a path that is the same in every run."""
    data = base64.b64decode(image_data)
    directory = user_cache_path("confabn") / "embedded-photos"
    directory /= hashlib.sha256(data).hexdigest()[:20]
    path = directory / f"{source.stem}{'.png' if data.startswith(b'\x89PNG') else '.jpg'}"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(data)
    return path


def _parse_shapes(shape: _Shape) -> list[Shape]:
    category, points = "" if shape.label == _BACKGROUND_LABEL else shape.label, shape.points
    match shape.shape_type or "polygon", len(points):
        case "polygon", _:
            return [Shape.from_polygon(category, points)]
        case "rectangle", 2:
            return [Shape.from_box(category, points)]
        case "rectangle" | "oriented_rectangle" | "rotation", 4:  # Also as X-AnyLabeling writes.
            return [Shape.from_polygon(category, points, is_box=True)]
        case "circle", 2:
            return [Shape.from_circle(category, points[0], math.dist(*points))]
        case "line" | "linestrip", _:
            return build_line(category, points)
        case "point" | "points", _:
            return [dot for point in points for dot in build_line(category, [point])]
        case "mask", 2 if shape.mask:
            return [Shape.from_rle(category, _parse_mask(shape.mask), np.round(points[0]))]
    raise ValueError(
        f"the shape {shape.label!r} is a {shape.shape_type!r} of {len(points)} points, which "
        "labelme does not draw. Draw it as a polygon"
    )


def _parse_mask(text: str) -> Rle:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            marked = np.asarray(image.convert("L")) > 0
    except Exception as error:  # A corrupt file can raise any exception in Pillow.
        raise ValueError("a shape's mask is not a PNG image in base64") from error
    return Rle(image.size, coco_mask.encode(np.asfortranarray(marked, np.uint8))["counts"])
