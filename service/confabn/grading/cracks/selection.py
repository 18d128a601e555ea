"""Decides which dark lines are cracks, from the attention map and their shape.

A point's support is its attention, in units of a seed's: the least that a crack must pass through.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from confabn.array_types import Numbers
from confabn.grading.cracks.linking import Indices, link_points
from confabn.grading.cracks.ridges import RidgePoints

_THRESHOLDS = (0.0, 0.15, 1.5, 3.0), (3.2, 2.6, 1.9, 1.5)
"""Support, and the strength above which a line with that support counts as a crack."""
_MIN_THRESHOLD_FRACTION = 0.65
"""A weaker point could not even help to cross a gap."""
_SEARCH_RADIUS = 10
"""How far the thinnest cracks are followed beyond the seeds, in cells of the map."""
_MAX_POINTS = 40_000
"""Bounds the time, the memory and the response for a photo that is covered in lines."""
_MIN_MEAN_SUPPORT = 1.5
"""A crack needs this, unless the length of its seeds is among the photo's greatest."""
_MAX_STUB_GAPS = 4
"""A branch shorter than this many gaps needs seeds in its outer half, or it is a crossing line."""
_JOINT_TOLERANCE, _MIN_JOINT_LENGTH = 2, 60
"""A joint stays within this many pixels of a straight line, for this many."""
_JOINT_SUPPORT = 2.5
"""A straight stretch with this support is a crack nonetheless."""
_MIN_OPEN_CONTRAST, _CONTRAST_RATIO, _MIN_COSINE = 0.2, 1.4, 0.75


def compute_min_strengths(support: Numbers) -> Numbers:
    """For each cell. It is infinite beyond `_SEARCH_RADIUS` from a seed."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _SEARCH_RADIUS + 1,) * 2)
    is_searched = cv2.dilate((support >= 1).astype(np.uint8), kernel)
    thresholds = np.interp(cv2.dilate(support, np.ones((3, 3), np.uint8)), *_THRESHOLDS)
    return np.where(is_searched, _MIN_THRESHOLD_FRACTION * thresholds, np.inf).astype(np.float32)


def select_cracks(points: RidgePoints, support: Numbers, max_gap: float) -> list[list[Indices]]:
    """Returns each crack's branches, as indices into `points`."""
    thresholds, is_seed = np.interp(support, *_THRESHOLDS).astype(np.float32), support >= 1

    def link_seeded(indices: Indices) -> list[list[Indices]]:
        trees = link_points(points.select(indices), thresholds[indices], max_gap)
        cracks = [[indices[path] for path in paths] for paths in trees]
        return [paths for paths in cracks if is_seed[np.concatenate(paths)].any()]

    def is_stub(branch: Indices) -> bool:
        is_short = math.dist(*points.positions[branch[[0, -1]]]) < _MAX_STUB_GAPS * max_gap
        return is_short and bool(is_seed[branch[: (len(branch) + 1) // 2]].mean() <= 0.5)

    fractions = points.strengths / thresholds
    count = min(_MAX_POINTS, np.count_nonzero(fractions > _MIN_THRESHOLD_FRACTION))
    ranks = np.minimum(fractions, 2) + is_seed * (fractions > 1)
    is_crack = np.zeros(len(support), np.bool_)
    for longest, *branches in link_seeded(np.sort(np.argsort(-ranks)[:count])):
        nodes = np.concatenate([longest, *branches])
        seed_contrast = float(np.median(points.contrasts[nodes[is_seed[nodes]]]))
        for path in (longest, *(branch for branch in branches if not is_stub(branch))):
            is_joint = _find_joints(points.select(path), support[path], seed_contrast)
            is_crack[path[~is_joint]] = True

    # Removing a joint may split a crack, or leave a line that has no seed of its own.
    cracks = link_seeded(np.flatnonzero(is_crack))
    crack_nodes = [np.concatenate(paths) for paths in cracks]
    seed_lengths = [points.scales[nodes] @ is_seed[nodes] for nodes in crack_nodes]
    max_length = max(seed_lengths, default=0)
    return [
        paths
        for paths, nodes, length in zip(cracks, crack_nodes, seed_lengths, strict=True)
        if length >= max_length / 2 or support[nodes].mean() >= _MIN_MEAN_SUPPORT
    ]


def _find_joints(path: RidgePoints, support: Numbers, seed_contrast: float) -> NDArray[np.bool_]:
    """Marks the long, straight stretches that the map doesn't support: joints and formwork lines.

    A stretch is spared if it continues an open crack: as dark, or darker and in its direction.
    """
    scale = float(np.median(path.scales)) ** 0.5
    vertices = cv2.approxPolyDP(path.positions, _JOINT_TOLERANCE * scale, False)[:, 0]
    is_joint = np.zeros(len(support), np.bool_)
    seeds = path.positions[support >= 1]
    heading = seeds[-1] - seeds[0] if len(seeds) else np.zeros(2)
    for ends in pairwise(vertices.tolist()):
        if math.dist(*ends) < _MIN_JOINT_LENGTH * scale:
            continue
        first, last = sorted(int((path.positions == end).all(axis=1).argmax()) for end in ends)
        contrast, direction = np.median(path.contrasts[first:last]), np.subtract(*ends)
        is_aligned = abs(direction @ heading) > _MIN_COSINE * math.dist(*ends) * np.hypot(*heading)
        is_continuation = contrast > max(_MIN_OPEN_CONTRAST, seed_contrast / _CONTRAST_RATIO) and (
            is_aligned or contrast < _CONTRAST_RATIO * seed_contrast
        )
        is_supported = np.median(support[first:last]) >= _JOINT_SUPPORT
        is_joint[first + 1 : last] = not (is_supported or is_continuation)
    return is_joint
