"""Divides frames into tracks, samples the frames that can't be tracked, and reports blur."""

from collections.abc import Iterator

from confabn.errors import GradingError, Reason
from confabn.video.selection.blur import BlurDetector
from confabn.video.selection.changes import is_cut
from confabn.video.selection.motion import MotionTracker
from confabn.video.selection.registration import IDENTITY
from confabn.video.selection.thumbnail import Thumbnail
from confabn.video.selection.track import MIN_INTERVAL_SECONDS, Keyframe, MeasuredFrame, Track
from confabn.video.sources.frame import FrameError, SourceFrame, format_time

Selection = Keyframe | FrameError

_MIN_BLURRED_SECONDS = 0.5
"""A blurred stretch of this length is an error. A shorter one flags only its keyframes."""
_MIN_UNTRACKED_BLUR_SECONDS = 0.1
_UNTRACKED_WINDOW_SECONDS = 0.15
"""An untracked interval's keyframe is the sharpest frame of this final part."""


class KeyframeSelector:
    """Its methods yield keyframes and errors in frame order. Memory is bounded."""

    def __init__(self) -> None:
        self._blur_detector = BlurDetector()
        self._tracker: MotionTracker | None = None
        self._track: Track | None = None
        self._tracked_time = 0.0
        self._untracked: MeasuredFrame | None = None
        """The best frame since the last tracked one."""
        self._previous: SourceFrame | None = None
        self._blur_start: tuple[int, float] | None = None

    @property
    def has_pending_frames(self) -> bool:
        """Whether `flush` would yield a keyframe."""
        return bool(self._untracked or (self._track and self._track.has_candidates))

    def add_frame(self, source: SourceFrame | FrameError) -> Iterator[Selection]:
        if isinstance(source, FrameError):
            yield from self.flush()
            yield source
            return
        thumbnail = Thumbnail(source.gray, source.region)
        step = self._tracker.track_frame(thumbnail) if self._tracker else None
        sharpness = self._blur_detector.measure_frame(thumbnail, source.time, step)
        # Dropping the full-size gray image halves a retained frame's memory.
        frame = MeasuredFrame(source._replace(gray=thumbnail.gray), thumbnail, sharpness)
        if not sharpness.is_blurred:
            yield from self._end_blurred_stretch()
        elif not self._blur_start:
            self._blur_start = (source.index, source.time)

        if self._track and step is not None:
            self._untracked, self._tracked_time = None, source.time
            yield from self._track.add_frame(frame, step)
        elif not self._tracker or (
            not sharpness.is_blurred and is_cut(self._tracker.previous, thumbnail)
        ):
            yield from self._end_track()
            yield from self._start_track(frame).add_frame(frame, IDENTITY)
        else:
            yield from self._add_untracked_frame(frame)
        self._previous = frame.source

    def flush(self) -> Iterator[Keyframe]:
        """Covers everything seen so far, without waiting for later frames."""
        if self._track:
            yield from self._track.finish()
        if untracked := self._untracked:
            self._untracked = None
            seconds = (self._previous or untracked.source).time - self._tracked_time
            if not untracked.sharpness.is_blurred or seconds >= _MIN_UNTRACKED_BLUR_SECONDS:
                yield Keyframe(untracked, {})

    def finish(self) -> Iterator[Selection]:
        yield from self._end_track()
        yield from self._end_blurred_stretch()

    def _start_track(self, frame: MeasuredFrame) -> Track:
        self._tracker, self._track = MotionTracker(frame.thumbnail), Track(frame.thumbnail.size)
        self._tracked_time = frame.source.time
        return self._track

    def _end_track(self) -> Iterator[Keyframe]:
        yield from self.flush()
        self._track = None

    def _add_untracked_frame(self, frame: MeasuredFrame) -> Iterator[Keyframe]:
        """The track survives a short gap. In a longer one, frames are sampled by time."""
        best, end_time = self._untracked, self._tracked_time + MIN_INTERVAL_SECONDS
        if (
            not best
            or best.source.time < end_time - _UNTRACKED_WINDOW_SECONDS
            or best.sharpness.score <= frame.sharpness.score
        ):
            self._untracked = frame
        if frame.source.time >= end_time - 1e-6:
            self._previous = frame.source
            yield from self._end_track()
            self._start_track(frame)

    def _end_blurred_stretch(self) -> Iterator[Selection]:
        start, last, self._blur_start = self._blur_start, self._previous, None
        if start and last and last.time - start[1] >= _MIN_BLURRED_SECONDS:
            yield from self.flush()
            message = (
                f"No frame is sharp from {format_time(start[1])} to {format_time(last.time)} "
                f"(frames {start[0]} to {last.index}), so defects there may be missed. Check the "
                "focus, and record that part again more slowly."
            )
            error = GradingError(Reason.VIDEO_BLURRED, message)
            yield FrameError(last.index, last.time, last.photo_id, error)
