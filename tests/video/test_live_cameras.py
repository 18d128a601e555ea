"""`grade_frames`, with a real server and a real `Grader`."""

import array
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from confabn import Grader
from confabn.client import GradingError, Photo, Reason, ReviewReason
from confabn.client.interface import GradingInterface
from confabn.video import grade_frames, grading
from tests.support.videos import Pose, make_path, make_surface, render_frame
from tests.video.fakes import ColorGrader, decode_jpeg

SURFACE = make_surface(800, 200) - np.array([0, 20, 60], np.uint8)
PAN = make_path(Pose(200, 100), Pose(600, 100), frame_count=20)
FRAMES = [render_frame(SURFACE, pose, (320, 180)) for pose in PAN]


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        Image.fromarray,
        lambda frame: Photo(frame[..., ::-1], pixel_format="bgr8"),
        lambda frame: array.array("B", cv2.imencode(".jpg", frame[..., ::-1])[1]),
        lambda frame: cv2.imencode(".png", frame[..., ::-1])[1].tobytes(),
    ],
    ids=["array", "PIL", "BGR", "CompressedImage", "PNG"],
)
def test_frames_in_any_form_give_keyframes(client, convert):
    outcomes = list(grade_frames(client, map(convert, FRAMES), frame_rate=10))
    assert len(outcomes) < 6
    last = outcomes[-1]
    assert (last.photo_id, last.frame_index, last.frame_time) == ("19", 19, 1.9)
    assert last.assessment.level == "poor"
    assert np.abs(decode_jpeg(last.frame.jpeg) - FRAMES[19].astype(int)).mean() < 4


@pytest.mark.parametrize("newest_only", [False, True])
def test_stalled_camera_gets_its_outcomes(client, newest_only, monkeypatch):
    monkeypatch.setattr(grading, "MAX_LIVE_DELAY_SECONDS", 0.05)
    has_outcome = threading.Event()

    def read_camera():
        yield FRAMES[0]
        assert has_outcome.wait(60)

    outcomes = grade_frames(client, read_camera(), newest_only=newest_only)
    assert next(outcomes).assessment
    has_outcome.set()
    assert list(outcomes) == []


def test_grader_grades_a_camera_that_reuses_its_buffer(color_model):
    def read_camera(buffer=np.empty_like(FRAMES[0])):  # noqa: B008
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer

    with Grader(color_model) as grader:
        outcomes = list(grade_frames(grader, read_camera()))
    assert len(outcomes) >= 3
    for outcome in outcomes:
        expected = FRAMES[outcome.frame_index].astype(int)
        assert np.abs(decode_jpeg(outcome.frame.jpeg) - expected).mean() < 4


def test_newest_only_drops_keyframes_and_grades_the_last():
    has_ended = threading.Event()

    class BlockedGrader(GradingInterface):
        list_models = close = _grade_photo = _grade_batch = None

        def _grade_stream(self, inputs, *_):
            assert has_ended.wait(60)
            return (
                yield from ColorGrader().grade_stream(Photo(photo.content) for _, photo in inputs)
            )

    def read_camera():
        yield from (make_surface(160, 120, seed=seed) for seed in range(20))
        has_ended.set()

    outcomes = list(grade_frames(BlockedGrader(), read_camera(), newest_only=True))
    assert [outcome.frame_index for outcome in outcomes] == list(range(20))
    assert any(outcome.dropped for outcome in outcomes)
    assert outcomes[-1].assessment


def test_invalid_frames_give_errors_in_order():
    frames = [FRAMES[0], b"", b"text", FRAMES[0] / 2, np.zeros((0, 0), np.uint8), FRAMES[0]]
    outcomes = list(grade_frames(ColorGrader(), frames))
    assert [outcome.frame_index for outcome in outcomes] == [0, 1, 2, 3, 4]
    assert all(outcome.error for outcome in outcomes[1:])
    assert outcomes[3].error.reason == Reason.FRAME_INVALID


def test_camera_failure_is_raised_after_its_frames_are_graded():
    def read_camera():
        yield from FRAMES[:5]
        raise OSError("unplugged")

    indices = []
    with pytest.raises(OSError, match="unplugged"):
        indices.extend(
            outcome.frame_index for outcome in grade_frames(ColorGrader(), read_camera())
        )
    assert (indices[0], indices[-1]) == (0, 4)


def test_blurred_keyframe_needs_review():
    frames = [*FRAMES[:5], *(cv2.blur(frame, (7, 7)) for frame in FRAMES[5:12])]
    first, *_, last = grade_frames(ColorGrader(), frames)
    assert not first.assessment.needs_review
    assert last.assessment.review_reasons == (ReviewReason.BLURRED,)


def test_invalid_frame_rate_is_rejected():
    with pytest.raises(GradingError, match="frame_rate is 0"):
        next(grade_frames(ColorGrader(), FRAMES, frame_rate=0))
