"""`confabn grade --workers`, run as a subprocess."""

import csv
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from confabn.checkpoints.card import ScanConfig
from tests.support.color_model import (
    LEVELS,
    make_numbered_photo,
    write_color_model,
)
from tests.support.server_process import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")

PHOTO_COUNT = 600  # Their output exceeds a pipe's buffer, so the run blocks until it is read.


def write_photos(directory, count):
    """Returns each file's name and level, in the order of grading."""
    for index in range(count):
        (directory / f"{index:04}.png").write_bytes(make_numbered_photo(index))
    return [(f"{index:04}.png", LEVELS[index % 4]) for index in range(count)]


def parse_levels(lines):
    return [(record["path"], record.get("level")) for record in map(json.loads, lines)]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def find_child(process, role):
    """A child maps metric files that are named by its role."""
    for child in psutil.Process(process.pid).children(recursive=True):
        if f"_{role}-0.db" in Path(f"/proc/{child.pid}/maps").read_text():
            return child
    raise AssertionError(f"no child process has the role {role}")


@contextmanager
def start_grading(directory, model, *options):
    """Yields the process and its first line. On exit, checks that no child outlives it."""
    command = [sys.executable, "-m", "confabn", "grade", ".", "--model", model, "--workers", "2"]
    command += ["--format", "jsonl", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=directory, start_new_session=True, **pipes) as process:
        first_line = process.stdout.readline()
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 3
        yield process, first_line
    wait_until(lambda: not any(map(is_running, children)))


def test_output_matches_single_process(confabn, tmp_path, color_model):
    scanning = write_color_model(tmp_path / ".models", "scan", scan=ScanConfig(tile_side=160))
    write_photos(tmp_path, 40)
    (tmp_path / "broken.jpg").write_bytes(b"junk")
    (tmp_path / "large.jpg").write_bytes(make_numbered_photo(6, "JPEG", size=(640, 480)))
    arguments = ["grade", ".", "gone.jpg", "--model", scanning, "--model", color_model]
    single, pooled = (
        confabn(*arguments, "--format", "jsonl", "--workers", count, cwd=tmp_path, status=1)
        for count in (1, 2)
    )
    assert len(pooled.stdout.splitlines()) == 2 * 43
    assert (pooled.stdout, pooled.stderr) == (single.stdout, single.stderr)


@pytest.mark.slow
def test_region_and_no_scan_reach_workers(confabn, tmp_path):
    scanning = write_color_model(tmp_path / ".models", "scan", scan=ScanConfig(tile_side=160))
    write_photos(tmp_path, 1)
    (tmp_path / "large.png").write_bytes(make_numbered_photo(7, size=(640, 480)))
    arguments = ["grade", ".", "--model", scanning, "--region", "20,20,600,400", "--no-scan"]
    single, pooled = (
        confabn(*arguments, "--format", "jsonl", "--workers", count, cwd=tmp_path, status=1).stdout
        for count in (1, 2)
    )
    assert "REGION_INVALID" in pooled
    assert pooled == single


@pytest.mark.slow
@pytest.mark.parametrize("role", ["worker", "engine"])
def test_killed_process_loses_no_photo(tmp_path, color_model, role):
    expected = write_photos(tmp_path, PHOTO_COUNT)
    with start_grading(tmp_path, color_model) as (process, first_line):
        child = find_child(process, role)
        child.suspend()  # So that photos are pending in it when it is killed.
        lines = [first_line, process.stdout.readline()]
        child.kill()
        lines += process.stdout
        errors = process.stderr.read()
    assert parse_levels(lines) == expected
    assert errors.startswith(f"{PHOTO_COUNT} graded")
    assert (process.returncode, errors.count("\n")) == (0, 1)


@pytest.mark.slow
def test_ctrl_c_writes_partial_results_and_leaves_no_process(tmp_path, color_model):
    expected = write_photos(tmp_path, PHOTO_COUNT)
    options = ["--summary", "summary.csv", "--report", "sheet.html"]
    with start_grading(tmp_path, color_model, *options) as (process, first_line):
        lines = [first_line, process.stdout.readline()]
        os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole process group.
        lines += process.stdout
        assert process.stderr.read() == "Wrote summary.csv.\nWrote sheet.html.\n"
    assert process.returncode == 128 + signal.SIGINT
    assert parse_levels(lines) == expected[: len(lines)]
    (total,) = csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines())
    assert 1 <= int(total["graded"]) < PHOTO_COUNT


@pytest.mark.slow
def test_invalid_checkpoint_is_an_error(confabn, tmp_path):
    write_photos(tmp_path, 2)
    (tmp_path / "junk.pt").write_bytes(b"junk")
    process = confabn("grade", ".", "--model", "junk.pt", "--workers", 2, cwd=tmp_path, status=2)
    assert "not a confabn checkpoint" in process.stderr


def test_workers_with_server_is_rejected(confabn, tmp_path, server):
    process = confabn("grade", tmp_path, "--workers", 2, "--server", server.address, status=2)
    assert "--workers is 2" in process.stderr
