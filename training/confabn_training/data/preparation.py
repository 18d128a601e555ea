"""Turns a user's dataset into validated, split training samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from confabn.system.terminal import print_message
from confabn_training.data.dataset import Sample
from confabn_training.data.duplicates import find_duplicates
from confabn_training.data.labels import Example, raise_problems, read_labels
from confabn_training.data.splits import (
    assign_splits,
    find_group_leaks,
    get_group_ids,
    merge_duplicate_groups,
)
from confabn_training.data.validation import ValidatedPhoto, validate_examples
from confabn_training.recipes import Recipe


@dataclass(frozen=True)
class PreparedData:
    examples: list[Example]
    """Each has a split. Duplicates of a photo have the same group."""
    train: list[Sample]
    level_count: int
    digest: str
    """Changes with any photo, mask, label or split."""

    def get_split(self, name: str) -> list[Example]:
        return [example for example in self.examples if example.split == name]

    @property
    def val(self) -> list[Example]:
        """Empty for a small dataset, which is cross-validated."""
        return self.get_split("val")

    @cached_property
    def held_out_examples(self) -> list[Example]:
        """The validation split or, if it is empty, the cross-validated training split."""
        return self.val or self.get_split("train")


def prepare_data(
    data_path: Path,
    levels: Sequence[str],
    recipe: Recipe,
    cache_directory: Path,
    *,
    adapting: bool,
    encoding: str | None = None,
    categories: str | None = None,
    requires_mildest_level: bool = True,
) -> PreparedData:
    """Raise a single error that lists every problem. A level may lack photos only if `adapting`."""
    examples, problems = read_labels(data_path, levels, encoding, categories)
    cache_directory.mkdir(parents=True, exist_ok=True)
    valid_pairs, photo_problems = validate_examples(examples, recipe.input_size, cache_directory)
    problems += photo_problems + find_group_leaks(examples)
    problems += _find_label_conflicts(valid_pairs, levels)
    raise_problems(data_path, problems)

    photos = [validated for _, validated in valid_pairs]
    duplicate_pairs = list(find_duplicates([photo.perceptual_hash for photo in photos]))
    splits = assign_splits(examples, duplicate_pairs, recipe.seed)
    excluded = [example for example, split in zip(examples, splits, strict=True) if not split]
    if excluded:
        locations = "".join(f"\n  {example.location}" for example in excluded)
        print_message(f"Excluded duplicates of photos in another split:{locations}")
    kept = [
        (replace(example, split=split), validated)
        for example, validated, split in zip(examples, photos, splits, strict=True)
        if split
    ]
    train = [
        Sample(validated.photo, example.level, validated.mask, original=example.path)
        for example, validated in kept
        if example.split == "train"
    ]
    summary = repr(
        [(validated.digest, example.level, example.split) for example, validated in kept]
    )
    digest = hashlib.sha256(summary.encode()).hexdigest()
    duplicate_pairs = list(find_duplicates([validated.perceptual_hash for _, validated in kept]))
    examples = merge_duplicate_groups([example for example, _ in kept], duplicate_pairs)
    prepared = PreparedData(examples, train, len(levels), digest)

    train_levels = {sample.level for sample in train} | (set() if requires_mildest_level else {0})
    missing_levels = [name for level, name in enumerate(levels) if level not in train_levels]
    if missing_levels and adapting:
        print_message(f"No training photo is {' or '.join(missing_levels)}.", "yellow")
    elif missing_levels:
        problems.append(
            f"No training photo is {' or '.join(missing_levels)}. Add some, or change --levels."
        )
    if not train:
        problems.append("No photo is left to train on. Give some the split 'train', or none.")
    elif not prepared.val and not get_group_ids(prepared.held_out_examples).any():
        problems.append("No photo is left for validation. Add photos, in more than one group.")
    raise_problems(data_path, problems)
    return prepared


def _find_label_conflicts(
    valid_pairs: Sequence[tuple[Example, ValidatedPhoto]], levels: Sequence[str]
) -> list[str]:
    first_examples: dict[str, Example] = {}
    return [
        f"{example.location} is {levels[example.level]}, but the same photo is "
        f"{levels[other.level]} at {other.location}. Keep one."
        for example, validated in valid_pairs
        if example.level >= 0
        and (other := first_examples.setdefault(validated.photo_digest, example)).level
        != example.level
    ]
