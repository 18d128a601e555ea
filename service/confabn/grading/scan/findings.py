"""Derives the findings and the extent of distress from a photo's maps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from confabn.assessment import DISTRESS_THRESHOLD, MAX_FINDINGS, Finding
from confabn.grading.scan.view_results import Maps
from confabn.imaging.views import RelativeBox
from confabn.photo import Region

_PADDING = 0.09
"""Padding of a box, as a fraction of `max_box_size`: the map marks only a defect's center."""
_MIN_FILL = 0.02
"""A later box that fills less than this fraction of `max_box_size` is dropped as a remnant."""


class DistressBox(NamedTuple):
    box: RelativeBox
    level: int
    priority: float


def compute_extent(maps: Maps) -> float:
    return np.count_nonzero(maps.attention > DISTRESS_THRESHOLD) / maps.attention.size


def find_boxes(maps: Maps, max_box_size: tuple[float, float]) -> list[DistressBox]:
    """Returns the boxes around distress with their levels, by descending priority.

    `max_box_size` limits a box's cells to these fractions of the width and height. A hole in a
    large stain thus gets its own box, and a crack gets a sequence of boxes.
    """
    height, width = maps.attention.shape
    x_radius, y_radius = max_box_size[0] * width / 2, max_box_size[1] * height / 2
    min_cell_count = _MIN_FILL * 4 * x_radius * y_radius
    x_padding, y_padding = _PADDING * max_box_size[0], _PADDING * max_box_size[1]

    is_distress = maps.attention > DISTRESS_THRESHOLD
    is_distress.flat[maps.priority.argmax()] = True
    # The priority of each distress cell that no box has taken yet, and -inf elsewhere.
    remaining = np.where(is_distress, maps.priority, -np.inf)
    remaining_count = np.count_nonzero(is_distress)
    boxes: list[DistressBox] = []
    while len(boxes) < MAX_FINDINGS and remaining_count > (min_cell_count if boxes else 0):
        peak = row, column = divmod(int(remaining.argmax()), width)
        # The peak may lie at the edge of its patch, so the box is centered on the centroid.
        rows, columns = _get_window(row, y_radius), _get_window(column, x_radius)
        ys, xs = _list_cells(is_distress[rows, columns])
        rows = _get_window((sum(ys) + rows.start * len(ys)) / len(ys), y_radius)
        columns = _get_window((sum(xs) + columns.start * len(xs)) / len(xs), x_radius)
        ys, xs = _list_cells(is_distress[rows, columns])
        if not boxes or len(ys) > min_cell_count:
            left, right = columns.start + min(xs), columns.start + max(xs) + 1
            top, bottom = rows.start + ys[0], rows.start + ys[-1] + 1
            box = RelativeBox(left / width, top / height, right / width, bottom / height)
            level, priority = round(maps.levels.item(peak)), maps.priority.item(peak)
            boxes.append(DistressBox(box.expand(x_padding, y_padding), level, priority))
        is_distress[rows, columns], remaining[rows, columns] = False, -np.inf
        remaining_count -= len(ys)
    return boxes


def _get_window(center: float, radius: float) -> slice:
    """The nonnegative indices within `radius` of `center`."""
    first, last = round(center - radius), round(center + radius)
    return slice(max(0, first + (center - first > radius)), last + (last - center <= radius))


def _list_cells(mask: NDArray[np.bool_]) -> tuple[list[int], list[int]]:
    """The rows and columns of the true cells, in row-major order."""
    rows, columns = mask.nonzero()
    return rows.tolist(), columns.tolist()


def build_findings(
    boxes: list[DistressBox],
    region: Region,
    min_first_level: int,
    max_level: int,
    level_names: tuple[str, ...],
) -> tuple[Finding, ...]:
    """Worst first. The first is at least `min_first_level`, and none exceeds `max_level`."""
    findings = []
    for index, (box, box_level, priority) in enumerate(boxes):
        level = min(max(box_level, 1, min_first_level * (index == 0)), max_level)
        score = compute_score(level, len(level_names), priority)
        findings.append(Finding(convert_to_region(box, region), level_names[level], score))
    return tuple(sorted(findings, key=lambda finding: -finding.score))


def compute_score(level: int, level_count: int, priority: float) -> float:
    """Ranks by `level`, then by `priority` (0 to 1). It is rounded to float32, as in the proto."""
    return float(np.float32((level - 1 + min(max(priority, 1e-4), 1)) / (level_count - 1)))


def convert_to_region(box: RelativeBox, region: Region) -> Region:
    """Converts `box`, which is relative to `region`, to pixels of the upright photo."""
    left, top = int(box.left * region.width), int(box.top * region.height)
    right, bottom = round(box.right * region.width), round(box.bottom * region.height)
    return Region(region.x + left, region.y + top, max(1, right - left), max(1, bottom - top))
