"""Gives each defect one `defect_id` in all the keyframes that show it.

An id is final once assigned, so that outcomes can be streamed. A finding takes an earlier
finding's id only if their keyframes register and their shapes coincide.
"""

from dataclasses import replace
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from confabn.assessment import MAX_FINDINGS, Assessment
from confabn.video.selection.registration import is_inside, transform_points
from confabn.video.selection.thumbnail import Array
from confabn.video.selection.track import MAX_KEYFRAMES, Keyframe
from confabn.video.shapes import Shape, build_shapes, compute_proximity

_MIN_MATCHED_FRACTION = 0.5
_MIN_MATCHED_POINTS = 4
_CERTAIN_LINE_POINTS = 20
"""Centerlines that coincide along this many points are one crack. Crossing ones share few."""


class _GradedKeyframe(NamedTuple):
    size: tuple[int, ...]
    defects: list[tuple[int, Shape]]


class DefectTracker:
    """For the assessments of one model in one video. Ids count from 1."""

    def __init__(self) -> None:
        self._keyframes: dict[int, _GradedKeyframe] = {}
        self._new_ids = count(1)

    def assign_ids(self, keyframe: Keyframe, assessment: Assessment) -> Assessment:
        source, thumbnail, _ = keyframe.frame
        groups = _group_findings(
            assessment, build_shapes(assessment, source.region, thumbnail.from_frame)
        )
        shapes = [shape for _, shape in groups]
        # At the limit, the last finding holds all remaining cracks, so it must match none of them.
        if len(shapes) >= MAX_FINDINGS and shapes[-1].is_line:
            shapes.pop()
        ids = self._match_shapes(shapes, keyframe)
        self._keyframes[source.index] = _GradedKeyframe(
            thumbnail.size, list(zip(ids, shapes, strict=True))
        )
        ids += [next(self._new_ids) for _ in groups[len(shapes) :]]
        if len(self._keyframes) > MAX_KEYFRAMES:
            del self._keyframes[next(iter(self._keyframes))]

        findings = list(assessment.findings)
        for defect_id, (indices, shape) in zip(ids, groups, strict=True):
            for index in indices:
                if (new_length := findings[index].length_px) is not None:
                    new_length *= self._compute_new_fraction(shape, defect_id, keyframe)
                findings[index] = findings[index]._replace(
                    defect_id=defect_id, new_length_px=new_length and round(new_length, 1)
                )
        return replace(assessment, findings=tuple(findings))

    def _compute_new_fraction(self, shape: Shape, defect_id: int, keyframe: Keyframe) -> float:
        """Of a centerline's points: those that no earlier keyframe has under `defect_id`."""
        is_new = np.ones(len(shape.points), bool)
        for frame_index, to_earlier in keyframe.links.items():
            if earlier := self._keyframes.get(frame_index):
                points = transform_points(to_earlier, shape.points)
                for earlier_id, other in earlier.defects:
                    if earlier_id == defect_id and other.is_line and other is not shape:
                        is_new &= compute_proximity(points, other.points, shape.tolerance) == 0
        return float(is_new.mean())

    def _match_shapes(self, shapes: list[Shape], keyframe: Keyframe) -> list[int]:
        matches = []
        for frame_index, to_earlier in keyframe.links.items():
            if earlier := self._keyframes.get(frame_index):
                for index, shape in enumerate(shapes):
                    for defect_id, earlier_shape in earlier.defects:
                        if score := _score_match(shape, earlier_shape, to_earlier, earlier.size):
                            is_line = shape.is_line and earlier_shape.is_line
                            matches.append((is_line, score, index, defect_id))
        ids: dict[int, int] = {}
        for is_line, _, index, defect_id in sorted(matches, reverse=True):
            # An earlier finding may hold several defects. Only pieces of one line share its id.
            if index not in ids and all(
                is_line and shapes[other].is_line and not shapes[other].is_alongside(shapes[index])
                for other in ids
                if ids[other] == defect_id
            ):
                ids[index] = defect_id
        return [ids.get(index) or next(self._new_ids) for index in range(len(shapes))]


def _group_findings(assessment: Assessment, shapes: list[Shape]) -> list[tuple[list[int], Shape]]:
    """Joins touching boxes, since a large stain is reported in parts.

    A box of the worst level stays apart from milder ones, as a hole does from the stain around it.
    """
    is_worst = [finding.level == assessment.levels[-1] for finding in assessment.findings]
    labels = list(range(len(shapes)))
    for first, second in combinations(range(len(shapes)), 2):
        if (
            labels[first] != labels[second]
            and is_worst[first] == is_worst[second]
            and shapes[first].is_touching(shapes[second])
        ):
            old, new = labels[second], labels[first]
            labels = [new if label == old else label for label in labels]
    groups = []
    for label in dict.fromkeys(labels):
        indices = [index for index, other in enumerate(labels) if other == label]
        points = np.concatenate([shapes[index].points for index in indices])
        groups.append((indices, shapes[indices[0]]._replace(points=points)))
    return groups


def _score_match(shape: Shape, earlier: Shape, to_earlier: Array, size: tuple[int, ...]) -> float:
    """Compares the parts that both keyframes show. Returns 0 unless they are the same defect."""
    tolerance = max(shape.tolerance, earlier.tolerance)
    counts, fractions, proximity_sums = [], [], []
    for first, second, matrix in (
        (shape, earlier, to_earlier),
        (earlier, shape, np.linalg.inv(to_earlier)),
    ):
        points = transform_points(matrix, first.points)
        points = points[is_inside(points, size)]
        proximity = compute_proximity(points, second.points, tolerance)
        if not (matched_count := np.count_nonzero(proximity)):
            return 0
        counts.append(matched_count)
        proximity_sums.append(float(proximity.sum()))
        fractions.append(matched_count / len(points))
    min_count = min(_MIN_MATCHED_POINTS, len(shape.points), len(earlier.points))
    is_contained = max(fractions) >= _MIN_MATCHED_FRACTION and max(counts) >= min_count
    if shape.is_line and earlier.is_line:
        is_match = is_contained or min(counts) >= _CERTAIN_LINE_POINTS
        return min(proximity_sums) if is_match else 0  # Of parallel cracks, the nearest wins.
    return fractions[0] * fractions[1] * min(counts) ** 0.5 if is_contained else 0
