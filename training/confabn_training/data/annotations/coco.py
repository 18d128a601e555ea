"""Reads COCO JSON: polygons, compressed and uncompressed RLE, and boxes."""

from pathlib import Path
from typing import Annotated, Any

from pycocotools import mask as coco_mask
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from confabn.imaging.orientation import Size
from confabn.photo import MAX_PHOTO_PIXELS
from confabn_training.data.annotations.directory import ExportDirectory
from confabn_training.data.annotations.records import Export, Record, make_size
from confabn_training.data.annotations.shapes import Rle, Shape
from confabn_training.data.masks import has_same_aspect_ratio
from confabn_training.data.names import SPLIT_NAMES, parse_split
from confabn_training.data.tables import normalize_text


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Category(_Model):
    id: str
    name: Annotated[str, Field(min_length=1)]
    supercategory: str | None = None


class _Image(_Model):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None
    level: str | None = None
    split: str | None = None
    group: str | None = None


class _Rle(_Model):
    size: tuple[PositiveInt, PositiveInt]
    counts: list[NonNegativeInt] | str


class _Attributes(_Model):
    rotation: float = 0
    """CVAT writes a rotated box as the unrotated one, with this angle."""


class _Annotation(_Model):
    image_id: str
    category_id: str
    bbox: list[float] | None = None
    segmentation: list[list[float]] | list[float] | _Rle | None = None
    attributes: _Attributes | Any = Field(None, union_mode="left_to_right")

    @field_validator("segmentation", mode="wrap")
    @classmethod
    def validate_segmentation(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:  # It has an error for each member of the union.
            raise ValueError("expected polygons of finite numbers, or size and counts") from None


class _Document(_Model):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[Any]
    """Validated one at a time, so that a large file is not in memory twice."""
    info: Any = None


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read_coco(
    export: Export, path: Path, content: Any, directory: ExportDirectory, *, has_siblings: bool
) -> None:
    """Add one file to `export`. With other COCO files, any split in its name counts."""
    document = _Document.model_validate(content)
    file_split = parse_split(path.stem, allow_other_words=has_siblings) or directory.get_split(path)
    is_label_studio = isinstance(document.info, dict) and (
        document.info.get("contributor") == "Label Studio"
    )
    names = {category.id: category.name for category in document.categories}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in document.images}
    if len(shapes) < len(document.images) or len(names) < len(document.categories):
        raise ValueError("two images or two categories have the same id. Give each its own")

    used_ids = set()
    for index, item in enumerate(document.annotations):
        with export.collect_problem(f"{path}, annotations[{index}]"):
            annotation = _Annotation.model_validate(item)
            if annotation.image_id not in shapes:
                raise ValueError(f"image_id {annotation.image_id} is not among the images")
            if annotation.category_id not in names:
                raise ValueError(
                    f"category_id {annotation.category_id} is not among the categories"
                )
            used_ids.add(annotation.category_id)
            shapes[annotation.image_id] += _parse_shapes(annotation, names[annotation.category_id])

    export.categories += [
        category.name
        for category in document.categories
        if category.id in used_ids or not _is_parent(category, document.categories)
    ]
    for image in document.images:
        with export.collect_problem(f"{path}, image {image.file_name!r}"):
            split = SPLIT_NAMES.get(normalize_text(image.split or ""))
            if split is None:
                raise ValueError(f"the split {image.split!r} is not train, val or test")
            rle_sizes = (shape.rle.size for shape in shapes[image.id] if shape.rle)
            size = make_size(image.width, image.height) or next(rle_sizes, None)
            export.records.append(
                Record(
                    photo=directory.require_photo(image.file_name, path, file_split),
                    source=path,
                    reference=image.file_name,
                    shapes=[_scale_rle(shape, size) for shape in shapes[image.id]],
                    size=size,
                    coordinates="label-studio" if is_label_studio else "pixels",
                    level=image.level or "",
                    split=split or file_split,
                    group=image.group or "",
                )
            )


def _is_parent(category: _Category, categories: list[_Category]) -> bool:
    """Roboflow lists the project's name as a category, and as the supercategory of the others."""
    return any(
        other is not category and other.supercategory == category.name for other in categories
    )


def _parse_shapes(annotation: _Annotation, category: str) -> list[Shape]:
    segmentation = annotation.segmentation
    if isinstance(segmentation, _Rle):
        return [Shape.from_rle(category, _parse_rle(segmentation))]
    if segmentation and isinstance(segmentation[0], float):
        return [Shape.from_polygon(category, segmentation)]
    if polygons := [polygon for polygon in segmentation or () if polygon]:
        return [Shape.from_polygon(category, polygon) for polygon in polygons]
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise ValueError("it has no segmentation, and no bbox of x, y, width and height")
    x, y, width, height = annotation.bbox
    rotation = getattr(annotation.attributes, "rotation", 0)
    return [Shape.from_box(category, (x, y, x + width, y + height), rotation)]


def _scale_rle(shape: Shape, size: Size | None) -> Shape:
    """An RLE spans its whole image, possibly at a lower resolution."""
    if not (shape.rle and size):
        return shape
    (width, height), (rle_width, rle_height) = size, shape.rle.size
    if not has_same_aspect_ratio(shape.rle.size, size):
        raise ValueError(f"an RLE is {rle_width}×{rle_height}, expected {width}×{height}")
    return shape.scale((width / rle_width, height / rle_height))


def _parse_rle(rle: _Rle) -> Rle:
    height, width = rle.size
    if width * height > MAX_PHOTO_PIXELS:
        raise ValueError(f"its RLE is {width}×{height}, over {MAX_PHOTO_PIXELS:,} pixels")
    if isinstance(rle.counts, str):
        return Rle((width, height), rle.counts.encode())
    if sum(rle.counts) != width * height:
        raise ValueError(f"its RLE's counts sum to {sum(rle.counts)}, expected {width}×{height}")
    return Rle((width, height), coco_mask.frPyObjects(rle.model_dump(), height, width)["counts"])
