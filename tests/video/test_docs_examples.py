"""Runs the examples of docs/video.md verbatim, against a real server."""

import subprocess
import sys

import pytest

from tests.support.videos import make_surface, write_video
from tests.test_docs import find_examples


@pytest.mark.slow
@pytest.mark.parametrize(
    "example", find_examples("python", page="video.md"), ids=["file", "camera"]
)
def test_python_example(server, tmp_path, example):
    write_video(tmp_path / "flight.mp4", [make_surface(160, 120)] * 3)
    command = [sys.executable, "-c", example.replace("localhost:50051", server.address)]
    assert "poor" in subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)
