"""Detects what registration can't: a cut, and new content in a view that seems not to move."""

import cv2
import numpy as np

from confabn.video.selection.registration import IDENTITY
from confabn.video.selection.thumbnail import Array, Thumbnail, sample_patches

_MIN_CUT_CORNERS = 20
_MIN_CUT_DIFFERENCE = 0.006
"""The median difference of coarse contrast. Sensor noise averages out to much less."""

_MIN_STRONG_CORNERS = 8
_MIN_CORNER_CONTRAST = 0.005
"""About one gray level."""

_BLUR_RADIUS = 12
_DARK_OFFSET = 64
"""Added to the local brightness, so that noise in shadows has little contrast."""
_CELL_SIZE = 30
_MIN_CONTRAST = 0.04
_MAX_CONTRAST_GAIN = 1.5
_MIN_CELL_FRACTION = 0.01
_MAX_CHANGED_FRACTION = 0.05
_MISALIGNMENT_KERNEL = np.ones((7, 7), np.uint8)


def is_cut(previous: Thumbnail, current: Thumbnail) -> bool:
    """For views that don't register: whether they differ, rather than lack texture."""
    if previous.size != current.size:
        return True
    difference = _compute_contrast(previous) - _compute_contrast(current)
    coarse = cv2.resize(difference, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return (
        float(np.median(np.abs(coarse))) > _MIN_CUT_DIFFERENCE
        and len(current.corners) >= _MIN_CUT_CORNERS
    )


def has_new_content(keyframe: Thumbnail, current: Thumbnail, to_keyframe: Array) -> bool:
    """Whether `current` shows detail that `keyframe` lacks, where the two overlap.

    The tracker follows the dominant motion. That may be a distant background, an overlay or a
    codec's frozen noise, while a defect passes in front of it.
    """
    contrast, keyframe_contrast = _compute_contrast(current), _compute_contrast(keyframe)
    is_new = np.abs(contrast) > _MIN_CONTRAST
    detailed_count = _count_cells(is_new)
    for matrix in (to_keyframe, IDENTITY):  # The identity explains overlays and the robot's parts.
        expected = cv2.warpPerspective(
            keyframe_contrast, matrix, current.size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        )
        minimum = np.minimum(cv2.erode(expected, _MISALIGNMENT_KERNEL), 0)
        maximum = np.maximum(cv2.dilate(expected, _MISALIGNMENT_KERNEL), 0)
        is_new &= (contrast < _MAX_CONTRAST_GAIN * minimum - _MIN_CONTRAST) | (
            contrast > _MAX_CONTRAST_GAIN * maximum + _MIN_CONTRAST
        )
    interior = np.zeros_like(keyframe.gray)
    interior[_BLUR_RADIUS:-_BLUR_RADIUS, _BLUR_RADIUS:-_BLUR_RADIUS] = 1
    is_new &= cv2.warpPerspective(
        interior, to_keyframe, current.size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    ).astype(bool)
    return _count_cells(is_new) > _MAX_CHANGED_FRACTION * detailed_count


def is_featureless(thumbnail: Thumbnail) -> bool:
    """Whether its texture is so faint that a codec may freeze it while the camera moves."""
    if len(thumbnail.corners) < _MIN_STRONG_CORNERS:
        return True
    smooth = cv2.blur(_compute_contrast(thumbnail), (3, 3))
    contrasts = sample_patches(smooth, thumbnail.corners).std((1, 2))
    return bool(np.count_nonzero(contrasts > _MIN_CORNER_CONTRAST) < _MIN_STRONG_CORNERS)


def _compute_contrast(thumbnail: Thumbnail) -> Array:
    gray = thumbnail.gray.astype(np.float32)
    mean = cv2.blur(gray, (2 * _BLUR_RADIUS + 1,) * 2)
    return (gray - mean) / (mean + _DARK_OFFSET)


def _count_cells(mask: Array) -> int:
    size = (mask.shape[1] // _CELL_SIZE, mask.shape[0] // _CELL_SIZE)
    fractions = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return int(np.count_nonzero(fractions > _MIN_CELL_FRACTION))
