"""Video files as cameras record them, and as they are damaged."""

import select
import socket
import threading

import cv2
import numpy as np
import pytest

from confabn.errors import GradingError, Reason
from confabn.video import grade_video
from tests.support.videos import Pose, make_path, make_surface, render_frame, write_video
from tests.video.fakes import ColorGrader, decode_jpeg

SIZE = (320, 180)
COLOR = (170, 80, 40)
PAN = make_path(Pose(200, 100), Pose(600, 100), frame_count=30)
FRAMES = [render_frame(surface, pose, SIZE) for surface in [make_surface(800, 200)] for pose in PAN]


def grade_file(path, **options):
    return list(grade_video(ColorGrader(), path, **options))


def truncate_file(path, fraction):
    data = path.read_bytes()
    path.write_bytes(data[: int(fraction * len(data))])
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"dst_colorspace": "itu709"}),
        ("a.mov", {"dst_colorspace": "itu709", "dst_color_range": "JPEG"}),
        ("a.mkv", {"dst_colorspace": "itu601", "rotation": 90}),
        ("a.mp4", {"rotation": -90}),
        ("a.mov", {"rotation": 180, "codec": "libx265"}),
        ("a.mp4", {"codec": "libx265", "pixel_format": "yuv420p10le", "dst_colorspace": "itu709"}),
        ("a.mkv", {"pixel_format": "yuv422p10le", "dst_color_range": "JPEG"}),
    ],
)
def test_keyframe_is_upright_with_the_recorded_color(tmp_path, name, options):
    upright = FRAMES[0].copy()
    upright[:60, :100] = COLOR
    stored = np.rot90(upright, -options.get("rotation", 0) // 90)
    (outcome,) = grade_file(write_video(tmp_path / name, [stored] * 3, **options))
    pixels = decode_jpeg(outcome.frame.jpeg)
    assert pixels.shape == upright.shape
    assert pixels[10:50, 10:90].mean((0, 1)) == pytest.approx(COLOR, abs=3)


@pytest.mark.parametrize(
    ("transfer", "signals"), [(18, [97, 191, 230]), (16, [97, 148, 180])], ids=["HLG", "PQ"]
)
def test_hdr_keeps_mid_gray_and_highlights(tmp_path, transfer, signals):
    """`signals` are 26 nits, the reference white of 203 nits, and a highlight."""
    pixels = np.tile(np.array(signals, np.uint8).repeat(32)[:, None, None], (1, 64, 3))
    options = {"pixel_format": "yuv420p10le", "dst_colorspace": "bt2020", "transfer": transfer}
    (outcome,) = grade_file(write_video(tmp_path / "a.mov", [pixels], **options))
    gray, white, highlight = decode_jpeg(outcome.frame.jpeg)[16::32, 32, 1].tolist()
    assert (gray, white) == pytest.approx((100, 225), abs=4)
    assert white + 10 < highlight < 255


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_frame_rate_gives_true_times_from_zero(tmp_path, name):
    times = (1 + np.cumsum([0.02, 0.05] * 15)).tolist()
    path = write_video(tmp_path / name, FRAMES, times=times, codec_options={"preset": "fast"})
    outcomes = grade_file(path)
    assert [outcome.error for outcome in outcomes] == [None] * 3
    assert (outcomes[0].frame_index, outcomes[-1].frame_index) == (0, 29)
    for outcome in outcomes:
        assert outcome.photo_id == str(path)
        assert outcome.frame_time == pytest.approx(times[outcome.frame_index] - times[0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "container_options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "empty_moov", "frag_duration": "100000"}),
        ("a.mkv", {}),
        ("a.mkv", {"live": "1"}),
    ],
)
def test_truncated_file_gives_its_keyframes_then_where_it_ends(tmp_path, name, container_options):
    path = write_video(
        tmp_path / name, FRAMES, container_options=container_options, codec_options={"g": "1"}
    )
    assert not any(outcome.error for outcome in grade_file(path))
    *keyframes, last = grade_file(truncate_file(path, 0.62))
    assert all(outcome.assessment for outcome in keyframes)
    assert 16 <= keyframes[-1].frame_index == last.frame_index <= 18
    assert last.error.reason == Reason.PHOTO_TRUNCATED
    assert f"ends at 0:{last.frame_time:05.2f}" in last.error.message


def test_mp4_without_its_index_says_so(tmp_path):
    (outcome,) = grade_file(truncate_file(write_video(tmp_path / "a.mp4", FRAMES), 0.6))
    assert outcome.error.reason == Reason.PHOTO_TRUNCATED
    assert "without a complete index" in outcome.error.message


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_damaged_frames_are_reported_and_later_ones_are_graded(tmp_path, name):
    path = write_video(tmp_path / name, FRAMES, codec_options={"g": "1"})
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    *keyframes, last = grade_file(path)
    assert keyframes[-1].frame_time == pytest.approx(29 / 30, abs=1e-3)
    assert last.error.reason == Reason.PHOTO_UNREADABLE
    assert "damaged or missing, first near 0:00." in last.error.message


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, Reason.PHOTO_UNREADABLE),
        (b"", Reason.PHOTO_EMPTY),
        (b"not a video" * 100, Reason.PHOTO_UNREADABLE),
        (b"\x1a\x45\xdf\xa3\x9f", Reason.PHOTO_TRUNCATED),
        (cv2.imencode(".jpg", FRAMES[0])[1].tobytes(), Reason.PHOTO_UNREADABLE),
    ],
    ids=["missing", "empty", "text", "header only", "photo"],
)
def test_invalid_file_gives_one_error(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    (outcome,) = grade_file(tmp_path / "a.mp4")
    assert (outcome.error.reason, outcome.frame_index) == (reason, 0)


def test_playlist_opens_no_other_file_or_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", FRAMES[:2])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for playlist in (
            "ffconcat version 1.0\nfile other.mp4\n",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
        ):
            (tmp_path / "a.mp4").write_text(playlist)
            (outcome,) = grade_file("a.mp4")
            assert "not a valid MP4, MOV or MKV" in outcome.error.message
        assert select.select([listener], [], [], 0)[0] == []


def test_positions_come_from_the_subtitle_file(tmp_path):
    (tmp_path / "a.SRT").write_text(
        "".join(
            f"{index + 1}\n00:00:00,{1000 * index // 30:03} --> 00:00:00,999\n"
            f"[latitude: {index}.5] [longitude: 141.3375]\n\n"
            for index in range(30)
        )
    )
    for outcome in grade_file(write_video(tmp_path / "a.MP4", FRAMES)):
        frame = outcome.frame
        assert (frame.latitude, frame.longitude) == (frame.index + 0.5, 141.3375)


def test_server_grades_keyframes_with_the_options(tmp_path, client):
    path = write_video(tmp_path / "a.mp4", FRAMES)
    outcomes = list(grade_video(client, path, model=["color"], region=(0, 0, 160, 180)))
    assert len(outcomes) > len(grade_file(path))  # A narrower view needs more keyframes.
    assert {outcome.assessment.model for outcome in outcomes} == {"color"}
    outcomes = grade_video(client, path, region=(500, 0, 10, 10))
    assert {outcome.error.reason for outcome in outcomes} == {Reason.REGION_INVALID}
    with pytest.raises(GradingError, match="mm_per_pixel"):
        next(grade_video(client, path, mm_per_pixel=0))


def test_closing_early_ends_the_threads(tmp_path):
    outcomes = grade_video(ColorGrader(), write_video(tmp_path / "a.mp4", FRAMES * 2))
    next(outcomes)
    outcomes.close()
    assert not [thread for thread in threading.enumerate() if "video-selector" in thread.name]
