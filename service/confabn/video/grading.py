"""Grades the keyframes of a video file or a live camera, with a `Client` or a `Grader`."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from confabn.assessment import Assessment, Outcome, ReviewReason, VideoFrame, sort_reasons
from confabn.client.inputs import Photo, PhotoLike, read_inputs
from confabn.client.interface import GradingInterface
from confabn.errors import GradingError, Reason
from confabn.photo import MAX_PHOTO_BYTES, check_scale, parse_region
from confabn.video.defects import DefectTracker
from confabn.video.prefetch import Prefetcher
from confabn.video.selection.selector import KeyframeSelector, Selection
from confabn.video.selection.track import Keyframe
from confabn.video.sources.camera import read_camera
from confabn.video.sources.frame import FrameError, SourceFrame
from confabn.video.sources.subtitles import SubtitlePositions
from confabn.video.sources.video_file import read_video

MAX_LIVE_DELAY_SECONDS = 1.0
"""How long a live frame may wait for a better one to become the keyframe."""

_MAX_QUEUED_FRAMES = 2
_MAX_QUEUED_KEYFRAMES = 16
_MAX_QUEUED_LIVE_KEYFRAMES = 256
"""With `newest_only`, selection must not wait for grading, or the camera would fall behind."""

_Frames = Generator[SourceFrame | FrameError, None, None]
_GradeStream = Callable[[Iterable[Photo]], Generator[Outcome, None, None]]


def grade_video(
    grader: GradingInterface,
    path: str | os.PathLike[str],
    *,
    model: str | Sequence[str] = "",
    overlay: bool = False,
    no_scan: bool = False,
    region: tuple[int, int, int, int] | None = None,
    mm_per_pixel: float | None = None,
    width_limits: tuple[float, float] | None = None,
    patience: float = 600,
) -> Generator[Outcome, None, None]:
    """Yields an outcome for each keyframe of the file, in order, with `frame` set.

    `grader` is a `Client` or a `Grader`. An unreadable, damaged or truncated file, and each
    blurred stretch, give an outcome with an error. The options are those of `grade_stream` and
    `Photo`, and apply to every frame.
    """
    if mm_per_pixel is not None:
        check_scale(mm_per_pixel)
    parsed_region = None if region is None else parse_region(",".join(map(str, region)))
    grade_stream = partial(
        grader.grade_stream,
        model=model,
        overlay=overlay,
        no_scan=no_scan,
        width_limits=width_limits,
        patience=patience,
    )
    frames = read_video(os.fspath(path), parsed_region, mm_per_pixel)
    outcomes = _grade_keyframes(grade_stream, frames, math.inf, _MAX_QUEUED_KEYFRAMES)
    with closing(outcomes), closing(SubtitlePositions(Path(path))) as positions:
        for outcome, frame in outcomes:
            latitude, longitude = positions.get_position(frame.time or 0)
            yield replace(outcome, frame=replace(frame, latitude=latitude, longitude=longitude))


def grade_frames(
    grader: GradingInterface,
    frames: Iterable[PhotoLike],
    *,
    frame_rate: float = 30,
    model: str | Sequence[str] = "",
    overlay: bool = False,
    no_scan: bool = False,
    width_limits: tuple[float, float] | None = None,
    newest_only: bool = False,
    patience: float = 600,
) -> Generator[Outcome, None, None]:
    """As `grade_video`, for a camera's consecutive frames in any form that `grade` accepts.

    A frame's time is its index divided by `frame_rate`. With `newest_only`, keyframes are dropped
    when grading falls behind.
    """
    if not 0 < frame_rate < math.inf:
        raise GradingError(
            Reason.REQUEST_INVALID, f"frame_rate is {frame_rate!r}, but must be above 0."
        )
    grade_stream = partial(
        grader.grade_stream,
        model=model,
        overlay=overlay,
        no_scan=no_scan,
        width_limits=width_limits,
        newest_only=newest_only,
        patience=patience,
    )
    source = read_camera(read_inputs(frames, MAX_PHOTO_BYTES), frame_rate)
    capacity = _MAX_QUEUED_LIVE_KEYFRAMES if newest_only else _MAX_QUEUED_KEYFRAMES
    outcomes = _grade_keyframes(grade_stream, source, MAX_LIVE_DELAY_SECONDS, capacity)
    with closing(outcomes):
        for outcome, frame in outcomes:
            yield replace(outcome, frame=frame)


def _grade_keyframes(
    grade_stream: _GradeStream, source: _Frames, max_delay: float, capacity: int
) -> Generator[tuple[Outcome, VideoFrame], None, None]:
    """Reading, selection and grading each run on their own thread."""
    photos: SimpleQueue[Photo | None] = SimpleQueue()
    trackers: defaultdict[int, DefectTracker] = defaultdict(DefectTracker)

    def submit_keyframes() -> Generator[tuple[Selection, bytes], None, None]:
        for selection in _select_keyframes(frames, max_delay):
            if isinstance(selection, FrameError):
                yield selection, b""
                continue
            source = selection.frame.source
            jpeg = source.encode_jpeg()
            photos.put(Photo(jpeg, region=source.region, mm_per_pixel=source.mm_per_pixel))
            # `bytes` replaces the closure that holds the decoded frame.
            frame = selection.frame._replace(source=source._replace(encode_jpeg=bytes))
            yield selection._replace(frame=frame), jpeg

    frames = Prefetcher(source, _MAX_QUEUED_FRAMES, "confabn-video-reader")
    selections = Prefetcher(submit_keyframes(), capacity, "confabn-video-selector")
    outcomes = grade_stream(iter(photos.get, None))
    try:
        for selection, jpeg in selections:
            if isinstance(selection, FrameError):
                index, seconds, photo_id, error = selection
                yield Outcome(photo_id, error=error), VideoFrame(index, seconds)
                continue
            if not (outcome := next(outcomes, None)):  # The grader was closed.
                return
            assessments = tuple(
                _flag_blur(selection, trackers[index].assign_ids(selection, assessment))
                for index, assessment in enumerate(outcome.assessments)
            )
            index, seconds, photo_id = selection.frame.source[:3]
            frame = VideoFrame(index, seconds, jpeg if assessments else b"")
            yield Outcome(photo_id, assessments, outcome.error), frame
    finally:
        selections.close()
        frames.close()
        photos.put(None)
        outcomes.close()
        # A daemon thread that is inside OpenCV or FFmpeg can abort the interpreter's exit.
        selections.thread.join()
        if math.isinf(max_delay):  # A camera may block indefinitely.
            frames.thread.join()


def _select_keyframes(
    frames: Prefetcher[SourceFrame | FrameError], max_delay: float
) -> Iterator[Selection]:
    """A pending frame is flushed after `max_delay` seconds, even if no other frame arrives."""
    selector, deadline = KeyframeSelector(), math.inf
    while True:
        timeout = deadline - time.monotonic()
        if timeout <= 0 or not frames.wait_for_item(None if math.isinf(timeout) else timeout):
            selections: list[Selection] = list(selector.flush())
        else:
            try:
                frame = next(frames)
            except StopIteration:
                break
            except Exception:  # The frames before a camera's failure are still graded.
                yield from selector.finish()
                raise
            selections = list(selector.add_frame(frame))
        yield from selections
        if not selector.has_pending_frames:
            deadline = math.inf
        elif selections or math.isinf(deadline):
            deadline = time.monotonic() + max_delay
    yield from selector.finish()


def _flag_blur(keyframe: Keyframe, assessment: Assessment) -> Assessment:
    if not keyframe.frame.sharpness.is_blurred:
        return assessment
    reasons = {*assessment.review_reasons, ReviewReason.BLURRED}
    return replace(assessment, review_reasons=sort_reasons(reasons))
