"""`confabn grade`, run as a subprocess."""

import csv
import io
import json
import signal
import subprocess
import sys
import time

import pytest
from PIL import ExifTags, Image

from confabn.checkpoints.card import ScanConfig
from confabn.client import Client
from confabn.v1 import grading_pb2 as pb
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, wait_until

PHOTO_NUMBERS = {"=1+1.png": 0, "v1.2/橋脚.JPG": 1, "v1.2/deep/[red]c.png": 3}


@pytest.fixture
def photos(tmp_path):
    for name, number in PHOTO_NUMBERS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(make_numbered_photo(number))
    for name in ("Thumbs.db", ".DS_Store", "._x.jpg", "notes.txt"):
        (tmp_path / name).write_bytes(b"junk")
    return tmp_path


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    """The two checkpoint paths, and a server of both whose default is the second."""
    directory = tmp_path_factory.mktemp("two")
    paper = {"levels": tuple("DCBA"), "scan": ScanConfig(tile_side=200)}
    files = [write_color_model(directory), write_color_model(directory, "paper", **paper)]
    with ServerProcess(models=directory, default_model="paper") as server:
        yield files, server


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_local_and_remote_jsonl_match(confabn, photos, server, color_model):
    (photos / "broken.jpg").write_bytes(b"junk")
    local, remote = (
        confabn("grade", ".", "--format", "jsonl", *backend_options, cwd=photos, status=1).stdout
        for backend_options in (["--model", color_model], ["--server", server.address])
    )
    assert local == remote
    assert str(photos) not in local
    lines = {line["path"]: line for line in map(json.loads, local.splitlines())}
    assert lines.keys() == {*PHOTO_NUMBERS, "broken.jpg"}
    assert lines["broken.jpg"]["error"]["reason"] == "PHOTO_UNREADABLE"
    fields = set(pb.Assessment.DESCRIPTOR.fields_by_name) - {"overlay"}
    fields |= {"path", "taken", "latitude", "longitude", "real_path", "file_size", "options"}
    assert lines["=1+1.png"].keys() == {"frame_index", "frame_time", "end_of_video", *fields}


def test_csv_has_bom_and_escapes_formulas(confabn, photos, server):
    text = confabn("grade", ".", "--format", "csv", "--server", server.address, cwd=photos).stdout
    assert text.startswith("\ufeffpath,level,")
    levels = {row["path"]: row["level"] for row in csv.DictReader(io.StringIO(text[1:]))}
    assert levels == {
        "./=1+1.png": "good",
        "v1.2/橋脚.JPG": "fair",
        "v1.2/deep/[red]c.png": "severe",
    }


def test_table_escapes_names_and_shows_errors(confabn, photos, server):
    (photos / "\x1b[2J.png").write_bytes(make_numbered_photo(0))
    process = confabn("grade", ".", "gone.jpg", "--server", server.address, cwd=photos, status=1)
    assert "[red]c.png" in process.stdout
    assert "\x1b" not in process.stdout
    assert "No such file" in process.stdout
    assert "4 graded" in process.stderr
    assert "Skipped 1 file" in process.stderr
    assert "1 .txt" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--model", "rust"], "bundled model's name: corrosion"),
        (["--model", "notes.txt"], "not a confabn checkpoint"),
        (["--report", "=1+1.png"], "such as sheet.html"),
        (["--report", "nowhere/sheet.html"], "Create it"),
        (["--summary", "notes.txt"], "such as summary.csv"),
        (["--output", "notes.txt"], "such as results.csv"),
        (["--resume"], "Add --output"),
        (["--mm-per-pixel", "nan"], "above 0"),
        (["--mm-per-pixel", "1", "--width-limits", "2,1"], "two increasing widths"),
        (["--region", "1,2,3"], "left, top, width and height"),
        (["--region", "0,0,0,5"], "at least 1"),
        (["--region", "-1,0,5,5"], "whole pixels"),
    ],
)
def test_invalid_option_error_gives_remedy(confabn, photos, arguments, expected_message):
    assert expected_message in confabn("grade", ".", *arguments, cwd=photos, status=2).stderr


@pytest.mark.slow
def test_each_model_has_row_for_graded_and_failed_photos(confabn, photos, two_models):
    (color, paper), server = two_models
    arguments = ["grade", "v1.2/deep", "gone.jpg", "--format", "csv"]
    local_options = ["--model", paper, "--model", color, "--model", paper]
    remote_options = ["--model", "paper", "--model", "color", "--server", server.address]
    local, remote = (
        confabn(*arguments, *backend_options, cwd=photos, status=1)
        for backend_options in (local_options, remote_options)
    )
    assert local.stdout == remote.stdout
    assert "1 graded" in local.stderr
    records = parse_csv(local.stdout)
    assert [(row["model"], row["level"], bool(row["error"])) for row in records] == [
        ("paper", "A", False),
        ("color", "severe", False),
        ("paper", "", True),
        ("color", "", True),
    ]
    assert (records[0]["p_A"], records[0]["p_severe"]) == (records[1]["p_severe"], "")


