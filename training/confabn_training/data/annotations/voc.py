"""Reads Pascal VOC's XML files, one per photo, with the extensions of CVAT and Roboflow."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from confabn_training.data.annotations.directory import ExportDirectory, normalize_stem
from confabn_training.data.annotations.records import Export, Record, make_size
from confabn_training.data.annotations.shapes import Shape
from confabn_training.data.masks import open_mask


def is_voc(document: object) -> bool:
    return isinstance(document, Element) and document.tag == "annotation"


def read_voc(export: Export, path: Path, root: Element, directory: ExportDirectory) -> None:
    """Add one file to `export`."""
    elements = [item for item in root.findall("object") if _get_text(item, "deleted") != "1"]
    reference, split = _get_text(root, "filename") or path.stem, directory.get_split(path)
    width, height = (
        _parse_number(root, tag) if _get_text(root, tag) else None
        for tag in ("size/width", "size/height")
    )
    export.records.append(
        Record(
            photo=directory.find_sidecar_photo(reference, path)
            or directory.require_photo(reference, path, split),
            source=path,
            shapes=[_parse_shape(element) for element in elements],
            size=make_size(width, height),
            split=split,
        )
    )


def complete_voc(export: Export) -> None:
    """Find the split lists, and the photos whose only shapes are in a segmentation image.

    CVAT saves a painted mask only as such an image, which would leave its photo unmarked.
    """
    source_directories = {record.source.parent for record in export.records}
    roots = {root for path in source_directories for root in (path, *path.parents[:3])}
    export.split_list_directories |= {root / "ImageSets/Main" for root in roots}
    segmentations = {
        normalize_stem(path.name): path
        for root in roots
        for path in (root / "SegmentationClass").rglob("*.png")
    }
    for record in (*export.records, *export.unannotated):
        path = segmentations.get(normalize_stem(record.photo.name))
        if path and not record.shapes and open_mask(str(path)).marked.any():
            export.problems.append(
                f"{record.photo} has no box, but {path} marks it. Export as COCO instead."
            )
    export.add_warning("Only boxes are read, not segmentation images", segmentations.values())


def _parse_shape(element: Element) -> Shape:
    if not (category := _get_text(element, "name")):
        raise ValueError("an <object> has no <name>")
    if element.find("segm") is not None:
        raise ValueError(f"a {category!r} shape is a mask in another file. Export as COCO")
    # Roboflow writes <x1>, <y1>, <x2> and so on. CVAT's LabelMe XML has <pt><x/><y/></pt>.
    coordinates = [
        _parse_number(child, ".")
        for child in element.iterfind("polygon//*")
        if re.fullmatch(r"[xy]\d*", child.tag)
    ]
    if coordinates:
        is_box = _get_text(element, "type") == "bounding_box"
        return Shape.from_polygon(category, coordinates, is_box=is_box)
    corners = [_parse_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    rotation = element.find("attributes/attribute[name='rotation']")
    return Shape.from_box(
        category, corners, 0 if rotation is None else _parse_number(rotation, "value")
    )


def _get_text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _parse_number(element: Element, path: str) -> float:
    try:
        return float(text := _get_text(element, path))
    except ValueError:
        tag = element.tag if path == "." else path
        raise ValueError(f"<{tag}> is {text!r}, expected a number") from None
