"""Matches the names of levels and splits, as people and labeling tools spell them."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from confabn_training.data.tables import normalize_text

SPLITS = ("train", "val", "test")
SPLIT_NAMES = dict(zip(SPLITS, SPLITS, strict=True)) | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
    "": "",
}
_FILLER_WORDS = {"instances", "annotation", "annotations", "coco", "obj", "data", "dev", "set"}
_FILLER_WORDS |= {"images", "labels"}


def make_level_parser(levels: Sequence[str]) -> Callable[[str], int]:
    """Return a function from a level's name to its index in `levels`, or -1."""
    exact = {normalize_text(name): index for index, name in enumerate(levels)}
    loose = {normalize_cell(name): index for index, name in enumerate(levels)}
    if len(loose) < len(exact):
        loose.clear()  # Normalizing would merge two of the levels.
    return cache(lambda name: exact.get(normalize_text(name), loose.get(normalize_cell(name), -1)))


def normalize_cell(cell: str) -> str:
    """Undo spreadsheet formatting: a leading apostrophe, and 1.0 or 1 for 01."""
    return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", normalize_text(cell).removeprefix("'"))


def describe_unknown_level(levels: Sequence[str]) -> str:
    return f"is not one of the levels {', '.join(levels)}"


def split_list(text: str) -> tuple[str, ...]:
    """Return the items of an option's comma-separated value."""
    return tuple(item.strip() for item in re.split("[,，、]", text))


def parse_split(name: str, *, allow_other_words: bool = False) -> str:
    """Return the split in a name such as valid, instances_val2017 or obj_Train_data, or ""."""
    words = set(re.findall(r"[^\W\d_]+", normalize_text(name).replace("testdev", "test")))
    splits = {SPLIT_NAMES.get(word, "") for word in words - _FILLER_WORDS}
    if allow_other_words:
        splits.discard("")
    return splits.pop() if len(splits) == 1 else ""