def test_table_names_server_default_model(confabn, photos, two_models):
    process = confabn("grade", "=1+1.png", "--server", two_models[1].address, cwd=photos)
    header, row = (line.split()[:3] for line in process.stdout.splitlines())
    assert (header, row) == (["photo", "model", "level"], ["=1+1.png", "paper", "D"])


def test_duplicate_model_names_are_rejected(confabn, photos, two_models, color_model):
    models = ["--model", two_models[0][0], "--model", color_model]
    assert "named color" in confabn("grade", photos, *models, status=2).stderr


@pytest.mark.slow
def test_region_applies_locally_and_remotely(confabn, tmp_path, server, color_model):
    photo = Image.new("RGB", (400, 200), (30, 99, 99))
    photo.paste((230, 99, 99), (300, 100, 400, 200))
    photo.save(tmp_path / "large.png")
    (tmp_path / "small.png").write_bytes(make_numbered_photo(0))
    arguments = ["grade", ".", "--region", "300, 100, 100, 100", "--format", "jsonl"]
    for backend_options in (["--model", color_model], ["--server", server.address]):
        lines = confabn(*arguments, *backend_options, cwd=tmp_path, status=1).stdout.splitlines()
        large, small = map(json.loads, lines)
        assert (large["level"], small["error"]["reason"]) == ("severe", "REGION_INVALID")


@pytest.mark.slow
def test_scan_gives_findings_and_extent_unless_disabled(confabn, tmp_path, two_models):
    (_, paper), server = two_models
    photo = Image.new("RGB", (900, 600))
    photo.paste((230, 255, 0), (600, 300, 900, 600))
    photo.save(tmp_path / "spot.png")
    for backend_options in (["--model", paper], ["--server", server.address]):
        (scanned,), (unscanned,) = (
            parse_csv(confabn("grade", tmp_path, "--format", "csv", *backend_options, *flag).stdout)
            for flag in ([], ["--no-scan"])
        )
        assert (scanned["needs_review"], unscanned["needs_review"]) == ("true", "false")
        assert float(scanned["extent"]) == pytest.approx(1 / 6, abs=0.02)
        level, region = scanned["findings"].split(" | ")[0].split()
        x, y, width, height = map(int, region.split(","))
        assert (level, x + width / 2 > 600, y + height / 2 > 300) == ("A", True, True)


def test_timestamp_and_location_come_from_exif_or_are_empty(confabn, tmp_path, server):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: "2026:05:04 13:20:07",
        ExifTags.Base.OffsetTimeOriginal: "+10:00",
    }
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 0.0), 3: "E", 4: (151.0, 12.0, 36.0)}
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg", exif=exif)
    Image.new("RGB", (64, 48)).save(tmp_path / "b.jpg")

    def get_origins(output_format, parse):
        process = confabn("grade", tmp_path, "--server", server.address, "--format", output_format)
        return [(row["taken"], row["latitude"], row["longitude"]) for row in parse(process.stdout)]

    timestamp = "2026-05-04T13:20:07+10:00"
    assert get_origins("csv", parse_csv) == [(timestamp, "-33.85", "151.21"), ("", "", "")]
    lines = get_origins("jsonl", lambda text: map(json.loads, text.splitlines()))
    assert lines == [(timestamp, -33.85, 151.21), (None, None, None)]


def test_summary_has_row_per_model_and_directory(confabn, photos, two_models):
    (photos / "v1.2/lost").mkdir()
    (photos / "v1.2/lost/broken.jpg").write_bytes(b"junk")
    models = ["--model", "color", "--model", "paper", "--server", two_models[1].address]
    files = ["--summary", "summary.csv", "--report", "sheet.html"]
    confabn("grade", ".", *models, *files, cwd=photos, status=1)
    columns = ("folder", "model", "level", "photos", "graded", "failed", "n_severe", "n_A")
    records = parse_csv((photos / "summary.csv").read_text("utf-8"))
    assert [",".join(row[column] for column in columns) for row in records] == [
        ".,color,severe,4,3,1,1,",
        ".,paper,A,4,3,1,,1",
        "v1.2,color,severe,3,2,1,1,",
        "v1.2,paper,A,3,2,1,,1",
        "v1.2/deep,color,severe,1,1,0,1,",
        "v1.2/deep,paper,A,1,1,0,,1",
        "v1.2/lost,color,,1,0,1,0,",
        "v1.2/lost,paper,,1,0,1,,0",
    ]
    assert "<th>v1.2/lost/broken.jpg</th>" in (photos / "sheet.html").read_text("utf-8")


