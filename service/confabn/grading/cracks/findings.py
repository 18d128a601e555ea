"""Builds a finding for each traced crack, in pixels of the upright photo."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from confabn.array_types import Numbers, Pixels
from confabn.assessment import (
    DISTRESS_THRESHOLD,
    MAX_FINDINGS,
    Assessment,
    Centerline,
    Finding,
    Point,
)
from confabn.grading.cracks.centerlines import Branch, TracedCrack, trace_centerlines
from confabn.grading.cracks.width_classes import MIN_MEASURABLE_WIDTH
from confabn.grading.cracks.widths import measure_widths
from confabn.grading.scan.findings import compute_score
from confabn.photo import Region

_TARGET_POINT_COUNT = 180
"""For all of a photo's centerlines. It keeps a row of a Parquet file under 1 kB."""
_MAX_TOLERANCE = 0.0015
"""How far simplification may move a centerline, as a fraction of the photo's long side."""
_MIN_TRACED_FRACTION = 0.5
"""Of the map's distress cells. With less near a centerline, a crack has probably been missed."""
_TRACED_RADIUS = 3
"""In cells."""


class _Crack(NamedTuple):
    polylines: list[Numbers]
    length: float
    width: float
    priority: float


def trace_findings(
    luminance: Pixels, region: Region, assessment: Assessment
) -> tuple[tuple[Finding, ...], bool]:
    """Returns the cracks, worst first, and whether they account for the attention map's distress.

    `luminance` shows `region` of the upright photo. `assessment` has boxes as its findings.
    """
    traced = trace_centerlines(luminance, assessment.attention_map)
    if not traced:
        return (), False
    factors = np.array(region[2:]) / luminance.shape[::-1]
    cracks = []
    for crack, width in zip(traced, measure_widths(luminance, traced), strict=True):
        polylines = [_convert_to_polyline(branch, factors, region) for branch in crack.branches]
        length = float(sum(np.hypot(*np.diff(line, axis=0).T).sum() for line in polylines))
        measured_width = width * float(factors.mean()) if width >= MIN_MEASURABLE_WIDTH else 0
        # A long line with high attention is the most likely to be a crack.
        priority = crack.attention * length / (length + 0.05 * max(region[2:]))
        cracks.append(_Crack(polylines, length, measured_width, priority))
    cracks = _limit_points(_limit_count(cracks), _MAX_TOLERANCE * max(region[2:]))
    findings = [
        _build_finding(crack, region, assessment, is_first=not index)
        for index, crack in enumerate(cracks)
    ]
    findings.sort(key=lambda finding: -finding.score)
    return tuple(findings), _covers_distress(traced, luminance.shape, assessment.attention_map)


def _convert_to_polyline(branch: Branch, factors: Numbers, region: Region) -> Numbers:
    """Returns its vertices, to half a pixel. This also drops the jitter that adds to a length."""
    tolerance = max(1.0, float(branch.scales.min()) ** 0.5, float(np.median(branch.scales)) / 4)
    positions = (
        np.clip((_simplify(branch.positions, tolerance) + 0.5) * factors, 0, region[2:])
        + region[:2]
    )
    return np.round(2 * positions) / 2


def _simplify(vertices: Numbers, tolerance: float) -> Numbers:
    simplified = cv2.approxPolyDP(vertices.astype(np.float32), tolerance, False)[:, 0]
    return simplified if len(simplified) > 1 else vertices[[0, -1]]


def _limit_points(cracks: list[_Crack], max_tolerance: float) -> list[_Crack]:
    """Simplifies the polylines only as far as `_TARGET_POINT_COUNT` needs. Lengths are kept."""
    simplified = cracks
    for tolerance in (max_tolerance / 2, 0.75 * max_tolerance, max_tolerance):
        if sum(len(line) for crack in simplified for line in crack.polylines) > _TARGET_POINT_COUNT:
            simplified = [
                crack._replace(polylines=[_simplify(line, tolerance) for line in crack.polylines])
                for crack in cracks
            ]
    return simplified


def _limit_count(cracks: list[_Crack]) -> list[_Crack]:
    """By priority. Any beyond `MAX_FINDINGS` are merged into the last, but never the widest."""
    cracks = sorted(cracks, key=lambda crack: -crack.priority)
    if len(cracks) <= MAX_FINDINGS:
        return cracks
    widest = max(range(len(cracks)), key=lambda index: cracks[index].width)
    cracks.insert(min(widest, MAX_FINDINGS - 2), cracks.pop(widest))
    separate, merged = cracks[: MAX_FINDINGS - 1], cracks[MAX_FINDINGS - 1 :]
    polylines = [polyline for crack in merged for polyline in crack.polylines]
    length, width = sum(crack.length for crack in merged), max(crack.width for crack in merged)
    return [*separate, _Crack(polylines, length, width, priority=0)]


def _build_finding(
    crack: _Crack, region: Region, assessment: Assessment, *, is_first: bool
) -> Finding:
    """Its level is that of the worst box that it meets. The first takes the worst of all boxes."""
    vertices, margin = np.concatenate(crack.polylines), 1 + crack.width / 2
    left, top = np.maximum(vertices.min(axis=0) - margin, region[:2]).astype(int).tolist()
    limits = (region.x + region.width, region.y + region.height)
    right, bottom = map(math.ceil, np.minimum(vertices.max(axis=0) + margin, limits))
    levels = [
        assessment.levels.index(level)
        for (x, y, width, height), level, *_ in assessment.findings
        if is_first or (x < right and left < x + width and y < bottom and top < y + height)
    ]
    level = max(levels, default=1)
    return Finding(
        Region(left, top, right - left, bottom - top),
        assessment.levels[level],
        compute_score(level, len(assessment.levels), crack.priority),
        tuple(Centerline(tuple(map(Point._make, line.tolist()))) for line in crack.polylines),
        length_px=round(crack.length, 1),
        width_px=round(crack.width, 1) or None,
        too_thin=not crack.width,
    )


def _covers_distress(cracks: list[TracedCrack], shape: tuple[int, ...], attention: Numbers) -> bool:
    cells_per_pixel = np.array(attention.shape[::-1]) / shape[::-1]
    polylines = [
        (branch.positions * cells_per_pixel).astype(np.int32)
        for crack in cracks
        for branch in crack.branches
    ]
    is_traced = np.zeros(attention.shape, np.uint8)
    cv2.polylines(is_traced, polylines, False, 1, 2 * _TRACED_RADIUS)
    is_distress = attention > DISTRESS_THRESHOLD
    return bool(is_traced[is_distress].sum() >= _MIN_TRACED_FRACTION * is_distress.sum())
