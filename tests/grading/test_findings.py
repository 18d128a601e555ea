"""Boxes around distress, from synthetic maps."""

import numpy as np
import pytest

from confabn.grading.scan.findings import find_boxes
from confabn.grading.scan.view_results import Maps

GRID_SIZE = 20
MAX_BOX_SIZE = (0.2, 0.2)
"""A radius of 2 cells."""


def find_cell_ranges(attention):
    """Each box as (left, top, right, bottom) in cells. Rounding removes the padding."""
    boxes = find_boxes(Maps(attention, attention, np.ones_like(attention)), MAX_BOX_SIZE)
    return [tuple(round(GRID_SIZE * edge) for edge in box) for box, *_ in boxes]


@pytest.mark.parametrize("offset", [0, 7, 15])
def test_box_includes_cells_at_exactly_its_radius(offset):
    attention = np.zeros((GRID_SIZE, GRID_SIZE), np.float32)
    attention[offset : offset + 5, offset : offset + 5] = 0.6
    attention[offset + 2, offset + 2] = 0.9
    assert find_cell_ranges(attention) == [(offset, offset, offset + 5, offset + 5)]


def test_box_moves_from_peak_to_centroid_and_boxes_are_in_priority_order():
    attention = np.zeros((GRID_SIZE, GRID_SIZE), np.float32)
    attention[1:3, 1:3] = 0.7
    attention[10:14, 12:16] = 0.6
    attention[10, 12] = 0.9
    assert find_cell_ranges(attention) == [(12, 10, 16, 14), (1, 1, 3, 3)]


def test_map_below_threshold_has_one_box_at_its_peak():
    attention = np.zeros((GRID_SIZE, GRID_SIZE), np.float32)
    attention[4, 9] = 0.3
    assert find_cell_ranges(attention) == [(9, 4, 10, 5)]
