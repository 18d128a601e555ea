"""Finds the annotation files under a path, and reads each with its format's reader."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import ElementTree

from confabn.errors import ConfabnError
from confabn_training.data.annotations import coco, labelme, voc, yolo
from confabn_training.data.annotations.directory import ExportDirectory, list_files
from confabn_training.data.annotations.records import Export, Record

_YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (".json", ".xml", *_YAML_SUFFIXES)
_OTHER_COCO_TASK = re.compile(
    r"(?:image_info|captions|labels|panoptic|person_keypoints|stuff)_(.+)"
)
_FORMAT_ADVICE = "Export as COCO, YOLO, labelme or Pascal VOC"


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or yolo.is_class_list(path)


def read_export(path: Path, directory: ExportDirectory) -> Export | None:
    """Read an annotation file, or all those under a directory. Return None if there are none."""
    is_directory = path.is_dir()
    files = list(filter(is_annotation_file, list_files(path))) if is_directory else [path]
    exports, unrecognized = _read_files(files, directory)
    if not is_directory and exports.keys() & {"labelme", "Pascal VOC"}:
        siblings = [file for file in list_files(path.parent) if file.suffix == path.suffix]
        format_name = next(iter(exports))  # One photo's file stands for its directory.
        exports, unrecognized = _read_files(siblings, directory)
        exports = {format_name: exports[format_name]}
    if not exports:
        if unrecognized.problems or not is_directory:
            unrecognized.problems = unrecognized.problems or [
                f"It is not an annotation file of a known format. {_FORMAT_ADVICE}."
            ]
            return unrecognized
        return None
    if len(exports) > 1:
        formats = " and ".join(
            f"{name} ({export.records[0].source})" if export.records else name
            for name, export in exports.items()
        )
        raise ConfabnError(f"{path} has labels as {formats}. Name the annotation file to read.")

    (export,) = exports.values()
    # A damaged file may hold a photo's distress, so it is never skipped.
    export.problems += unrecognized.problems
    export.warnings += unrecognized.warnings
    if export.format_name in ("labelme", "Pascal VOC"):
        annotated = {record.photo for record in export.records}
        export.unannotated = [
            Record(photo=photo, source=photo)
            for photo in directory.photos
            if photo not in annotated
        ]
    if export.format_name == "Pascal VOC":
        voc.complete_voc(export)
    return export


def _read_files(
    files: Sequence[Path], directory: ExportDirectory
) -> tuple[dict[str, Export], Export]:
    """Return an export per format, and one with the messages on files of no known format."""
    exports: dict[str, Export] = {}
    unrecognized, other_files, yolo_configs = Export(""), [], []

    def get_export(format_name: str) -> Export:
        return exports.setdefault(format_name, Export(format_name))

    class_lists = [path for path in files if yolo.is_class_list(path)]
    has_siblings = sum(path.suffix.lower() == ".json" for path in files) > 1
    for path in (path for path in files if path not in class_lists):
        document = None
        if len(files) > 1 and _is_unrelated(path, files, directory):
            other_files.append((path, ""))
            continue
        with unrecognized.collect_problem(path):
            document = _parse_file(path, directory)
        if path.suffix.lower() in _YAML_SUFFIXES and yolo.is_yolo(document):
            yolo_configs.append(path)
            with (export := get_export("YOLO")).collect_problem(path):
                yolo.read_yolo_config(export, path, document, directory)
        elif coco.is_coco(document):
            with (export := get_export("COCO")).collect_problem(path):
                coco.read_coco(export, path, document, directory, has_siblings=has_siblings)
        elif labelme.is_labelme(document):
            with (export := get_export("labelme")).collect_problem(path):
                labelme.read_labelme(export, path, document, directory)
        elif voc.is_voc(document):
            with (export := get_export("Pascal VOC")).collect_problem(path):
                voc.read_voc(export, path, document, directory)
        elif document is not None and path.name != "notes.json":  # Label Studio's class list.
            other_files.append((path, _identify_tool(document)))

    if len(yolo_configs) > 1:
        raise ConfabnError(f"{yolo_configs[0]} and {yolo_configs[1]} both list photos. Name one.")
    if class_lists and not exports:  # Other formats may have such a list too.
        with (export := get_export("YOLO")).collect_problem(class_lists[0]):
            if len({tuple(directory.read_lines(path)) for path in class_lists}) > 1:
                raise ValueError("another directory has different class names. Name one file")
            yolo.read_yolo_classes(export, class_lists[0], directory)
    if not exports:
        unrecognized.problems += [
            f"{path} is in {tool}'s own format. {_FORMAT_ADVICE}."
            for path, tool in other_files
            if tool
        ]
    unrecognized.add_warning(
        "Skipped files that hold no readable labels", (path for path, _ in other_files)
    )
    return exports, unrecognized


def _is_unrelated(path: Path, files: Sequence[Path], directory: ExportDirectory) -> bool:
    """Whether `path` is for another COCO task, or is empty, as when output is redirected to it."""
    if match := _OTHER_COCO_TASK.fullmatch(path.name):
        return path.with_name(f"instances_{match[1]}") in files
    with suppress(OSError, ValueError):
        return not path.stat().st_size and not directory.find_photo(path.stem, path)
    return False


def _parse_file(path: Path, directory: ExportDirectory) -> Any:
    suffix = path.suffix.lower()
    try:
        text = directory.read_text(path)
        if suffix == ".xml":
            return ElementTree.fromstring(text.lstrip())
        if suffix == ".json":
            return json.loads(text)
        # Every scalar stays a string: the class names no, 01 and 1.10 are not values.
        return yaml.load(text, yaml.BaseLoader)
    except (ParseError, json.JSONDecodeError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"it is not valid {suffix[1:].upper()}: {cause}") from error


def _identify_tool(document: Any) -> str:
    match document:
        case Element(tag="annotations"):
            return "CVAT"
        case [{"annotations": _, "data": _} | {"annotation_id": _}, *_]:
            return "Label Studio"
    return ""
