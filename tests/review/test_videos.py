"""The sheet and the summary count each defect of a video once."""

import csv
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from confabn.assessment import Finding, Outcome, ReviewReason, VideoFrame
from confabn.errors import GradingError, Reason
from confabn.photo import MIB, Region
from confabn.review.path_tree import PathTree
from confabn.review.sheet import ReviewSheet
from confabn.review.summary import Summary
from tests.support.fake_reports import make_assessment, make_crack, make_keyframe, write_reports


def make_cracked(*cracks, **fields):
    """Each crack is (defect_id, length_px, width_px), at 0.5 mm per pixel."""
    findings = tuple(
        make_crack(
            [(2, 9 * defect_id), (2 + length, 9 * defect_id)], width, 0.5, defect_id=defect_id
        )
        for defect_id, length, width in cracks
    )
    return make_assessment("cracked", findings=findings, **fields)


@pytest.fixture
def video(tmp_path):
    (tmp_path / "east").mkdir()
    (tmp_path / "east/pan.mp4").write_bytes(b"video")
    return tmp_path / "east/pan.mp4"


@pytest.fixture
def outcomes(video):
    blurred = GradingError(Reason.VIDEO_BLURRED, "No sharp frame from 4.0 s to 5.0 s.")
    truncated = GradingError(Reason.PHOTO_TRUNCATED, "The video ends at 70.0 s.")
    good = make_assessment("good")
    return [
        make_keyframe(video, 0, good, make_assessment("sound")),
        make_keyframe(video, 10, good, make_cracked((1, 20, 6.0))),
        make_keyframe(video, 20, good, make_cracked((1, 50, 4.0), (2, 10, 2.0))),
        make_keyframe(video, 30, good, make_cracked((1, 30, 4.0), (2, 40, 2.0))),
        Outcome(str(video), error=blurred, frame=VideoFrame(40, 4.0)),
        Outcome(str(video), error=truncated, frame=VideoFrame(700, 70.0)),
    ]


def summarize(directory, outcomes):
    """Return the rows of a summary without a sheet, by model and the last component of `folder`."""
    summary = Summary()
    for outcome in outcomes:
        summary.add(outcome)
    summary.write(directory / "alone.csv", PathTree([directory]))
    rows = csv.DictReader((directory / "alone.csv").read_text("utf-8-sig").splitlines())
    return {(row["model"], row["folder"].rpartition("/")[2]): row for row in rows}


def test_crack_that_spans_frames_has_its_whole_length(tmp_path, video):
    outcomes = []
    for index, new_length in enumerate([50, 30, 0, 20]):
        crack = make_crack([(2, 9), (52, 9)], 4, 0.5, defect_id=1, new_length_px=new_length)
        cracked = make_assessment("cracked", findings=(crack,))
        outcomes.append(make_keyframe(video, index, make_assessment("good"), cracked))
    row = summarize(tmp_path, outcomes)["crack", "east"]
    assert (row["total_length_px"], row["total_length_mm"]) == ("100", "50")
    write_reports(tmp_path / "sheet.html", tmp_path, outcomes, [video])
    assert (tmp_path / "sheet.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()


def test_summary_counts_each_defect_and_its_length_once(tmp_path, video, outcomes):
    rows = summarize(tmp_path, outcomes)
    columns = ("n_cracked", "n_sound", "defects", "failed", "total_length_px", "total_length_mm")
    assert [rows["crack", "east"][column] for column in columns] == ["2", "0", "2", "2", "90", "45"]
    columns = ("defect_id", "frame_index", "frame_time", "max_width_mm", "width_class")
    assert [rows["crack", "crack defect 1"][column] for column in columns] == [
        *("1", "20", "2.000", "3.00", "wide")
    ]
    assert rows["corrosion", "pan.mp4"]["level"] == "good"
    write_reports(tmp_path / "sheet.html", tmp_path, outcomes, [video])
    assert (tmp_path / "sheet.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()


def test_no_keyframes_level_or_doubt_is_lost(tmp_path, video):
    finding = Finding(Region(0, 0, 30, 30), "fair", defect_id=1)
    smaller = finding._replace(region=Region(0, 0, 9, 9))
    doubt = {"review_reasons": (ReviewReason.MAY_BE_MORE_SEVERE,)}
    assessments = [
        make_assessment("fair", findings=(smaller,), **doubt),
        make_assessment("fair", findings=(finding,)),
        make_assessment("severe", findings=(finding._replace(defect_id=2),)),
        make_assessment("good", **doubt),
        make_assessment("good"),
    ]
    rows = summarize(tmp_path, [make_keyframe(video, *item) for item in enumerate(assessments)])
    assert {
        name: (row["level"], row["needs_review"], row["frame_index"])
        for (_, name), row in rows.items()
        if row["frame_index"]
    } == {
        "corrosion defect 1": ("fair", "1", "1"),
        "corrosion defect 2": ("severe", "0", "2"),
        "corrosion frame 3": ("good", "1", "3"),
    }


def test_sheet_has_a_card_for_each_defect_and_lists_gaps(blank_page, tmp_path, video, outcomes):
    sheet = write_reports(tmp_path / "sheet.html", tmp_path, outcomes, [video])
    page = blank_page.open(sheet)
    assert page.get_listed_names() == ["crack defect 1", "crack defect 2", "corrosion frame 0"]
    assert "1 video, with 2 defects in 4 keyframes" in page.get_text("#about")
    assert page.get_texts("article.current .metadata span") == [
        "Frame 20 at 0:02.0",
        "The best of 3 keyframes",
    ]
    assert page.find_element(".metadata a").get_property("href") == f"{video.as_uri()}#t=2"
    assert page.get_texts("#failures tr > *") == [
        *("east/pan.mp4 at 0:04.0", "No sharp frame from 4.0 s to 5.0 s."),
        *("east/pan.mp4 at 1:10.0", "The video ends at 70.0 s."),
    ]

    page.press_keys("j", "1")
    write_reports(page.save_copy(sheet), tmp_path, outcomes, [video])
    rows = csv.DictReader(sheet.with_suffix(".csv").read_text("utf-8-sig").splitlines())
    row = next(row for row in rows if row["model"] == "crack")
    assert (row["n_cracked"], row["total_length_px"]) == ("1", "40")


def test_keyframes_are_not_held_in_memory(tmp_path, video):
    sheet = ReviewSheet(PathTree([tmp_path]), [video], None, tmp_path / "sheet.html")
    summary, keyframe = Summary(), make_keyframe(video, 0)
    tracemalloc.start()
    for index in range(200):  # 80 MB of frames and maps, each the best of its own defect.
        assessment = make_cracked((index, 20, 4.0), attention_map=np.zeros((200, 250), np.float32))
        frame = VideoFrame(index, index / 10, keyframe.frame.jpeg + bytes(200_000))
        outcome = replace(keyframe, assessments=(assessment,), frame=frame)
        sheet.add(outcome)
        summary.add(outcome)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10 * MIB
    assert len(sheet.build_survey().entries) == 200
