"""The latency of calls, startups and commands: python -m benchmarks.latency DATA

DATA holds `camera-photos/` and `corrosion/`. The bundled models do the grading.
"""

import io
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import confabn.imaging.decoding  # noqa: F401 (It registers HEIC with Pillow.)
from benchmarks.harness.photos import encode_image, read_photos
from confabn import Client, Grader, Photo
from confabn.checkpoints.loader import find_checkpoint
from confabn.client.interface import GradingInterface
from confabn.imaging.discovery import find_photos
from tests.support.server_process import ServerProcess, wait_until


def report_latency(
    label: str, function: Callable[[], object], repeat_count: int = 5, photo_count: int = 0
) -> None:
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    median = statistics.median(durations)
    latency = f"{1000 * median:.0f} ms" if median < 1 else f"{median:.1f} s"
    rate = f", {photo_count / median:.1f} photos/s" if photo_count else ""
    print(f"| {label} | {latency}{rate} |", flush=True)


def run_command(*arguments: object) -> None:
    command = [sys.executable, "-m", "confabn", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def time_calls(name: str, grader: GradingInterface, photos: list[bytes]) -> None:
    source_image = Image.open(io.BytesIO(max(photos, key=len))).convert("RGB")
    sizes = ((640, 480), (4000, 3000), (8000, 6000))
    small_image, phone_image, huge_image = map(source_image.resize, sizes)
    huge_jpeg = encode_image(huge_image, "JPEG", quality=90)
    inputs = {
        "0.3 MP JPEG": encode_image(small_image, "JPEG"),
        "12 MP JPEG": encode_image(phone_image, "JPEG", quality=90),
        "48 MP JPEG": huge_jpeg,
        "800×800 region of it": Photo(huge_jpeg, region=(3000, 2000, 800, 800)),
        "12 MP PNG": encode_image(phone_image, "PNG", compress_level=1),
        "12 MP HEIC": encode_image(phone_image, "HEIF", enc_params={"preset": "ultrafast"}),
        "0.3 MP raw frame": np.asarray(small_image),
        "12 MP raw frame": np.asarray(phone_image),
    }
    for label, photo in inputs.items():
        report_latency(f"{name}, `grade`, {label}", lambda photo=photo: grader.grade(photo))
    report_latency(
        f"{name}, `grade`, 12 MP JPEG with overlay",
        lambda: grader.grade(inputs["12 MP JPEG"], overlay=True),
    )
    large_jpeg = encode_image(source_image.resize((4608, 3456)), "JPEG", quality=90)
    for label, options in {
        "no scan": {"no_scan": True},
        "crack": {"model": "crack"},
        "both models": {"model": ["corrosion", "crack"]},
    }.items():
        report_latency(
            f"{name}, `grade`, 16 MP JPEG, {label}", partial(grader.grade, large_jpeg, **options)
        )
    repeated_photos = photos * 2
    report_latency(
        f"{name}, `grade_batch`, camera photos",
        lambda: grader.grade_batch(repeated_photos),
        1,
        len(repeated_photos),
    )
    report_latency(
        f"{name}, `grade_stream`, camera photos",
        lambda: list(grader.grade_stream(repeated_photos)),
        1,
        len(repeated_photos),
    )


def time_startups(photo: Path, directory: Path) -> None:
    """Each with a cold cache of converted models, and then with a warm cache."""
    (models := directory / "models").mkdir()
    shutil.copy(find_checkpoint(None), models)

    def report_cold_and_warm(label: str, function: Callable[[], object]) -> None:
        def run_with_cold_cache() -> None:
            shutil.rmtree(directory / "cache", ignore_errors=True)
            function()

        report_latency(f"{label}, new model", run_with_cold_cache, 3)
        report_latency(f"{label}, cached model", function, 3)

    report_latency("`confabn --help`", lambda: run_command("--help"))
    report_cold_and_warm("`confabn grade`, one photo", lambda: run_command("grade", photo))
    report_cold_and_warm(
        "`confabn serve`, until ready", lambda: ServerProcess().__enter__().close()
    )
    with ServerProcess(models=models) as server:

        def reload_model() -> None:
            load_count = len(server.get_log_records("Model loaded."))
            shutil.copy(find_checkpoint(None), models)
            wait_until(lambda: server.get_log_records("Model loaded.")[load_count:])

        report_cold_and_warm("a reload", reload_model)
        report_latency(
            "`confabn grade --server`, one photo",
            lambda: run_command("grade", photo, "--server", server.address),
        )


def time_commands(data: Path, directory: Path, count: int) -> None:
    originals, sheet = find_photos(data / "corrosion/photos"), directory / "sheet.html"
    (survey := directory / "survey").mkdir()
    for number, path in zip(range(count), itertools.cycle(originals)):
        (survey / f"{number}.jpg").symlink_to(path)
    report_latency(
        f"`confabn grade`, {count:,} photos", lambda: run_command("grade", survey), 1, count
    )
    report_latency(
        f"`confabn grade --report`, {count:,} photos",
        lambda: run_command("grade", survey, "--report", sheet),
        1,
        count,
    )
    report_latency(
        "`confabn evaluate`, the test split",
        lambda: run_command("evaluate", "corrosion", data / "corrosion/labels.csv"),
        1,
    )


def main(data: Path, count: int = 5000) -> None:
    print("| what | median |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = f"{directory}/cache"
        time_startups(find_photos(data / "camera-photos")[0], Path(directory))
        photos = read_photos(data / "camera-photos")
        with ServerProcess() as server, Client(server.address) as client:
            time_calls("`Client`", client, photos)
        with Grader() as grader:
            time_calls("`Grader`", grader, photos)
        time_commands(data.resolve(), Path(directory), count)


if __name__ == "__main__":
    typer.run(main)
