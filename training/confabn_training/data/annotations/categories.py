"""Decides which of an export's categories are the distress, and the level of each."""

from collections import Counter
from collections.abc import Sequence

from confabn.errors import ConfabnError
from confabn_training.data.annotations.records import Export
from confabn_training.data.names import describe_unknown_level, make_level_parser, split_list
from confabn_training.data.tables import normalize_text

_PLACEHOLDERS = {"background", "_background_", "__background__", "__ignore__"}


def map_categories(export: Export, levels: Sequence[str], option: str | None) -> dict[str, int]:
    """Return the level of each category that counts, by its normalized name.

    `option` is the value of --categories. Raise if the export is ambiguous without it.
    """
    spellings, counts = _count_photos(export)
    listing = ", ".join(f"{spellings[name]} ({count:,})" for name, count in counts.most_common())
    summary = f"The categories, with their photo counts, are: {listing or 'none'}."
    tags = {normalize_text(tag) for record in export.records for tag in record.tags}
    parse_level = make_level_parser(levels)
    if option is not None:
        return _parse_option(option, levels, counts.keys() | tags, summary)

    mapping = {name: level for name in counts.keys() | tags if (level := parse_level(name)) >= 0}
    unmatched = [name for name, count in counts.most_common() if count and name not in mapping]
    if not unmatched:
        return mapping
    if len(counts) == 1 and len(levels) == 2:
        return mapping | {unmatched[0]: 1}
    example = spellings[unmatched[0]] + ("" if len(levels) == 2 else f"={levels[-1]}")
    raise ConfabnError(
        f"The export's categories are not the levels {', '.join(levels)}. {summary} Name those "
        f'that are the distress, such as --categories "{example}".'
    )


def _count_photos(export: Export) -> tuple[dict[str, str], Counter[str]]:
    """Return each category's spelling and its number of photos, by its normalized name."""
    spellings = {normalize_text(name): name for name in export.categories}
    counts = Counter({name: 0 for name in spellings if name not in _PLACEHOLDERS})
    has_shapes = any(record.shapes for record in export.records)
    for record in export.records:
        # Beside shapes, a tag is more often a remark on the photo than a category.
        categories = [shape.category for shape in record.shapes] if has_shapes else record.tags
        names = {normalize_text(name): name for name in dict.fromkeys(categories) if name}
        spellings = names | spellings
        counts.update(names.keys())
    return spellings, counts


def _parse_option(
    option: str, levels: Sequence[str], known_names: set[str], summary: str
) -> dict[str, int]:
    parse_level = make_level_parser(levels)
    mapping: dict[str, int] = {}
    for item in [option] if normalize_text(option) in known_names else split_list(option):
        category, level_name = item, ""
        if "=" in item and normalize_text(item) not in known_names:
            category, _, level_name = item.rpartition("=")
        if (name := normalize_text(category)) not in known_names:
            raise ConfabnError(
                f"--categories names {category!r}, which is not a category. {summary}"
            )
        level = parse_level(level_name or category)
        if level < 0 and level_name:
            raise ConfabnError(f"--categories: {level_name!r} {describe_unknown_level(levels)}.")
        if level < 0 and len(levels) > 2:
            raise ConfabnError(
                f"--categories gives no level for {category!r}, and there are {len(levels)} "
                f'levels. Add it, as in "{category}={levels[-1]}". {summary}'
            )
        level = 1 if level < 0 else level
        if mapping.setdefault(name, level) != level:
            raise ConfabnError(f"--categories gives {category!r} two levels. Keep one.")
    return mapping
