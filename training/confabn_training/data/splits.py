"""Assigns splits so that no group or duplicate leaks from one split to another."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from sklearn.model_selection import StratifiedGroupKFold

from confabn_training.data.example import Example
from confabn_training.data.names import SPLITS

Indices = NDArray[np.int64]
DuplicatePairs = Sequence[tuple[int, int]]

MIN_PHOTOS_TO_SPLIT = 500
"""Below this, 15% of the photos are too few to calibrate on, and 30% too many to hold out."""


def find_group_leaks(examples: Sequence[Example]) -> list[str]:
    """Return a problem for each group that occurs in more than one of the user's splits."""
    groups: dict[str, dict[str, Example]] = defaultdict(dict)
    for example in examples:
        if example.group and example.split:
            groups[example.group].setdefault(example.split, example)
    return [
        f"group {group!r} is in "
        + " and ".join(f"{split} (row {example.row})" for split, example in splits.items())
        + ". Keep a group in one split."
        for group, splits in groups.items()
        if len(splits) > 1
    ]


def assign_splits(
    examples: Sequence[Example], duplicate_pairs: DuplicatePairs, seed: int
) -> list[str | None]:
    """Return each example's split, or None for a duplicate of a photo in a later split.

    The user's splits are kept. A photo without one follows its group or duplicate, and the rest
    are stratified 70:15:15. If the user gave no validation photos, they are taken from the
    training split, unless the dataset is small enough to be cross-validated.
    """
    group_splits = {
        example.group: example.split for example in examples if example.group and example.split
    }
    user_splits = [example.split or group_splits.get(example.group, "") for example in examples]
    non_test_count = len(user_splits) - user_splits.count("test")
    is_small = "val" not in user_splits and non_test_count < MIN_PHOTOS_TO_SPLIT
    lacks_val = "train" in user_splits and "val" not in user_splits
    fractions = (
        {"train": 1.0} if is_small or lacks_val else {"train": 0.70, "val": 0.15, "test": 0.15}
    )
    splits = _distribute_clusters(examples, duplicate_pairs, user_splits, fractions, seed)

    for component in _find_components(len(examples), duplicate_pairs):
        kept = _get_last_split(splits[index] for index in component)
        for index in component:
            splits[index] = kept if splits[index] == kept else "excluded"

    if lacks_val and not is_small:
        # Done last, so that an excluded duplicate no longer links its group to a test photo.
        fixed_splits = ["" if split == "train" else split for split in splits]
        train_pairs = [
            pair for pair in duplicate_pairs if not any(fixed_splits[index] for index in pair)
        ]
        candidates = [
            replace(example, group="") if split else example
            for example, split in zip(examples, fixed_splits, strict=True)
        ]
        splits = _distribute_clusters(
            candidates, train_pairs, fixed_splits, {"train": 0.85, "val": 0.15}, seed
        )
    return [split if split in SPLITS else None for split in splits]


def merge_duplicate_groups(
    examples: Sequence[Example], duplicate_pairs: DuplicatePairs
) -> list[Example]:
    """Return `examples` with a single group for those that a group or a duplicate connects."""
    grouped = list(examples)
    for cluster in _find_clusters(examples, duplicate_pairs):
        if len(cluster) > 1:
            name = max(examples[index].group for index in cluster) or examples[cluster[0]].path
            for index in cluster:
                grouped[index] = replace(examples[index], group=name)
    return grouped


def get_labels(examples: Sequence[Example]) -> Indices:
    return np.array([example.level for example in examples])


def get_group_ids(examples: Sequence[Example]) -> Indices:
    """Return each example's group as an integer. A photo without a group gets a unique id."""
    ids: dict[str | int, int] = {}
    keys = (example.group or index for index, example in enumerate(examples))
    return np.array([ids.setdefault(key, len(ids)) for key in keys])


def make_folds(levels: Indices, groups: Indices, count: int) -> list[tuple[Indices, Indices]]:
    """Return up to `count` pairs of train and validation indices, stratified and split by group.

    Every index is in exactly one validation fold. A single group gives no folds.
    """
    count = min(count, len(np.unique(groups)))
    if count < 2:
        return []
    strata = levels if np.bincount(levels).max() >= count else np.zeros_like(levels)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # A rare level can't be in every fold.
        return [pair for pair in splitter.split(levels, strata, groups) if len(pair[1])]


def get_unfold_indices(pairs: Sequence[tuple[Indices, Indices]]) -> Indices:
    """Return the indices that restore concatenated validation folds to the original order."""
    return np.concatenate([val_indices for _, val_indices in pairs]).argsort()


def _distribute_clusters(
    examples: Sequence[Example],
    duplicate_pairs: DuplicatePairs,
    user_splits: Sequence[str],
    fractions: Mapping[str, float],
    seed: int,
) -> list[str]:
    """Fill in the empty entries of `user_splits`, one cluster at a time."""
    # Clusters with a user's split come first, then the largest, which are hardest to balance.
    clusters = _find_clusters(examples, duplicate_pairs)
    np.random.default_rng(seed).shuffle(clusters)
    clusters.sort(
        key=lambda cluster: (not any(user_splits[index] for index in cluster), -len(cluster))
    )
    levels = get_labels(examples)
    counts: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(levels.max() + 1))
    splits = list(user_splits)
    for cluster in clusters:
        cluster_split = _get_last_split(user_splits[index] for index in cluster) or min(
            fractions, key=lambda split: counts[split][levels[cluster]].sum() / fractions[split]
        )
        for index in cluster:
            splits[index] = user_splits[index] or cluster_split
            counts[splits[index]][levels[index]] += 1
    return splits


def _get_last_split(splits: Iterable[str]) -> str:
    return max((split for split in splits if split in SPLITS), key=SPLITS.index, default="")


def _find_clusters(examples: Sequence[Example], duplicate_pairs: DuplicatePairs) -> list[list[int]]:
    first_indices: dict[str, int] = {}
    group_pairs = [
        (first_indices.setdefault(example.group, index), index)
        for index, example in enumerate(examples)
        if example.group
    ]
    return _find_components(len(examples), [*duplicate_pairs, *group_pairs])


def _find_components(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    sets = DisjointSet(range(count))
    for first, second in pairs:
        sets.merge(first, second)
    return sorted(sorted(subset) for subset in sets.subsets())
