"""Fixtures. They import confabn lazily, so that the GPU tests run with only torch and pytest."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config):
    """Creates this run's cache directory. xdist workers inherit it through the environment."""
    # Under nohup or in a background job, a child would inherit the ignored signal, but no handler.
    for name in ("SIGHUP", "SIGINT"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if not hasattr(config, "workerinput"):
        directory = tempfile.TemporaryDirectory(prefix="confabn-tests-", ignore_cleanup_errors=True)
        os.environ["CONFABN_TEST_CACHE"] = directory.name
        config.add_cleanup(directory.cleanup)
        # The workers share the cores, so idle math threads must not spin.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _skip_or_fail(reason):
    """Skips a test that lacks a program or the real photos, except in CI, where it fails."""
    (pytest.fail if os.environ.get("CONFABN_TEST_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache():
    """A model is converted once per run, and the user's own cache is untouched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.environ["CONFABN_TEST_CACHE"])
        yield


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("CONFABN_TEST_DATA")):
        _skip_or_fail("CONFABN_TEST_DATA is not set to the directory of the real photos")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def find_executable():
    """Returns the path of an executable that the test requires."""

    def find_on_path(name):
        if not (path := shutil.which(name)):
            _skip_or_fail(f"{name} is not installed")
        return path

    return find_on_path


@pytest.fixture(scope="session")
def confabn():
    """Runs the command, and checks its exit status and that it printed no traceback."""
    from tests.support.server_process import make_clean_environment

    def run_command(*arguments, status=0, cwd=None):
        result = subprocess.run(
            [sys.executable, "-m", "confabn", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            env=make_clean_environment(),
            cwd=cwd,
            timeout=600,
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        assert "Warning" not in result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def color_model(tmp_path_factory):
    from tests.support.color_model import write_color_model

    return write_color_model(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def server(color_model):
    """A shared server with default settings and HTTP, for tests that leave it unchanged."""
    from tests.support.server_process import ServerProcess

    with ServerProcess(models=color_model.parent, http_port=0) as process:
        yield process


@pytest.fixture
def client(server):
    from confabn.client import Client

    with Client(server.address) as connected_client:
        yield connected_client
