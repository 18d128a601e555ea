"""Chooses the keyframes of one track: a run of frames whose relative positions are known.

A point of the surface is pending from when a frame shows it until a keyframe covers it. A
candidate is a frame that covers all the points that were pending when it arrived. A keyframe is
due when the current frame can't be a candidate, because a pending point has left the view, or
because too little overlap would remain to register it.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from confabn.video.selection.blur import Sharpness
from confabn.video.selection.changes import has_new_content, is_featureless
from confabn.video.selection.coverage import SurfacePoints, Tolerance
from confabn.video.selection.registration import IDENTITY, compute_correlation, register_views
from confabn.video.selection.thumbnail import Array, Thumbnail
from confabn.video.sources.frame import SourceFrame

MAX_KEYFRAMES = 32
"""The number of recent keyframes that count toward coverage and are registered to."""
MIN_INTERVAL_SECONDS = 0.6
"""Between keyframes that the camera's measured motion doesn't call for."""

_TOLERANCE = Tolerance(margin=0.03, zoom=1.4)
"""The margin absorbs a hover's shake."""
_FINAL_TOLERANCE = Tolerance(margin=0.004, zoom=1.2)
_ANY_OVERLAP = Tolerance(margin=0.001, zoom=math.inf)
_MAX_PROGRESS = 0.72
_MAX_STILL_PROGRESS = 0.15
_MIN_RELATIVE_PROGRESS = 0.6
"""Candidates with this fraction of the latest one's progress compete on sharpness."""
_SIMILAR_SHARPNESS = 0.8
_MAX_CANDIDATES = 8
_FIRST_KEYFRAME_SECONDS = 0.25
_UNCHECKED_SECONDS = 0.2
"""At the end of a track, a shorter remainder is not checked for new content."""
_MIN_LINK_OVERLAP = 0.05
_MIN_LINK_CORRELATION = 0.4
_MAX_LINKS = 6


class MeasuredFrame(NamedTuple):
    source: SourceFrame
    thumbnail: Thumbnail
    sharpness: Sharpness


class Keyframe(NamedTuple):
    frame: MeasuredFrame
    links: dict[int, Array]
    """By frame index: the map from this thumbnail to each earlier keyframe's that it overlaps."""


@dataclass(eq=False)
class _Candidate:
    frame: MeasuredFrame
    progress: float
    """The fraction of the frame that is in no keyframe."""
    from_current: Array

    @property
    def rank(self) -> tuple[bool, float]:
        sharpness = self.frame.sharpness
        return not sharpness.is_blurred, sharpness.score * (1 + self.progress / 2)


@dataclass(eq=False)
class _View:
    """What is retained of a keyframe."""

    index: int
    thumbnail: Thumbnail
    sharpness: Sharpness
    from_current: Array


