"""`--output` and `--resume`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from confabn.errors import ConfabnError, GradingError, Reason
from confabn.results.result_file import ResultFile
from tests.support.result_files import SUFFIXES, read_keys, read_rows

MODELS = ("corrosion", "crack")


@pytest.fixture(params=SUFFIXES)
def output(request, write_photos):
    return Path(f"results{request.param}")


@pytest.fixture
def photos(write_photos):
    return write_photos("bridge/a.png", 'bridge/b,\n"橋".png', "bridge/span/c.png")


def list_keys(photos):
    return sorted(product(photos, MODELS))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_resume_grades_only_new_photos(run_grade, grader, photos, output):
    run_grade(photos[1], output=output)
    run_grade("bridge", output=output, resume=True, model=["crack", "corrosion"])
    assert grader.graded_ids == [photos[0], photos[2]]
    assert read_keys(output) == list_keys(photos)
    files = read_files(Path())
    assert list(files) == [output.name]
    run_grade("bridge", output=output, resume=True)
    assert (grader.graded_ids, read_files(Path())) == ([], files)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_file_cut_at_any_offset_resumes_to_same_bytes(run_grade, photos, suffix):
    output = Path(f"results{suffix}")
    run_grade("bridge", output=output, attention_maps=False)
    data = output.read_bytes()
    line_ends = [index for index, byte in enumerate(data) if byte == ord("\n")]
    offsets = {end + delta for end in line_ends for delta in (0, 1, 2)}
    for offset in {2, data.find("橋".encode()) + 1, *offsets, *range(0, len(data), 499)}:
        output.write_bytes(data[:offset])
        run_grade("bridge", output=output, resume=True, attention_maps=False)
        assert output.read_bytes() == data, offset


def test_kill_at_any_file_operation_leaves_one_row_each(
    run_grade, grader, photos, output, monkeypatch
):
    """Rows are unbuffered, so a copy of the directory is what a SIGKILL would leave."""
    grader.failing_ids = {photos[0]}
    run_grade(*photos[:2], output=output)
    grader.failing_ids, snapshots = set(), []

    def record_before(function):
        return lambda *arguments, **options: (
            snapshots.append(read_files(Path())),
            function(*arguments, **options),
        )[1]

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, record_before(getattr(Path, name)))
        patch.setattr(ResultFile, "append", record_before(ResultFile.append))
        run_grade("bridge", output=output, resume=True)
    journal = f"{output}.journal"
    snapshots += [
        files | {journal: files[journal][:-9]} for files in snapshots[1:3] if journal in files
    ]
    assert any(name.endswith(".part") for files in snapshots for name in files)

    for files in snapshots:
        for name, data in files.items():
            Path(name).write_bytes(data)
        assert len(read_keys(output)) == len(set(read_keys(output)))
        run_grade("bridge", output=output, resume=True)
        assert read_keys(output) == list_keys(photos)
        assert all(row["level"] for row in read_rows(output))
        assert list(read_files(Path())) == [output.name]


@pytest.mark.slow
def test_sigkill_then_resume_with_server(confabn, server, write_photos, output):
    photos = write_photos(*(f"photos/{index:02}.png" for index in range(30)))
    arguments = ["grade", "--server", server.address, "--output", output, "--resume"]
    command = [sys.executable, "-m", "confabn", *arguments, "--files-from", "-", "--format", "csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("".join(f"{photo}\n" for photo in photos[:20]).encode())
        process.stdin.flush()
        for _ in range(10):  # These arrive although the list hasn't ended.
            assert process.stdout.readline()
        with pytest.raises(ConfabnError, match="Another run"), ResultFile(output, resume=True):
            pass
        process.send_signal(signal.SIGKILL)
    assert "already had" in confabn(*arguments, "photos").stderr
    assert read_keys(output) == [(photo, "color") for photo in photos]


def test_failures_are_retried_and_keep_one_row(run_grade, grader, photos, output):
    grader.failing_ids = set(photos[:2])
    assert run_grade("bridge", output=output) == 1
    data = output.read_bytes()
    assert run_grade("bridge", output=output, resume=True) == 1
    assert (grader.graded_ids, output.read_bytes()) == (photos[:2], data)
    grader.failing_ids = set()
    assert run_grade(photos[0], output=output, resume=True) == 0
    assert read_keys(output) == list_keys(photos)
    assert {row["path"] for row in read_rows(output) if row.get("error")} == {photos[1]}


def test_row_deleted_from_middle_is_restored(run_grade, grader, photos):
    run_grade("bridge", output="r.jsonl")
    lines = Path("r.jsonl").read_text().splitlines(keepends=True)
    Path("r.jsonl").write_text("".join(lines[2::2] + lines[1::2]))  # Sorted by model, too.
    run_grade("bridge", output="r.jsonl", resume=True)
    assert (grader.graded_ids, read_keys(Path("r.jsonl"))) == (photos[:1], list_keys(photos))


def test_reformatted_geojson_resumes(run_grade, photos, monkeypatch):
    monkeypatch.setattr("confabn.results.geojson._CHUNK_SIZE", 300)
    output = Path("r.geojson")
    run_grade(*photos[:2], output=output)
    output.write_text(json.dumps(json.loads(output.read_text()), indent=2))
    run_grade("bridge", output=output, resume=True)
    assert read_keys(output) == list_keys(photos)


def test_other_spellings_and_working_directories_match(
    run_grade, grader, photos, output, monkeypatch, tmp_path
):
    run_grade("bridge", output=output)
    Path("alias").symlink_to("bridge")
    monkeypatch.chdir("bridge/span")
    for spelling in ("..", "../../alias", tmp_path / "bridge"):
        run_grade(spelling, output=tmp_path / output, resume=True)
        assert grader.graded_ids == []


def test_moved_tree_matches_but_other_photo_of_same_name_does_not(
    run_grade, grader, write_photos, tmp_path, monkeypatch
):
    write_photos("old/a.png", "old/b.png")
    options = {"output": tmp_path / "r.csv", "resume": True}
    monkeypatch.chdir("old")
    run_grade(".", **options)
    monkeypatch.chdir(shutil.copytree(tmp_path / "old", tmp_path / "copy"))
    run_grade("a.png", **options)
    assert grader.graded_ids == ["a.png"]

    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    Path("b.png").write_bytes(Path("b.png").read_bytes() + b"longer")
    run_grade(".", **options)
    assert grader.graded_ids == ["b.png"]


def test_changed_photo_is_reported(run_grade, photos, capsys):
    run_grade("bridge", output="r.csv")
    Path(photos[0]).write_bytes(b"retaken")
    run_grade("bridge", output="r.csv", resume=True)
    assert f"may be outdated: {photos[0]}." in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_stay_distinct(run_grade, grader, write_photos, output):
    write_photos(os.fsdecode(b"\xfe.png"), os.fsdecode(b"\xff.png"), r"\xff.png", "=1.png")
    for _ in range(2):
        run_grade(".", output=output, resume=True, summary="summary.csv")
    formula = "./=1.png" if output.suffix == ".csv" else "=1.png"
    assert read_keys(output) == list_keys([r"\xfe.png", r"\xff.png", r"\x5cxff.png", formula])
    assert grader.graded_ids == []


def test_other_options_and_versions_are_refused(run_grade, grader, photos, output):
    run_grade(photos[0], output=output, mm_per_pixel=0.2)
    files = read_files(Path())
    for options in [
        {"mm_per_pixel": None},
        {"no_scan": True},
        {"region": "0,0,8,8"},
        {"width_limits": "0.2,1"},
        {"precision": "fp32"},
        {"model": ["crack"]},
    ]:
        with pytest.raises(ConfabnError, match="its rows have the options `model=corrosion"):
            run_grade("bridge", output=output, resume=True, **{"mm_per_pixel": 0.2} | options)
    grader.version = "fedcba"
    with pytest.raises(ConfabnError, match=r"version 0123456789ab .* version fedcba"):
        run_grade("bridge", output=output, resume=True, mm_per_pixel=0.2)
    assert read_files(Path()) == files


def test_model_replaced_during_run_stops_it(run_grade, grader, photos, output):
    def replace_model(photo_id):
        if photo_id == photos[1]:
            grader.version = "fedcba"

    grader.before_photo = replace_model
    with pytest.raises(ConfabnError, match="replaced the model corrosion"):
        run_grade("bridge", output=output)
    assert read_keys(output) == list_keys(photos[:1])


@pytest.mark.parametrize("content", [b"my labels", b"path,level\na.png,poor\n", b'{"path": "a"}\n'])
def test_foreign_file_is_never_changed(run_grade, photos, output, content):
    output.write_bytes(content)
    for resume, message in [(False, "Add --resume"), (True, "not a result file")]:
        with pytest.raises(ConfabnError, match=message):
            run_grade("bridge", output=output, resume=resume)
    assert read_files(Path()) == {output.name: content}


def test_journal_of_killed_run_is_not_overwritten(run_grade, photos):
    Path("r.parquet.journal").write_text('{"path": ')
    with pytest.raises(ConfabnError, match=r"r\.parquet\.journal exists"):
        run_grade("bridge", output="r.parquet")


@pytest.mark.parametrize("has_sheet", [False, True])
def test_reports_include_earlier_rows(run_grade, grader, photos, write_photos, output, has_sheet):
    write_photos("other/d.png")
    grader.failing_ids = {photos[1]}

    def name_reports(stem):
        return {"summary": f"{stem}.csv"} | ({"report": f"{stem}.html"} if has_sheet else {})

    run_grade("bridge", "other", **name_reports("expected"))
    run_grade(*photos[:2], "other", output=output)
    run_grade("bridge", output=output, resume=True, **name_reports("resumed"))
    assert Path("resumed.csv").read_text() == Path("expected.csv").read_text()
    assert read_keys(output) == list_keys([*photos, "other/d.png"])
    if has_sheet:
        assert '"other/d.png"' in Path("resumed.html").read_text("utf-8")
    if not has_sheet or output.suffix == ".jsonl":
        assert grader.graded_ids == photos[1:]


def test_lost_server_leaves_valid_file(run_grade, grader, photos, output):
    def disconnect(photo_id):
        if photo_id == photos[2]:
            raise GradingError(Reason.UNREACHABLE, "No server answers.")

    grader.before_photo = disconnect
    with pytest.raises(GradingError):
        run_grade("bridge", output=output)
    assert read_keys(output) == list_keys(photos[:2])
