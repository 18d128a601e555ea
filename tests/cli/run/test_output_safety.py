"""No output costs another one, or a file that it didn't write."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from confabn.errors import ConfabnError
from confabn.results.result_file import ResultFile
from confabn.review.sheet import ReviewSheet
from confabn.review.summary import Summary
from tests.support.result_files import read_rows

REPORTS = {"report": "sheet.html", "summary": "summary.csv"}

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs POSIX signals")


def start_grading(*arguments, **options):
    command = [sys.executable, "-m", "tests.support.fake_grader", "grade", *arguments]
    python_path = os.pathsep.join([str(Path(__file__).parents[3]), *sys.path])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": python_path}
    return subprocess.Popen(command, text=True, env=environment, **pipes | options)


def read_counts(name):
    total = read_rows(Path(name))[0]
    return int(total["graded"]), int(total["photos"])


@pytest.mark.parametrize(("option", "name"), [("summary", "labels.csv"), ("report", "index.html")])
def test_file_of_another_kind_is_refused(run_grade, grader, write_photos, option, name):
    Path(name).write_text("path,level\na.png,poor\n")
    with pytest.raises(ConfabnError, match=f"{name} is not a"):
        run_grade(*write_photos("a.png"), **{option: name})
    assert (grader.graded_ids, Path(name).read_text()) == ([], "path,level\na.png,poor\n")


def test_file_that_appears_during_run_is_kept(run_grade, grader, write_photos):
    grader.before_photo = lambda _: Path("summary.csv").write_text("my labels")
    assert run_grade(*write_photos("a.png"), **REPORTS) == 2
    assert Path("summary.csv").read_text() == "my labels"


def test_complete_run_replaces_its_own_kind(run_grade, write_photos):
    photos = write_photos("a.png", "b.png")
    run_grade(photos[0], **REPORTS)
    run_grade(*photos, **REPORTS)
    assert read_counts("summary.csv") == (2, 2)
    assert '"b.png"' in Path("sheet.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "owner", "method"),
    [
        ("summary.csv", Summary, "write"),
        ("sheet.html", ReviewSheet, "write"),
        ("rows.parquet", ResultFile, "append"),
        ("rows.parquet", ResultFile, "finish"),
    ],
)
def test_full_disk_fails_one_output_by_name(
    run_grade, write_photos, monkeypatch, capsys, name, owner, method
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, method, raise_disk_full)
    assert run_grade(*write_photos("a.png", "b.png"), output="rows.parquet", **REPORTS) == 2
    assert f"Can't write {name}: No space left on device." in capsys.readouterr().err
    names = ["summary.csv", "sheet.html", "rows.parquet"]
    assert [other for other in names if not Path(other).exists()] == [name]


@posix_only
def test_file_size_limit_leaves_whole_rows(write_photos):
    import resource

    write_photos(*(f"{index}.png" for index in range(40)))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    with start_grading(".", "--output", "r.jsonl", preexec_fn=limit_file_size) as process:
        assert "Can't write r.jsonl: File too large" in process.stderr.read()
    assert process.returncode == 2
    assert 0 < len(read_rows(Path("r.jsonl"))) < 40


@posix_only
def test_full_standard_output_costs_no_summary(write_photos):
    photos = write_photos("a.png", "b.png")
    with (
        Path("/dev/full").open("w") as full_device,
        start_grading(*photos, "--summary", "summary.csv", stdout=full_device) as process,
    ):
        assert "Can't write standard output: No space" in process.stderr.read()
    assert (process.returncode, read_counts("summary.csv")) == (2, (2, 2))


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGPIPE"])
def test_interrupted_run_keeps_complete_reports(run_grade, write_photos, signal_name):
    write_photos(*(f"{index}.png" for index in range(300)))  # Their rows exceed a pipe's buffer.
    run_grade("0.png", **REPORTS)
    complete = [Path(name).read_bytes() for name in REPORTS.values()]
    options = ["--report", "sheet.html", "--summary", "summary.csv", "--output", "r.parquet"]
    with start_grading(".", "--format", "jsonl", *options, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        if signal_name == "SIGHUP":
            process.send_signal(signal.SIGHUP)
        process.stdout.close()
    assert process.returncode == 128 + signal.Signals[signal_name]
    assert [Path(name).read_bytes() for name in REPORTS.values()] == complete
    graded_count, photo_count = read_counts("summary.partial.csv")
    assert 0 < graded_count == len(read_rows(Path("r.parquet"))) < photo_count == 300
    assert Path("sheet.partial.html").exists()


@posix_only
@pytest.mark.parametrize("is_ignored", [False, True])
def test_hangup_ends_a_run_that_waits_for_its_list_unless_ignored(write_photos, is_ignored):
    def set_disposition():
        signal.signal(signal.SIGHUP, signal.SIG_IGN if is_ignored else signal.SIG_DFL)

    options = ["--files-from", "-", "--format", "jsonl", "--summary", "summary.csv"]
    with start_grading(*options, preexec_fn=set_disposition) as process:
        print(*write_photos("a.png"), file=process.stdin, flush=True)
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        if is_ignored:
            process.stdin.close()
        assert process.wait() == (0 if is_ignored else 128 + signal.SIGHUP)
    assert read_counts("summary.csv") == (1, 1)
