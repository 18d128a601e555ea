"""Importing, closing and interrupting a `Grader`."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import confabn
from confabn import Grader, GradingError, Reason
from tests.support.color_model import (
    ENGINE_FAILURE_COLOR,
    make_numbered_photo,
    make_solid_photo,
    write_color_model,
)
from tests.support.server_process import wait_until

PHOTO = make_numbered_photo(6)

UNGUARDED_SCRIPT = """
import itertools, os, sys
import confabn

grader = confabn.Grader(sys.argv[1], workers=int(sys.argv[2]))
stream = grader.grade_stream(itertools.repeat("photo.png"))
print(next(stream).assessment.level, "PROMETHEUS_MULTIPROC_DIR" in os.environ, flush=True)
if sys.stdin.readline():
    for outcome in stream:
        pass
"""


def test_import_loads_nothing_until_a_name_is_used():
    code = "import sys, confabn; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "grpc", "confabn.errors"} & set(imported)
    assert [getattr(confabn, name).__name__ for name in confabn.__all__] == confabn.__all__
    assert not hasattr(confabn, "Grade")


def test_grader_names_the_missing_package_in_a_client_installation(tmp_path):
    (tmp_path / "confabn").mkdir()
    shutil.copy(confabn.__file__, tmp_path / "confabn")
    command = [sys.executable, "-S", "-c", "from confabn import Grader"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "ImportError: confabn.Grader needs the package confabn" in process.stderr


def test_close_ends_a_stream_whose_source_blocks(color_model):
    released, graded = threading.Event(), threading.Event()

    def generate_photos():
        yield PHOTO
        released.wait()

    with Grader(color_model) as grader, ThreadPoolExecutor() as executor:
        stream = grader.grade_stream(generate_photos())
        outcomes = executor.submit(lambda: [graded.set() for _ in stream])
        assert graded.wait(120)
        grader.close()
        assert len(outcomes.result(60)) == 1
    released.set()
    with pytest.raises(ValueError, match="closed"):
        grader.grade(PHOTO)


def test_unreferenced_grader_stops_its_threads(color_model):
    threads_before = set(threading.enumerate())
    assert Grader(color_model).grade(PHOTO).level == "poor"

    def has_no_new_thread():
        gc.collect()
        return set(threading.enumerate()) <= threads_before

    wait_until(has_no_new_thread)


@pytest.mark.slow
def test_failed_engine_is_replaced_for_the_next_call(tmp_path):
    model = write_color_model(tmp_path, matmul_count=0)
    with Grader(model, engine="reference", workers=1) as grader:
        with pytest.raises(GradingError) as exc_info:
            list(grader.grade_stream([make_solid_photo(ENGINE_FAILURE_COLOR)]))
        assert exc_info.value.reason == Reason.ENGINE_FAILED
        assert grader.grade(PHOTO).level == "poor"


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
@pytest.mark.parametrize(
    ("worker_count", "stop_signal"),
    [
        (1, None),
        pytest.param(1, signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(2, signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(2, signal.SIGKILL, marks=pytest.mark.slow),
    ],
)
def test_unguarded_script_leaves_nothing_behind(tmp_path, color_model, worker_count, stop_signal):
    (tmp_path / "photo.png").write_bytes(PHOTO)
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, "script.py", color_model, str(worker_count)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, process_group=0, **pipes) as process:
        assert process.stdout.readline() == "poor False\n"
        children = psutil.Process(process.pid).children(recursive=True)
        assert bool(children) == (worker_count > 1)
        shared_files = [
            Path(mapping.path)
            for child in children
            for mapping in child.memory_maps()
            if mapping.path.endswith(".db")
        ]
        if stop_signal:
            print(file=process.stdin, flush=True)
            os.killpg(process.pid, stop_signal)
        # The children hold standard error, so this also waits for them.
        output, errors = process.communicate(timeout=120)
    assert (output, process.returncode) == ("", -stop_signal if stop_signal else 0)
    assert errors.count("Traceback") == (stop_signal == signal.SIGINT)
    assert stop_signal == signal.SIGINT or not errors
    assert not any(path.exists() for path in shared_files)
