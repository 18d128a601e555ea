"""Lists a dataset's photos and their labels, from level directories, a table or an export."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from confabn.errors import ConfabnError
from confabn.imaging.discovery import (
    PHOTO_SUFFIXES,
    describe_skipped,
    discover_photos,
    is_system_file,
)
from confabn.system.terminal import print_message
from confabn_training.data.annotations.detection import is_annotation_file
from confabn_training.data.annotations.examples import ExportLabels, read_export_labels
from confabn_training.data.example import Example as Example
from confabn_training.data.names import (
    SPLIT_NAMES,
    describe_unknown_level,
    make_level_parser,
    normalize_cell,
    split_list,
)
from confabn_training.data.tables import Table, normalize_text, read_table


def parse_levels(text: str) -> tuple[str, ...]:
    levels = split_list(text)
    if len(levels) < 2 or not all(levels) or len(set(map(normalize_text, levels))) < len(levels):
        raise ConfabnError(
            f"--levels is {text!r}, expected two or more different names from least to most "
            "severe, such as good,fair,poor,severe."
        )
    return levels


def raise_problems(data_path: Path, problems: Sequence[str]) -> None:
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise ConfabnError("\n  ".join([f"{data_path} has {count} to fix:", *problems]))


def read_labels(
    data_path: Path,
    levels: Sequence[str],
    encoding: str | None = None,
    categories: str | None = None,
) -> tuple[list[Example], list[str]]:
    """Return the examples and every problem with their labels. An unknown level is -1.

    `categories` is the value of --categories, which selects the distress in an export.
    """
    export = None
    if data_path.is_dir():
        examples, problems, skipped = _read_directories(data_path.absolute(), levels)
        if examples and not problems and categories is None:
            export = _read_matching_export(data_path, levels, encoding, examples)
        else:
            export = read_export_labels(data_path, levels, encoding, categories)
        if skipped and not export:
            print_message(describe_skipped(skipped), "yellow")
    elif data_path.suffix.lower() == ".zip":
        raise ConfabnError(f"{data_path} is an archive. Extract it, and give its directory.")
    elif is_annotation_file(data_path):
        export = read_export_labels(data_path, levels, encoding, categories)
    else:
        table = read_table(data_path, encoding)
        examples, problems = _read_rows(table, data_path.absolute().parent, levels)

    if export:
        examples, problems = export.examples, export.problems
        for warning in export.warnings:
            print_message(warning, "yellow")
        if examples and not problems:
            print_message(export.summary)
    elif categories is not None:
        problems.append("--categories selects from an annotated export, and this is not one.")
    if not examples and not problems:
        problems.append(
            "It lists no photos. Give a directory of level directories, a table, or a COCO, YOLO, "
            "labelme or Pascal VOC export."
        )
    return examples, problems


def _read_matching_export(
    data_path: Path, levels: Sequence[str], encoding: str | None, examples: Sequence[Example]
) -> ExportLabels | None:
    """Return the annotations among level directories, if they give each photo the same level."""

    def collect_labels(examples: Sequence[Example]) -> set[tuple[Path, int, str]]:
        return {(Path(item.path).resolve(), item.level, item.split) for item in examples}

    with suppress(ConfabnError):
        export = read_export_labels(data_path, levels, encoding, None)
        if not export or (
            not export.problems and collect_labels(export.examples) == collect_labels(examples)
        ):
            return export
    print_message(
        f"Ignored the annotation files in {data_path}, as they don't match its level directories. "
        "To read them instead, add --categories.",
        "yellow",
    )
    return None


def list_photos(directory: Path) -> tuple[list[Path], Counter[str]]:
    """Return the photos and the count of other files by suffix, and print any warnings."""
    discovery = discover_photos([directory])
    for warning in discovery.warnings:
        print_message(warning, "yellow")
    return discovery.photos, discovery.skipped


def normalize_level_name(name: str) -> str:
    """The name without case, spaces, underscores or number formatting, to compare two scales."""
    return re.sub(r"[\s_]", "", normalize_cell(name))


def _read_directories(
    data_path: Path, levels: Sequence[str]
) -> tuple[list[Example], list[str], Counter[str]]:
    """Also return the count of the files that are not photos, by suffix."""
    parse_level = make_level_parser(levels)
    examples, problems = [], []
    skipped: Counter[str] = Counter()

    def iterate_entries(directory: Path, split: str = "") -> Iterator[tuple[Path, str]]:
        """Yield each entry at the depth of the level directories, with its enclosing split."""
        for entry in sorted(directory.iterdir()):
            if is_system_file(entry.name) or entry.suffix == ".run":
                continue
            is_level = parse_level(entry.name) >= 0
            if not split and not is_level and (entry_split := _get_directory_split(entry)):
                yield from iterate_entries(entry, entry_split)
            else:
                yield entry, split

    for entry, split in iterate_entries(data_path):
        if entry.is_dir():
            photos, other_suffixes = list_photos(entry)
            skipped += other_suffixes
            if (level := parse_level(entry.name)) >= 0:
                for photo in photos:  # Split directories may also be inside level directories.
                    subdirectory = entry / photo.relative_to(entry).parts[0]
                    photo_split = split or _get_directory_split(subdirectory)
                    examples.append(Example(str(photo), level, split=photo_split))
            elif photos:
                problems.append(
                    f"{entry}: the directory's name {describe_unknown_level(levels)}. Rename it, "
                    "or give a table of labels."
                )
        elif entry.suffix.lower() in PHOTO_SUFFIXES:
            problems.append(f"{entry}: this photo is in no level's directory.")
        else:
            skipped[entry.suffix.lower()] += 1
    return examples, problems, skipped


def _get_directory_split(directory: Path) -> str:
    split = SPLIT_NAMES.get(normalize_text(directory.name), "")
    return split if split and directory.is_dir() else ""


def _read_rows(
    table: Table, directory: Path, levels: Sequence[str]
) -> tuple[list[Example], list[str]]:
    parse_level, resolve_path = make_level_parser(levels), _make_path_resolver(directory)
    examples, problems = [], []
    is_garbled = False
    for row, cells in table.rows.items():
        level = parse_level(cells["level"])
        split = SPLIT_NAMES.get(normalize_text(cells["split"]))
        if level < 0:
            problems.append(f"row {row}: {cells['level']!r} {describe_unknown_level(levels)}.")
        if split is None:
            problems.append(f"row {row}: the split {cells['split']!r} is not train, val or test.")
        if not cells["path"]:
            problems.append(f"row {row}: the path is empty.")
            continue
        path, mask = resolve_path(cells["path"]), cells["mask"] and resolve_path(cells["mask"])
        examples.append(
            Example(path, level, normalize_cell(cells["group"]), split or "", mask, row)
        )
        if table.encoding_warning and not is_garbled:
            is_valid = {"level": level >= 0, "split": split is not None}
            is_valid |= {"path": _exists(path), "mask": _exists(mask)}
            is_garbled = not all(is_valid[name] or cells[name].isascii() for name in is_valid)
    problems += _find_unfilled_groups(examples)
    return examples, [table.encoding_warning, *problems] if is_garbled else problems


def _find_unfilled_groups(examples: Sequence[Example]) -> list[str]:
    """Detect groups that are named on their first row only, as CSV saves merged cells."""
    group_names = [example.group for example in examples if example.group]
    blank_rows = [example.row for example in examples if not example.group]
    if len(blank_rows) > 1 and len(group_names) == len(set(group_names)) > 1 and examples[0].group:
        return [
            f"row {blank_rows[0]}: the group is empty, and no group is named on more than one row. "
            "Fill each group's name down to its last photo, or remove the column."
        ]
    return []


def _exists(path: str | Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a long name.)


def _make_path_resolver(directory: Path) -> Callable[[str], str]:
    """Return a resolver that accepts either slash, any case and any Unicode form."""

    @cache
    def list_entries(parent: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(parent) if os.access(parent, os.R_OK) and parent.is_dir() else ():  # noqa: PTH208
            names.setdefault(normalize_text(name), []).append(name)
        return names

    def resolve_path(text: str) -> str:
        if _exists(literal_path := directory / text):
            return str(literal_path)
        path = directory
        for part in Path(text.replace("\\", "/").replace("\0", "")).parts:
            matches = list_entries(path).get(normalize_text(part), [])
            path /= matches[0] if len(matches) == 1 else part
        return str(path)

    return resolve_path
