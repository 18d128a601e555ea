"""Tracks the camera's motion from one frame to the next."""

from functools import partial

import numpy as np

from confabn.video.selection.registration import (
    IDENTITY,
    Registration,
    compute_correlation,
    estimate_translation,
    register_views,
    transform_points,
)
from confabn.video.selection.thumbnail import Array, Thumbnail

_MAX_ANCHOR_SHIFT = 0.2
"""As a fraction of the thumbnail's width or height."""
_MIN_ANCHOR_INLIER_FRACTION = 0.25
_ALIAS_CHECK_INTERVAL = 8
"""In frames."""
_MIN_ALIAS_DISTANCE = 4


class MotionTracker:
    """Registers each frame to an anchor frame, so that a hover accumulates no drift."""

    def __init__(self, thumbnail: Thumbnail) -> None:
        self.previous = self._anchor = thumbnail
        """The last frame that was tracked."""
        self._to_anchor = self._last_step = IDENTITY
        self._tracked_count = 0

    def track_frame(self, thumbnail: Thumbnail) -> Array | None:
        """Returns the map from `thumbnail` to `previous`, or None if the two don't match."""
        if thumbnail.size != self.previous.size:
            return None
        registration = register_views(self._anchor, thumbnail, self._to_anchor @ self._last_step)
        if registration is None or self._is_weak(registration):
            guess = estimate_translation(self.previous, thumbnail)
            retry = register_views(self.previous, thumbnail, guess)
            if retry is None and registration is None and self.previous is not self._anchor:
                retry = register_views(self.previous, thumbnail, self._last_step)
            if retry and retry.inlier_count > (registration.inlier_count if registration else 0):
                self._anchor, self._to_anchor, registration = self.previous, IDENTITY, retry
        if registration is None:
            return None
        self._last_step = np.linalg.inv(self._to_anchor) @ registration.matrix
        self._to_anchor = registration.matrix
        is_checked = self._tracked_count % _ALIAS_CHECK_INTERVAL == 0
        if (is_checked and self._correct_alias(thumbnail)) or (
            self._compute_anchor_shift() > _MAX_ANCHOR_SHIFT
        ):
            self._anchor, self._to_anchor = thumbnail, IDENTITY
        self.previous = thumbnail
        self._tracked_count += 1
        return self._last_step

    def _correct_alias(self, thumbnail: Thumbnail) -> bool:
        """Returns whether it replaced `_last_step`.

        Optical flow can match each rivet to its neighbor. Phase correlation suppresses a pattern.
        """
        guess, center = (
            estimate_translation(self.previous, thumbnail),
            np.array([thumbnail.size]) / 2,
        )
        offset = transform_points(guess, center) - transform_points(self._last_step, center)
        if np.abs(offset).max() < _MIN_ALIAS_DISTANCE or not (
            rival := register_views(self.previous, thumbnail, guess)
        ):
            return False
        correlate = partial(compute_correlation, self.previous, thumbnail)
        if correlate(rival.matrix) <= correlate(self._last_step):
            return False
        self._last_step = rival.matrix
        return True

    def _is_weak(self, registration: Registration) -> bool:
        return registration.inlier_count < _MIN_ANCHOR_INLIER_FRACTION * len(self._anchor.corners)

    def _compute_anchor_shift(self) -> float:
        size = np.array(self._anchor.size)
        corners = size * [[0, 0], [1, 0], [1, 1], [0, 1]]
        return float(np.abs((transform_points(self._to_anchor, corners) - corners) / size).max())
