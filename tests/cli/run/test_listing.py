"""Which files a run grades."""

import os
import sys
from pathlib import Path

import pytest

from confabn.cli.run.file_list import read_file_list
from confabn.cli.run.listing import Listing
from confabn.errors import ConfabnError
from tests.support.result_files import read_rows

PATHS = ["a b.png", "橋/c.png"]


@pytest.mark.parametrize(
    "content",
    [
        "a b.png\n橋/c.png".encode(),
        "a b.png\r\n\r\n  \r\n橋/c.png\r\n".encode("utf-8-sig"),
        "a b.png\r橋/c.png\r".encode(),
        "a b.png\r\n橋/c.png\r\n".encode("utf-16"),
        '"a b.png"\n\t橋/c.png \n'.encode(),
        "a b.png\0橋/c.png\0".encode(),
    ],
)
def test_list_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert list(read_file_list(tmp_path / "list")) == PATHS


def test_long_list_is_read_across_chunks(tmp_path):
    paths = [f"橋脚/{index}.jpg" for index in range(20_000)]
    (tmp_path / "list").write_text("\r\n".join(paths), "utf-8")
    assert list(read_file_list(tmp_path / "list")) == paths


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_list_keeps_unusual_names(write_photos):
    paths = write_photos(" padded.png", os.fsdecode(b"\xff.png"), "two\nlines.png")
    Path("list").write_bytes(b"\0".join(map(os.fsencode, paths)))
    assert list(read_file_list(Path("list"))) == paths


def test_photo_given_as_list_is_rejected(run_grade, write_photos):
    with pytest.raises(ConfabnError, match="is not text"):
        run_grade(files_from=write_photos("a.png")[0])


def test_output_of_find_counts_each_photo_once(run_grade, grader, write_photos, capsys):
    write_photos("A/1.png", "A/s/2.png", "A/notes.txt", "A/._1.png", "B/3.png", "B/.DS_Store")
    Path("A/latest").symlink_to("s")
    lines = ["./A", *map(str, Path("A").rglob("*")), "B/3.png", "B/.DS_Store", "B/../B/3.png"]
    Path("list").write_text("\n".join([*lines, "A/gone.png"]))
    assert run_grade(files_from="list") == 1
    assert grader.graded_ids == ["A/1.png", "A/s/2.png", "B/3.png", "A/gone.png"]
    assert "counted only once: B/../B/3.png, A/latest." in capsys.readouterr().err


def test_summary_of_list_starts_at_common_directory(run_grade, write_photos):
    Path("list").write_text("\n".join(write_photos("x/A/m/1.png", "x/B/2.png", "x/A/3.png")))
    run_grade(files_from="list", summary="summary.csv", model=["crack"])
    counts = [(row["folder"], row["photos"]) for row in read_rows(Path("summary.csv"))]
    assert counts == [("x", "3"), ("x/A", "2"), ("x/A/m", "1"), ("x/B", "1")]


def test_empty_list_is_an_error(run_grade):
    Path("list").write_text("\n")
    with pytest.raises(ConfabnError, match="no photos in list"):
        run_grade(files_from="list")


def test_companions_of_videos_and_live_photos_are_not_graded(write_photos):
    graded = ["DJI_1.MP4", "IMG_0001.HEIC", "IMG_0002.MOV", "pier.jpg", "pier.mov", "walk.jpg"]
    write_photos(*graded, "DJI_1.SRT", "DJI_1.LRF", "IMG_0001.MOV", "lone.srt")
    Path("walk.mov").write_bytes(b"keys com.apple.quicktime.content.identifier")
    listing = Listing([Path()], None, None)
    assert [file.path for file in listing] == graded
    assert [warning.rpartition(": ")[2] for warning in listing.warnings] == ["1 .srt.", "1.", "2."]
    assert [file.path for file in Listing([Path("walk.mov")], None, None)] == ["walk.mov"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes")
def test_named_pipes_fail_without_blocking(run_grade, write_photos):
    write_photos("a.png", "d.png")
    for name in ("b.png", "c.mp4"):
        os.mkfifo(name)
    assert run_grade(".", output="r.csv", model=["crack"]) == 1
    has_errors = ["not a regular file" in row["error"] for row in read_rows(Path("r.csv"))]
    assert has_errors == [False, True, True, False]


def test_unlistable_directory_makes_run_incomplete(run_grade, grader, write_photos, monkeypatch):
    write_photos("A/1.png", "B/2.png", "C/3.png")
    run_grade(".", summary="summary.csv")
    scandir = os.scandir

    def refuse_directory(path):
        if path == "B":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_directory)
    with pytest.raises(ConfabnError, match="Can't list B: Permission denied"):
        run_grade(".", summary="summary.csv")
    assert grader.graded_ids == ["A/1.png", "C/3.png"]
    assert read_rows(Path("summary.csv"))[0]["photos"] == "3"
