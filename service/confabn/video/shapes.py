"""Represents findings as sets of points in thumbnail pixels, so that they can be compared."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from confabn.assessment import DISTRESS_THRESHOLD, Assessment, Finding
from confabn.photo import Region
from confabn.video.selection.registration import transform_points
from confabn.video.selection.thumbnail import Array

_LINE_SPACING, _LINE_TOLERANCE = 1.0, 2.0
_AREA_SPACING, _AREA_TOLERANCE = 5, 4.0
_MIN_ALONGSIDE_FRACTION = 0.5


class Shape(NamedTuple):
    points: Array
    """N × 2: along a crack's centerlines, or else on a grid over the distress in the box."""
    is_line: bool
    core: Array
    """The points of the largest connected part. A box's padding may clip a neighboring stain."""

    @property
    def tolerance(self) -> float:
        """The distance within which two points coincide."""
        return _LINE_TOLERANCE if self.is_line else _AREA_TOLERANCE

    def is_touching(self, other: "Shape") -> bool:
        """False for centerlines: the tracer has already joined those that are one crack."""
        if self.is_line or other.is_line:
            return False
        return bool(compute_proximity(self.core, other.core, _AREA_TOLERANCE).any())

    def is_alongside(self, other: "Shape") -> bool:
        """Whether the two run side by side, rather than end to end."""
        shorter, longer = sorted((self.points, other.points), key=len)
        axis = np.linalg.eigh(np.cov(longer.T)).eigenvectors[:, -1]
        offsets, extent = shorter @ axis, longer @ axis
        is_within = (offsets > extent.min()) & (offsets < extent.max())
        return bool(is_within.mean() > _MIN_ALONGSIDE_FRACTION)


def build_shapes(assessment: Assessment, region: Region | None, from_frame: Array) -> list[Shape]:
    """`from_frame` maps the frame's pixels to the thumbnail's."""
    region = region or Region(0, 0, assessment.photo_width, assessment.photo_height)
    return [
        _sample_centerlines(finding, from_frame)
        if finding.centerlines
        else _sample_area(finding, assessment, region, from_frame)
        for finding in assessment.findings
    ]


def compute_proximity(points: Array, others: Array, tolerance: float) -> Array:
    """For each point: 1 on any of `others`, falling to 0 at a distance of `tolerance`."""
    is_near = np.all(
        (points > others.min(0) - tolerance) & (points < others.max(0) + tolerance), axis=1
    )
    proximity = np.zeros(len(points))
    if is_near.any():
        queries, targets = points[is_near].astype(np.float32), others.astype(np.float32)
        distances, _ = cv2.batchDistance(queries, targets, cv2.CV_32F, K=1)
        proximity[is_near] = np.maximum(0, 1 - distances.ravel() / tolerance)
    return proximity


def _sample_centerlines(finding: Finding, from_frame: Array) -> Shape:
    samples = []
    for centerline in finding.centerlines:
        vertices = transform_points(from_frame, np.array(centerline.points))
        lengths = np.cumsum([0, *(np.hypot(*(end - start)) for start, end in pairwise(vertices))])
        offsets = np.linspace(0, lengths[-1], 2 + int(lengths[-1] / _LINE_SPACING))
        samples.append(np.stack([np.interp(offsets, lengths, axis) for axis in vertices.T], 1))
    points = np.concatenate(samples)
    return Shape(points, True, points)


def _sample_area(
    finding: Finding, assessment: Assessment, region: Region, from_frame: Array
) -> Shape:
    """A box is padded and may be mostly sound, so the attention map gives the shape within it."""
    x, y, width, height = finding.region
    corners = transform_points(from_frame, np.array([[x, y], [x + width, y + height]]))
    axes = [
        _AREA_SPACING * np.arange(np.ceil(start), np.floor(end) + 1)
        for start, end in corners.T / _AREA_SPACING
    ]
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    if not len(points):
        center = corners.mean(0, keepdims=True)
        return Shape(center, False, center)
    map_size = np.array(assessment.attention_map.shape[::-1])
    in_frame = transform_points(np.linalg.inv(from_frame), points)
    cells = ((in_frame - region[:2]) / np.maximum(region[2:], 1) * map_size).astype(int)
    columns, rows = np.clip(cells, 0, map_size - 1).T
    is_distress = assessment.attention_map[rows, columns] > DISTRESS_THRESHOLD
    if not is_distress.any():
        return Shape(points, False, points)
    _, labels = cv2.connectedComponents(is_distress.reshape(len(axes[1]), -1).astype(np.uint8))
    labels = labels.ravel()
    return Shape(
        points[is_distress], False, points[labels == np.bincount(labels[is_distress]).argmax()]
    )
