"""Turns an export into examples: one per photo, with its level, split and mask."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from confabn.errors import ConfabnError
from confabn.imaging.discovery import normalize_path
from confabn.system.terminal import track_progress
from confabn_training.data.annotations import coordinates
from confabn_training.data.annotations.categories import map_categories
from confabn_training.data.annotations.detection import read_export
from confabn_training.data.annotations.directory import ExportDirectory, normalize_stem
from confabn_training.data.annotations.inventory import complete_records
from confabn_training.data.annotations.records import Export
from confabn_training.data.annotations.shapes import Annotation
from confabn_training.data.example import Example
from confabn_training.data.names import SPLITS, describe_unknown_level, make_level_parser
from confabn_training.data.tables import normalize_text

_MAX_LISTED_PROBLEMS = 30
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.\w+")  # The original's name, and a hash per augmentation.


class ExportLabels(NamedTuple):
    examples: list[Example]
    problems: list[str]
    warnings: list[str]
    summary: str = ""


def read_export_labels(
    path: Path, levels: Sequence[str], encoding: str | None, categories: str | None
) -> ExportLabels | None:
    """Read an export's directory or annotation file. Return None if a directory has none."""
    path = normalize_path(path)
    directory = ExportDirectory(path if path.is_dir() else path.parent, encoding)
    try:
        if not (export := read_export(path, directory)):
            return None
        if not export.problems:
            complete_records(export, directory, levels, is_whole_tree=path.is_dir())
    except OSError as error:
        raise ConfabnError(f"Can't read {error.filename}: {error.strerror}.") from error
    if export.problems:  # The list of categories may be incomplete.
        return ExportLabels([], _truncate_problems(export.problems), export.warnings)

    mapping = map_categories(export, levels, categories)
    # The order must not depend on the format, since it seeds the splits and the bootstrap.
    export.records.sort(key=lambda record: (normalize_stem(record.photo.name), record.photo))
    examples = _group_augmentations(_build_examples(export, mapping, levels))
    summary = _summarize_examples(export, examples, mapping, levels)
    return ExportLabels(examples, _truncate_problems(export.problems), export.warnings, summary)


def _build_examples(
    export: Export, mapping: Mapping[str, int], levels: Sequence[str]
) -> list[Example]:
    parse_level = make_level_parser(levels)

    @cache
    def get_level(category: str) -> int:
        return mapping.get(normalize_text(category), 0)

    # Also for shapes of other categories, whose photos can show that the tool ignores EXIF.
    marked_records = [record for record in export.records if record.shapes]
    headers = {
        record.photo: header
        for record in track_progress(marked_records, "Reading annotations")
        if (header := coordinates.read_header(record.photo))
    }
    tool_ignores_exif = any(
        coordinates.has_stored_size(record, headers[record.photo])
        for record in marked_records
        if record.photo in headers
    )
    examples = []
    for record in export.records:
        with export.collect_problem(f"{record.photo} in {record.source}"):
            names = [*record.tags, *(shape.category for shape in record.shapes)]
            level = max(map(get_level, names), default=0)
            if record.level and (level := parse_level(record.level)) < 0:
                raise ValueError(f"{record.level!r} {describe_unknown_level(levels)}")
            shapes = [
                item for item in record.shapes if get_level(item.category) or not item.category
            ]
            mask: Annotation | str = "" if level else Annotation(str(record.source))
            if level and any(shape.category for shape in shapes) and record.photo in headers:
                mask = coordinates.build_annotation(
                    record, shapes, headers[record.photo], tool_ignores_exif=tool_ignores_exif
                )
            examples.append(Example(str(record.photo), level, record.group, record.split, mask))
    return examples


def _group_augmentations(examples: Sequence[Example]) -> list[Example]:
    """Give Roboflow's augmented copies of a photo one group, so that they share a fold."""
    groups = [
        f"{example.split}/{match[1]}"
        if (match := _ROBOFLOW_NAME.fullmatch(Path(example.path).stem))
        else ""
        for example in examples
    ]
    counts = Counter(groups)
    return [
        replace(example, group=example.group or group) if counts[group] > 1 else example
        for example, group in zip(examples, groups, strict=True)
    ]


def _summarize_examples(
    export: Export, examples: Sequence[Example], mapping: Mapping[str, int], levels: Sequence[str]
) -> str:
    level_counts = Counter(example.level for example in examples)
    split_counts = Counter(example.split for example in examples)
    used = {shape.category for record in export.records for shape in record.shapes} - {""}
    used |= {tag for record in export.records for tag in record.tags}
    ignored = {name for name in used if normalize_text(name) not in mapping}
    distress = {name for name in used if mapping.get(normalize_text(name))}
    sections = {
        f"Read {len(examples):,} photo{'s' * (len(examples) != 1)} as {export.format_name}": [
            f"{level_counts[level]:,} {name}" for level, name in enumerate(levels)
        ],
        "Splits": [f"{split_counts[name]:,} {name}" for name in SPLITS if split_counts[name]],
        "Distress categories": sorted(distress),
        "Ignored categories": sorted(ignored),
    }
    return " ".join(f"{title}: {', '.join(items)}." for title, items in sections.items() if items)


def _truncate_problems(problems: list[str]) -> list[str]:
    """An export without its photos has a problem for each of thousands."""
    if (excess := len(problems) - _MAX_LISTED_PROBLEMS) <= 1:
        return problems
    return [*problems[:_MAX_LISTED_PROBLEMS], f"There are {excess:,} more problems."]
