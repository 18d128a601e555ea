"""Reads YOLO's text files of boxes or polygons, with a data.yaml or a list of class names."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, ConfigDict

from confabn.imaging.discovery import PHOTO_SUFFIXES
from confabn_training.data.annotations.directory import ExportDirectory, find_existing, list_files
from confabn_training.data.annotations.records import Export, Record
from confabn_training.data.annotations.shapes import Shape
from confabn_training.data.names import parse_split

_CLASS_LIST_NAMES = ("classes.txt", "obj.names", "_darknet.labels")
"""What Label Studio, labelImg, CVAT and Roboflow write in place of a data.yaml."""


class _Config(BaseModel):
    model_config = ConfigDict(extra="allow")

    names: dict[int, str] | list[str]
    path: str = ""


def is_class_list(path: Path) -> bool:
    return path.name.lower() in _CLASS_LIST_NAMES


def is_yolo(document: Any) -> bool:
    return isinstance(document, dict) and "names" in document


def read_yolo_config(export: Export, path: Path, content: Any, directory: ExportDirectory) -> None:
    """Add the photos that a data.yaml lists to `export`."""
    config = _Config.model_validate(content)
    names = config.names if isinstance(config.names, dict) else dict(enumerate(config.names))
    photos_by_split: dict[str, list[Path]] = {}
    for key, value in (config.model_extra or {}).items():
        split = parse_split(key)
        for entry in map(str, filter(None, value if isinstance(value, list) else [value])):
            if not split and (key == "download" or not entry.endswith(".txt")):
                continue  # CVAT has a key for each subset, whatever its name.
            if location := _find_entry(entry, path.parent, config.path):
                photos = _list_entry(export, location, split, directory)
                photos_by_split.setdefault(split, []).extend(photos)
            elif split == "train":
                raise ValueError(f"{key} is {entry!r}, which is not under {path.parent}")
            else:  # Roboflow lists all three splits, even those that it has no photos for.
                export.warnings.append(f"{path}: skipped {key}, as {entry!r} does not exist.")
    if not photos_by_split:
        raise ValueError("it has no train, val or test entry that exists")
    _read_label_files(export, photos_by_split, names, directory, "kpt_shape" in content)


def read_yolo_classes(export: Export, path: Path, directory: ExportDirectory) -> None:
    """Add every photo of `directory` to `export`, with the class names in the file `path`."""
    export.split_list_directories |= {directory.root, path.parent}
    lines = directory.read_text(path).rstrip().splitlines()
    names = {index: line.strip() for index, line in enumerate(lines) if line.strip()}
    _read_label_files(export, {"": directory.photos}, names, directory, has_keypoints=False)


def _find_entry(entry: str, directory: Path, root: str) -> Path | None:
    """Find a split's directory or list. Roboflow writes ../train/images for train/images."""
    path = PurePosixPath(entry.replace("\\", "/"))
    base = directory / root.replace("\\", "/")
    parts = [part for part in path.parts if part not in ("..", "/")]
    candidates = [base.joinpath(*parts), base / path, directory.joinpath(*parts), directory / path]
    # An absolute path of another machine. Its last part alone, such as "images", is too vague.
    candidates += [directory.joinpath(*parts[index:]) for index in range(1, len(parts) - 1)]
    if parts and (path.suffix == ".txt" or parse_split(path.name)):
        candidates.append(directory / path.name)
    if parts:  # Written on a file system that ignores case.
        candidates += sorted(directory.glob(glob.escape("/".join(parts)), case_sensitive=False))
    return find_existing(candidates, os.path.exists)


def _list_entry(
    export: Export, location: Path, split: str, directory: ExportDirectory
) -> Iterator[Path]:
    if location.is_dir():
        yield from (path for path in list_files(location) if path.suffix.lower() in PHOTO_SUFFIXES)
        return
    for line in directory.read_lines(location):
        with export.collect_problem(location):
            yield directory.require_photo(line, location)


def _get_label_directory(photo_directory: Path) -> Path:
    """The last directory named images has a sibling named labels."""
    parts = [part.lower() for part in photo_directory.parts]
    if "images" in parts:
        index = len(parts) - 1 - parts[::-1].index("images")
        parent = Path(*photo_directory.parts[:index])
        for name in ("labels", "Labels"):
            if (parent / name).is_dir():
                return parent.joinpath(name, *photo_directory.parts[index + 1 :])
    return photo_directory


def _find_label_files(
    export: Export, photos: list[Path], directory: ExportDirectory
) -> dict[Path, Path]:
    """Map photos to their label files. A label file without a photo is a problem."""
    photo_directories = {photo.parent for photo in photos}
    label_paths = {
        path
        for label_directory in photo_directories | set(map(_get_label_directory, photo_directories))
        for path in label_directory.glob("*.txt", case_sensitive=False)
        if not path.name.startswith(".")
    }
    label_files = {}
    for photo in photos:
        for label_directory in (photo.parent, _get_label_directory(photo.parent)):
            if (path := label_directory / f"{photo.stem}.txt") in label_paths:
                label_files[photo] = path
    for path in sorted(label_paths - set(label_files.values())):
        with export.collect_problem(path):
            fields = directory.read_text(path).split()
            if len(fields) >= 5 and fields[0].isdecimal() and not is_class_list(path):
                photo = directory.require_photo(path.stem, path, directory.get_split(path))
                if label_files.setdefault(photo, path) != path:
                    raise ValueError(f"{photo} also has the label file {label_files[photo]}")
    return label_files


def _read_label_files(
    export: Export,
    photos_by_split: dict[str, list[Path]],
    names: dict[int, str],
    directory: ExportDirectory,
    has_keypoints: bool,
) -> None:
    export.categories += names.values()
    all_photos = [photo for photos in photos_by_split.values() for photo in photos]
    label_files = _find_label_files(export, all_photos, directory)
    if not label_files:
        raise ValueError(
            f"none of its {len(all_photos):,} photos has a label file. Keep images/NAME.jpg next "
            "to labels/NAME.txt"
        )
    for split, photos in photos_by_split.items():
        for photo in photos:
            if not (path := label_files.get(photo)):
                export.unannotated.append(Record(photo=photo, source=photo, split=split))
                continue
            record = Record(photo=photo, source=path, split=split, coordinates="fractions")
            export.records.append(record)
            with export.collect_problem(path):
                for number, line in enumerate(directory.read_text(path).splitlines(), start=1):
                    with export.collect_problem(f"{path}, line {number}"):
                        if fields := line.partition("#")[0].split():
                            record.shapes.append(_parse_line(fields, names, has_keypoints))


def _parse_line(fields: list[str], names: dict[int, str], has_keypoints: bool) -> Shape:
    try:
        class_index, *values = map(float, fields)
    except ValueError:
        raise ValueError("expected numbers with decimal points, separated by spaces") from None
    if not class_index.is_integer() or int(class_index) not in names:
        raise ValueError(f"the class {fields[0]} is not among the {len(names)} names")
    if has_keypoints:
        values = values[:4]
    elif len(values) == 5 or (len(values) % 2 and fields[-1].isdecimal()):
        values.pop()  # A detector's confidence, or CVAT's track id.
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"it has {len(values)} coordinates, expected a box or a polygon")
    if max(values) > 2:
        raise ValueError(
            f"a coordinate is {max(values):g}, expected a fraction of the photo's size"
        )
    if len(values) > 4:
        return Shape.from_polygon(names[int(class_index)], values)
    x, y, width, height = values
    corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Shape.from_box(names[int(class_index)], corners)
