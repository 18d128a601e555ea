"""The small gray copy of a frame, on which motion and sharpness are measured."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from confabn.photo import Region
from confabn.video.sources.frame import Gray

Array = NDArray[Any]

THUMBNAIL_SIZE = 480
"""The longer dimension. Distances in this package are in thumbnail pixels."""
PATCH_RADIUS = 7

_MIN_DIMENSION = 32
_MAX_CORNERS = 120
_MIN_ISOTROPY = 0.06
"""Of a corner's gradients: the eigenvalue ratio. A point on a straight edge slides along it."""
_PATCH_AXIS = np.arange(-PATCH_RADIUS, PATCH_RADIUS + 1, 2, dtype=np.float32)
_PATCH_OFFSETS = np.stack(np.meshgrid(_PATCH_AXIS, _PATCH_AXIS)).reshape(2, -1)


class Thumbnail:
    """Shows `region` of the frame, or the whole frame if `region` is None or outside it."""

    def __init__(self, gray: Gray, region: Region | None) -> None:
        x = y = 0
        if region and min(region) >= 0 and region.y < gray.shape[0] and region.x < gray.shape[1]:
            x, y, width, height = region
            gray = gray[y : y + max(1, height), x : x + max(1, width)]
        height, width = gray.shape
        scale = min(1, THUMBNAIL_SIZE / max(width, height))
        self.size = tuple(max(_MIN_DIMENSION, round(scale * length)) for length in (width, height))
        self.gray: Array = _resize(gray, self.size)
        x_scale, y_scale = self.size[0] / width, self.size[1] / height
        self.from_frame: Array = np.array(
            [[x_scale, 0, -x * x_scale], [0, y_scale, -y * y_scale], [0, 0, 1]]
        )
        """Maps pixels of the upright frame to pixels of the thumbnail."""

    @cached_property
    def texture(self) -> Array:
        """A band-pass image with uniform contrast, which exposure and vignetting don't change."""
        smooth = cv2.GaussianBlur(self.gray.astype(np.float32), (5, 5), 1)
        detail = smooth - cv2.blur(smooth, (25, 25))
        contrast = cv2.blur(np.abs(detail), (41, 41)) + 0.5
        return cv2.addWeighted(detail / contrast, 28, detail, 0, 128, dtype=cv2.CV_8U)

    @cached_property
    def corners(self) -> Array:
        """N × 2: the x and y of the points to track."""
        mask = np.zeros_like(self.gray)
        mask[PATCH_RADIUS:-PATCH_RADIUS, PATCH_RADIUS:-PATCH_RADIUS] = 1
        min_distance = max(4, (self.gray.size / _MAX_CORNERS) ** 0.5 / 2)
        found = cv2.goodFeaturesToTrack(
            self.texture, _MAX_CORNERS, 0.02, min_distance, mask=mask, blockSize=7
        )
        if found is None:
            return np.empty((0, 2), np.float32)
        points: Array = found.reshape(-1, 2)
        patches = sample_patches(self.texture, points)
        gradients = np.stack([np.gradient(patches, axis=axis) for axis in (1, 2)], 1)
        gradients = gradients.reshape(len(points), 2, -1)
        minor, major = np.linalg.eigvalsh(gradients @ gradients.transpose(0, 2, 1)).T
        return points[minor > _MIN_ISOTROPY * major]


def sample_patches(image: Array, points: Array) -> Array:
    """Returns every second pixel around each point, interpolated, as N × 8 × 8 floats."""
    x, y = points.astype(np.float32).T[..., None] + _PATCH_OFFSETS[:, None]
    patches = cv2.remap(image, np.ascontiguousarray(x), np.ascontiguousarray(y), cv2.INTER_LINEAR)
    return patches.reshape(len(points), len(_PATCH_AXIS), -1).astype(np.float32)


def _resize(gray: Gray, size: tuple[int, ...]) -> Array:
    """Resizes a rotated view in its stored layout, which saves a full-size transposition."""
    if abs(gray.strides[1]) > abs(gray.strides[0]):
        return np.ascontiguousarray(_resize(gray.T, size[::-1]).T)
    flipped_axes = tuple(axis for axis in (0, 1) if gray.strides[axis] < 0)
    resized: Array = np.flip(gray, flipped_axes)
    while resized.shape[1] >= 2 * size[0] and resized.shape[0] >= 2 * size[1]:
        # OpenCV vectorizes only a factor of 2.
        half_size = (resized.shape[1] // 2, resized.shape[0] // 2)
        resized = cv2.resize(resized, half_size, interpolation=cv2.INTER_LINEAR)
    resized = cv2.resize(resized, size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(np.flip(resized, flipped_axes))
