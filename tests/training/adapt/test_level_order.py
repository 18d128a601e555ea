from itertools import permutations

import pytest

from confabn.errors import ConfabnError
from confabn_training.adapt.level_order import validate_level_names

MODEL_LEVELS = ("good", "fair", "poor", "severe")


@pytest.mark.parametrize(
    "levels",
    [
        *(",".join(order) for order in permutations(MODEL_LEVELS) if order != MODEL_LEVELS),
        "SEVERE, Poor ,fair,ｇｏｏｄ",
        "poor,fair",
        "new,poor,worn,fair,failed",
        "severe,moderate,light,none",
        "bad,worn,good",
    ],
)
def test_contradictory_order_is_rejected(levels):
    with pytest.raises(ConfabnError, match=r"contradicts the order.*good,fair,poor,severe"):
        validate_level_names(levels.split(","), MODEL_LEVELS)


def test_spacing_and_number_format_do_not_hide_a_reordering():
    with pytest.raises(ConfabnError):
        validate_level_names(("CS2", "cs_1", "x"), ("CS 1", "CS 2", "CS 3"))
    with pytest.raises(ConfabnError):
        validate_level_names(("02", "1.0", "3"), ("1", "2", "3"))


@pytest.mark.parametrize(
    "levels", ["Good,Fair,Poor,Severe", "good,severe", "new,good,poor,severe,failed", "D,C,B,A"]
)
def test_consistent_order_is_accepted(levels):
    assert validate_level_names(levels.split(","), MODEL_LEVELS) is None
