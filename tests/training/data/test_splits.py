from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from confabn_training.data.labels import Example
from confabn_training.data.splits import (
    assign_splits,
    find_group_leaks,
    get_group_ids,
    make_folds,
    merge_duplicate_groups,
)
from tests.support.fuzzing import seeded


@pytest.fixture
def always_split(monkeypatch):
    """Lower the threshold, so that a dataset of any size gets validation and test splits."""
    monkeypatch.setattr("confabn_training.data.splits.MIN_PHOTOS_TO_SPLIT", 0)


@seeded
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["", "", *"abcdef"])), min_size=1),
    st.data(),
)
def test_groups_and_duplicates_never_cross_a_split(always_split, rows, data):
    examples = [Example("", level, group) for level, group in rows]
    index = st.integers(0, len(rows) - 1)
    duplicate_pairs = data.draw(st.lists(st.tuples(index, index), max_size=5))
    splits = assign_splits(examples, duplicate_pairs, seed=0)
    assert set(splits) <= {"train", "val", "test"}
    assert all(splits[first] == splits[second] for first, second in duplicate_pairs)
    groups = {
        (example.group, split)
        for example, split in zip(examples, splits, strict=True)
        if example.group
    }
    assert len(groups) == len(dict(groups))


def test_splits_are_stratified_by_level(always_split):
    levels = [0] * 200 + [1] * 20
    splits = assign_splits([Example("", level) for level in levels], [], seed=1)
    counts = Counter(zip(levels, splits, strict=True))
    assert [counts[0, split] for split in ("train", "val", "test")] == [140, 30, 30]
    assert [counts[1, split] for split in ("train", "val", "test")] == [14, 3, 3]


def test_user_splits_are_kept_and_duplicate_of_test_photo_is_excluded():
    user_splits = ["train", "train", "val", "test", ""]
    examples = [
        Example("", 0, group, split) for group, split in zip("abcdc", user_splits, strict=True)
    ]
    assert assign_splits(examples, [(1, 3)], seed=0) == ["train", None, "val", "test", "val"]


def test_missing_validation_split_is_taken_from_training(always_split):
    examples = [Example("", 0, split="train")] * 20 + [Example("", 0, split="test")] * 2
    assert Counter(assign_splits(examples, [], seed=0)) == {"train": 17, "val": 3, "test": 2}


def test_small_dataset_trains_on_all_but_test_photos():
    examples = [Example("", 0)] * 499 + [Example("", 0, split="test")] * 9
    assert Counter(assign_splits(examples, [], seed=0)) == {"train": 499, "test": 9}
    assert "val" in assign_splits([*examples, Example("", 0)], [], seed=0)


def test_excluded_duplicate_leaves_its_group_in_training(always_split):
    examples = [Example("", 0, f"pier {index // 5}", "train") for index in range(40)]
    examples += [Example("", 0, "pier 0"), Example("", 0, "deck", "test")]
    for duplicate_index in (0, 40):
        splits = assign_splits(examples, [(duplicate_index, 41)], seed=0)
        others = [index for index, split in enumerate(splits) if split not in ("train", "val")]
        assert others == [duplicate_index, 41]
        assert splits[duplicate_index] is None
        assert len({splits[index] for index in (*range(5), 40) if index != duplicate_index}) == 1


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["", *"abcdef"])), min_size=2))
def test_folds_partition_photos_without_group_or_duplicate_leaks(rows):
    examples = [Example(f"{index}.jpg", level, group) for index, (level, group) in enumerate(rows)]
    groups = get_group_ids(merge_duplicate_groups(examples, [(0, 1)]))
    splits = make_folds(np.array([level for level, _ in rows]), groups, 5)
    assert groups[0] == groups[1]
    held_out_indices = sorted(row for _, val_indices in splits for row in val_indices)
    assert held_out_indices == (list(range(len(rows))) if groups.max() else [])
    assert all(
        len(train_indices) and set(groups[train_indices]).isdisjoint(groups[val_indices])
        for train_indices, val_indices in splits
    )


def test_group_in_two_splits_is_reported():
    examples = [Example("", 0, "pier", "train", row=2), Example("", 0, "pier", "test", row=9)]
    assert "train (row 2) and test (row 9)" in find_group_leaks(examples)[0]
