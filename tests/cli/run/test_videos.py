"""Videos among a run's photos."""

import shutil
from pathlib import Path

import pytest

from confabn.errors import GradingError, Reason
from tests.support.result_files import SUFFIXES, read_rows
from tests.support.videos import Pose, make_path, make_surface, render_frame, write_video

SUBTITLES = "1\n00:00:00,000 --> 00:00:09,000\n[latitude: 43.075] [longitude: 141.3375]\n"


@pytest.fixture(scope="module")
def pan(tmp_path_factory):
    surface, poses = (
        make_surface(700, 200),
        make_path(Pose(130, 100), Pose(570, 100), frame_count=24),
    )
    frames = (render_frame(surface, pose, (256, 144)) for pose in poses)
    return write_video(tmp_path_factory.mktemp("videos") / "pan.mp4", frames)


@pytest.fixture
def survey(pan, write_photos):
    write_photos("survey/a.png", "survey/z.png")
    shutil.copy(pan, "survey/flight.MP4")
    Path("survey/flight.SRT").write_text(SUBTITLES)
    return "survey"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_have_frames_and_an_interrupted_video_starts_again(run_grade, grader, survey, suffix):
    expected, resumed = Path(f"expected{suffix}"), Path(f"resumed{suffix}")
    assert run_grade(survey, output=expected, summary="expected-summary.csv") == 0
    rows = read_rows(expected)
    assert [row["path"] for row in rows[::2] if row["frame_index"] in ("", None)] == [
        "survey/a.png",
        "survey/z.png",
    ]
    frames = rows[2:-2:2]
    assert len(frames) >= 3
    for row in frames:
        assert float(row["frame_time"]) == pytest.approx(int(row["frame_index"]) / 30, abs=1e-3)
        assert (float(row["latitude"]), float(row["longitude"])) == (43.075, 141.3375)
        assert int(row["defect_id"] if suffix == ".csv" else row["findings"][0]["defect_id"]) >= 0
    assert [str(row["end_of_video"]).lower() for row in frames[-2:]] == ["false", "true"]

    def disconnect(_):
        if len(grader.graded_ids) == 3:
            raise GradingError(Reason.UNREACHABLE, "No server answers.")

    grader.before_photo = disconnect
    with pytest.raises(GradingError):
        run_grade(survey, output=resumed, summary="interrupted.csv")
    assert read_rows(Path("interrupted.csv"))[0]["failed"] == "1"
    grader.before_photo = lambda _: None
    run_grade(survey, output=resumed, resume=True)
    assert read_rows(resumed) == rows

    run_grade(survey, output=resumed, resume=True, summary="summary.csv")
    assert grader.graded_ids == []
    assert Path("summary.csv").read_text() == Path("expected-summary.csv").read_text()


def test_video_is_graded_again_once_it_is_whole(run_grade, pan, survey):
    Path("survey/flight.MP4").write_bytes(pan.read_bytes()[:1000])
    assert run_grade(survey, output="r.csv") == 1
    shutil.copy(pan, "survey/flight.MP4")
    assert run_grade(survey, output="r.csv", resume=True) == 0
    assert not any(row["error"] for row in read_rows(Path("r.csv")))


def test_resumed_sheet_has_the_video(run_grade, survey):
    run_grade(survey, output="r.jsonl", report="first.html", summary="first.csv")
    data = Path("r.jsonl").read_bytes()
    run_grade(survey, output="r.jsonl", resume=True, report="second.html", summary="second.csv")
    assert Path("second.csv").read_text() == Path("first.csv").read_text()
    assert Path("r.jsonl").read_bytes() == data


@pytest.mark.slow
def test_local_and_remote_rows_match(confabn, server, color_model, survey):
    local, remote = (
        confabn("grade", survey, "--format", "csv", *backend_options).stdout
        for backend_options in (["--model", color_model], ["--server", server.address])
    )
    assert local == remote
    assert local.count("\nsurvey/flight.MP4,") >= 3