class Track:
    def __init__(self, size: tuple[int, ...]) -> None:
        self._size, self._grid = size, SurfacePoints.from_size(size)
        self._pending = self._grid.select(np.zeros(0, int))
        self._candidates: list[_Candidate] = []
        self._views: deque[_View] = deque(maxlen=MAX_KEYFRAMES)
        self._current: MeasuredFrame | None = None
        self._checked_time = math.inf

    @property
    def has_candidates(self) -> bool:
        return bool(self._candidates)

    def add_frame(self, frame: MeasuredFrame, step: Array) -> Iterator[Keyframe]:
        """`step` maps `frame` to the frame that was added before it."""
        if not self._current:
            self._checked_time = frame.source.time
        self._current = frame
        for view in [*self._views, *self._candidates]:
            view.from_current = view.from_current @ step  # type: ignore[attr-defined]
        self._pending = self._pending.transform(np.linalg.inv(step))

        while self._candidates and not self._can_be_candidate():
            yield self._emit_keyframe(self._choose_candidate())
        if (is_uncovered := ~self._find_covered(_TOLERANCE, frame.sharpness)).any():
            self._pending = self._pending.merge(self._grid.select(is_uncovered))
            self._add_candidate(_Candidate(frame, self._compute_progress(), IDENTITY))

        elapsed = frame.source.time - self._checked_time
        if not self._views and elapsed >= _FIRST_KEYFRAME_SECONDS:
            yield from self.flush()
        elif self._views and elapsed >= MIN_INTERVAL_SECONDS:
            yield from self._check_content(frame)

    def flush(self) -> Iterator[Keyframe]:
        """Covers all pending points now."""
        while self._candidates:
            yield self._emit_keyframe(self._choose_candidate())

    def finish(self) -> Iterator[Keyframe]:
        """If the camera has moved, the last frame is covered to its edges."""
        rivals = [candidate.frame.sharpness for candidate in self._candidates]
        if self._current and self._views and (rivals or len(self._views) > 1):
            sharpness = self._current.sharpness
            best_score = max(rival.score for rival in rivals[-2:] or [sharpness])
            if (
                not sharpness.is_blurred
                and sharpness.score >= _SIMILAR_SHARPNESS * best_score
                and not self._find_covered(_FINAL_TOLERANCE, sharpness).all()
            ):
                yield self._emit_keyframe(_Candidate(self._current, 0, IDENTITY))
        yield from self.flush()
        if (frame := self._current) and frame.source.time > self._checked_time + _UNCHECKED_SECONDS:
            yield from self._check_content(frame)

    def _check_content(self, frame: MeasuredFrame) -> Iterator[Keyframe]:
        if not frame.sharpness.is_blurred:
            self._checked_time = frame.source.time
            if self._may_have_new_content(frame.thumbnail):
                yield self._emit_keyframe(_Candidate(frame, 0, IDENTITY))

    def _can_be_candidate(self) -> bool:
        return bool(self._pending.find_covered(self._size, _TOLERANCE).all()) and (
            self._compute_progress() <= _MAX_PROGRESS
        )

    def _find_covered(self, tolerance: Tolerance, sharpness: Sharpness | None = None) -> Array:
        """Of the current frame's grid. A blurred keyframe doesn't cover a sharp frame."""
        is_covered = np.zeros(len(self._grid.xy), bool)
        for view in reversed(self._views):
            if not (sharpness and view.sharpness.is_blurred > sharpness.is_blurred):
                points = self._grid.transform(view.from_current)
                is_covered |= points.find_covered(self._size, tolerance)
                if is_covered.all():
                    break
        return is_covered

    def _compute_progress(self) -> float:
        return 1 - float(self._find_covered(_ANY_OVERLAP).mean()) if self._views else 0.0

    def _add_candidate(self, candidate: _Candidate) -> None:
        """Keeps the list in descending rank, and evenly spaced in progress."""
        candidates = self._candidates
        # The first keyframe should be early, so only a clearly sharper frame replaces it.
        factor = 1 if self._views else _SIMILAR_SHARPNESS
        is_sharp, score = candidate.rank
        while candidates and candidates[-1].rank <= (is_sharp, factor * score):
            candidates.pop()
        candidates.append(candidate)
        if len(candidates) > _MAX_CANDIDATES:
            gaps = np.abs(np.diff([candidate.progress for candidate in candidates[:-1]]))
            del candidates[1 + int(gaps.argmin())]

    def _choose_candidate(self) -> _Candidate:
        if not self._views:
            return self._candidates[0]
        candidates = self._candidates
        candidates = [candidate for candidate in candidates if candidate.rank[0]] or candidates
        min_progress = _MIN_RELATIVE_PROGRESS * candidates[-1].progress
        nearby = [candidate for candidate in candidates if candidate.progress >= min_progress]
        min_score = _SIMILAR_SHARPNESS * nearby[0].rank[1]
        for candidate in nearby:
            if candidate.rank[1] >= min_score and self._find_covered_pending(candidate).all():
                return candidate
        return nearby[0]

    def _find_covered_pending(self, candidate: _Candidate) -> Array:
        return self._pending.transform(candidate.from_current).find_covered(self._size, _TOLERANCE)

    def _emit_keyframe(self, candidate: _Candidate) -> Keyframe:
        source, thumbnail, sharpness = candidate.frame
        to_current = np.linalg.inv(candidate.from_current)
        links = {}
        for view in self._find_overlapping_views(to_current):
            guess = view.from_current @ to_current
            if registration := register_views(view.thumbnail, thumbnail, guess):
                links[view.index] = registration.matrix
            elif compute_correlation(view.thumbnail, thumbnail, guess) > _MIN_LINK_CORRELATION:
                links[view.index] = guess  # The overlap has too few corners to refine it.
        self._views.append(_View(source.index, thumbnail, sharpness, candidate.from_current))
        self._checked_time = max(self._checked_time, source.time)

        self._pending = self._pending.select(~self._find_covered_pending(candidate))
        self._candidates = [
            later
            for later in self._candidates
            if later.frame.source.index > source.index and len(self._pending.xy)
        ]
        for later in self._candidates:
            later.progress = max(0, later.progress - candidate.progress)
        if not self._candidates:
            self._pending = self._pending.select(np.zeros(0, int))
        return Keyframe(candidate.frame, links)

    def _find_overlapping_views(self, to_current: Array) -> list[_View]:
        """Of the frame that `to_current` maps from, by descending shared area."""
        overlaps = {}
        for view in self._views:
            points = self._grid.transform(view.from_current @ to_current)
            is_shared = points.find_covered(self._size, _ANY_OVERLAP)
            if is_shared.mean() >= _MIN_LINK_OVERLAP:
                overlaps[view] = (is_shared * np.minimum(points.pixel_areas, 1)).mean()
        return sorted(overlaps, key=overlaps.__getitem__, reverse=True)[:_MAX_LINKS]

    def _may_have_new_content(self, thumbnail: Thumbnail) -> bool:
        for view in self._find_overlapping_views(IDENTITY)[:1]:
            registration = register_views(view.thumbnail, thumbnail, view.from_current)
            to_view = registration.matrix if registration else view.from_current
            seems_still = self._compute_progress() < _MAX_STILL_PROGRESS
            return (seems_still and is_featureless(thumbnail)) or has_new_content(
                view.thumbnail, thumbnail, to_view
            )
        return False
