"""Reconciles an export's records with its photos: splits, repeats and missing annotations."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from confabn.imaging.discovery import PHOTO_SUFFIXES, is_system_file
from confabn_training.data.annotations.directory import (
    ExportDirectory,
    count_common_suffix,
    normalize_stem,
)
from confabn_training.data.annotations.records import Export, Record
from confabn_training.data.names import SPLITS, make_level_parser, parse_split


class _ListEntry(NamedTuple):
    path: PurePosixPath
    split: str
    is_union: bool
    """Whether the list is trainval.txt, which repeats train.txt and val.txt."""


def complete_records(
    export: Export, directory: ExportDirectory, levels: Sequence[str], *, is_whole_tree: bool
) -> None:
    """Leave one record per photo in `export`, and warn of every photo that is left out.

    Unless `is_whole_tree`, only the directories of the export's own photos are searched for those.
    """
    _assign_splits(export, directory)
    _include_unannotated(export, levels)
    _merge_repeats(export)
    included = {record.photo for record in export.records}
    photos = {record.photo for record in export.unannotated}
    if is_whole_tree:
        photos.update(directory.photos)
    else:
        for parent in {photo.parent for photo in included}:
            photos.update(filter(_is_photo, parent.iterdir()))
    export.add_warning("Left out photos that the export has no labels for", photos - included)


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES and not is_system_file(path.name)


def _assign_splits(export: Export, directory: ExportDirectory) -> None:
    """Fill in missing splits from the photos' directories, or from lists such as train.txt."""
    entries: dict[str, list[_ListEntry]] = defaultdict(list)
    for list_directory in sorted(export.split_list_directories):
        for path in sorted(list_directory.glob("*.txt")):
            is_union = path.stem.lower() == "trainval"
            if split := "train" if is_union else parse_split(path.stem):
                with export.collect_problem(path):
                    for line in directory.read_lines(path):
                        listed = PurePosixPath(line.strip('"').replace("\\", "/"))
                        entries[normalize_stem(listed.name)].append(
                            _ListEntry(listed, split, is_union)
                        )
    for record in (*export.records, *export.unannotated):
        record.split = record.split or directory.get_split(record.photo)
        if not record.split and (matches := entries.get(normalize_stem(record.photo.name))):
            record.split = max(matches, key=partial(_rank_entry, record.photo)).split


def _rank_entry(photo: Path, entry: _ListEntry) -> tuple[int, bool, int]:
    suffix_length = count_common_suffix(photo.parent, entry.path.parent)
    return suffix_length, not entry.is_union, -SPLITS.index(entry.split)


def _include_unannotated(export: Export, levels: Sequence[str]) -> None:
    """Tools save no file for a photo with nothing to mark, so it has the mildest level.

    But a split or directory without any annotation file was probably never annotated, like the
    test photos of a public dataset.
    """
    parse_level = make_level_parser(levels)
    directories = {record.photo.parent for record in export.records}
    splits = {record.split for record in export.records}
    stems = {record.photo.with_suffix("") for record in export.records}

    def is_reviewed(record: Record) -> bool:
        if record.photo.with_suffix("") in stems:  # Such as a mask, a.png, next to a.jpg.
            return False
        # labelme's converters write their images to subdirectories of the photos' directory.
        is_in_split = bool(record.split) and export.format_name != "labelme"
        return parse_level(record.photo.parent.name) == 0 or (
            record.split in splits and (is_in_split or record.photo.parent in directories)
        )

    included = list(filter(is_reviewed, export.unannotated))
    export.records += included
    export.add_warning(
        f"Photos without an annotation file count as {levels[0]}",
        {record.photo for record in included},
    )


def _merge_repeats(export: Export) -> None:
    records: dict[Path, Record] = {}
    in_several_splits, annotated_twice = set(), set()
    for record in export.records:
        if (first := records.setdefault(record.photo, record)) is record:
            continue
        if first.split and record.split and first.split != record.split:
            in_several_splits.add(record.photo)
        first.split = min(filter(None, (first.split, record.split)), key=SPLITS.index, default="")
        if first.level == record.level and Counter(first.shapes) == Counter(record.shapes):
            continue
        origins = [(item.source, item.reference, item.level, item.size) for item in (first, record)]
        if origins[0] == origins[1]:  # Label Studio lists a photo once for each annotator.
            first.shapes += record.shapes
            annotated_twice.add(record.photo)
        else:
            locations = (f"{item.source} {item.reference}".strip() for item in (first, record))
            export.problems.append(
                f"{record.photo} has different labels in {' and in '.join(locations)}. Keep one, "
                "or name the annotation file to read."
            )
    export.records = list(records.values())
    export.add_warning("Photos in several splits are kept only in the first", in_several_splits)
    export.add_warning("Photos that are listed twice have the shapes of both", annotated_twice)