def test_links_and_repeated_arguments_count_each_photo_once(confabn, tmp_path, server):
    for name, number in {"A/span-1/a.png": 0, "A/span-2/b.png": 3, "B/c.png": 2}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(make_numbered_photo(number))
    for link, target in {"A/latest": "span-2", "A/up": "..", "alias": "A"}.items():
        (tmp_path / link).symlink_to(target)
    inputs = ["alias", "A/latest/b.png", "A", tmp_path / "A"]
    options = ["--server", server.address, "--summary", "summary.csv", "--report", "sheet.html"]
    process = confabn("grade", *inputs, *options, cwd=tmp_path)
    records = parse_csv((tmp_path / "summary.csv").read_text("utf-8"))
    assert [(row["folder"], row["level"], row["photos"]) for row in records] == [
        ("A", "severe", "2"),
        ("A/span-1", "good", "1"),
        ("A/span-2", "severe", "1"),
    ]
    assert [line.split()[0] for line in process.stdout.splitlines()[1:]] == [
        "A/span-1/a.png",
        "A/span-2/b.png",
    ]
    assert "Skipped the link A/up" in process.stderr
    assert "counted only once" in process.stderr


@pytest.mark.slow
def test_model_swapped_during_a_run_loses_no_photo(tmp_path):
    photo_count = 1000  # Their output exceeds a pipe's buffer, so the run blocks until it is read.
    for number in range(photo_count):
        (tmp_path / f"{number}.png").write_bytes(make_numbered_photo(3))
    model = write_color_model(tmp_path / "models")
    replacement = write_color_model(tmp_path / "staging", levels=tuple("DCBA"))
    with (
        ServerProcess(models=model.parent, engine="reference") as server,
        Client(server.address) as client,
    ):
        command = [sys.executable, "-m", "confabn", "grade", ".", "--server", server.address]
        command += ["--format", "jsonl", "--summary", "summary.csv"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
            process.stdout.readline()
            replacement.replace(model)
            wait_until(lambda: client.grade(make_numbered_photo(3)).level == "A")
            _, errors = process.communicate()
    assert process.returncode == 0
    assert "Its levels are D, C, B, A, not good, fair, poor, severe." in errors
    (total,) = parse_csv((tmp_path / "summary.csv").read_text("utf-8"))
    assert 0 < int(total["n_severe"]) < photo_count
    assert int(total["n_severe"]) + int(total["n_A"]) == int(total["graded"]) == photo_count


def test_run_with_no_graded_photo_overwrites_no_file(confabn, tmp_path, server):
    for name in ("sheet.html", "summary.csv"):
        (tmp_path / name).touch()
    files = ["--report", "sheet.html", "--summary", "summary.csv"]
    process = confabn(
        "grade", "typo.jpg", "--server", server.address, *files, cwd=tmp_path, status=1
    )
    assert "sheet.html was not written" in process.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["", ""]


@pytest.mark.parametrize(
    ("signals", "is_remote"),
    [
        ([signal.SIGTERM], True),
        ([signal.SIGINT] * 2, True),
        pytest.param([signal.SIGINT] * 2, False, marks=pytest.mark.slow),
    ],
)
def test_interrupted_run_writes_partial_results(tmp_path, server, color_model, signals, is_remote):
    photo = make_numbered_photo(0)
    for number in range(3000):
        (tmp_path / f"{number}.png").write_bytes(photo)
    command = [sys.executable, "-m", "confabn", "grade", ".", "--format", "jsonl"]
    command += ["--server", server.address] if is_remote else ["--model", color_model]
    command += ["--report", "sheet.html", "--summary", "summary.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        lines = [process.stdout.readline() for _ in range(5)]
        for signal_number in signals:
            process.send_signal(signal_number)
            time.sleep(0.01)  # The kernel merges pending signals of one kind.
        lines += process.stdout
        assert process.stderr.read() == "Wrote summary.csv.\nWrote sheet.html.\n"
    assert process.returncode == 128 + signals[0]
    assert 5 <= len([json.loads(line) for line in lines]) < 3000
    assert "was interrupted" in (tmp_path / "sheet.html").read_text("utf-8")
    (total,) = parse_csv((tmp_path / "summary.csv").read_text("utf-8"))
    assert 4 <= int(total["graded"]) < int(total["photos"]) == 3000
