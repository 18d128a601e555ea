"""The memory and the cost of `confabn grade` on many paths: python -m benchmarks.long_runs

The grader costs nothing, so this measures listing, reading, rows and resuming. Each format is
written by one run, and then resumed with one photo more. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from tests.support.color_model import make_numbered_photo

PHOTOS_PER_DIRECTORY = 1000
SUFFIXES = [".csv", ".jsonl", ".geojson", ".parquet"]


class Usage(NamedTuple):
    first_row_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def write_archive(directory: Path, photo_count: int) -> None:
    """Hard links count as separate photos, and take no space."""
    for index in range(photo_count):
        path = directory / f"bridge-{index // PHOTOS_PER_DIRECTORY:04}" / f"{index:07}.jpg"
        if index % PHOTOS_PER_DIRECTORY == 0:
            path.parent.mkdir(parents=True)
            path.write_bytes(make_numbered_photo(0, "JPEG"))
            original = path
        else:
            path.hardlink_to(original)


def measure_run(archive: Path, output: Path, *options: str) -> Usage:
    command = [sys.executable, "-m", "tests.support.fake_grader", "grade", archive, "--model"]
    command += ["crack", "--output", output, "--no-attention-maps", *options]
    start_time = time.monotonic()
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    journal = Path(f"{output}.journal")
    while not (output.exists() or journal.exists()) and process.poll() is None:
        time.sleep(0.005)
    first_row_seconds = time.monotonic() - start_time
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(first_row_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main(
    photo_counts: Annotated[list[int], typer.Option("--photos")] = [10_000],  # noqa: B006
    suffixes: Annotated[list[str], typer.Option("--suffix")] = SUFFIXES,
) -> None:
    print("| photos | format | first row, s | CPU µs a row | peak MB | resuming: µs a row | MB |")
    print("| --- " * 7 + "|")
    for photo_count in photo_counts:
        with tempfile.TemporaryDirectory() as directory:
            archive = Path(directory, "archive")
            write_archive(archive, photo_count)
            for suffix in suffixes:
                output, new_photo = Path(directory, f"results{suffix}"), archive / "new.jpg"
                first = measure_run(archive, output)
                new_photo.write_bytes(make_numbered_photo(0, "JPEG"))
                resumed = measure_run(archive, output, "--resume")
                new_photo.unlink()
                output.unlink()
                print(
                    f"| {photo_count:,} | {suffix} | {first.first_row_seconds:.1f} "
                    f"| {first.cpu_seconds / photo_count * 1e6:.0f} | {first.peak_megabytes:.0f} "
                    f"| {resumed.cpu_seconds / photo_count * 1e6:.0f} "
                    f"| {resumed.peak_megabytes:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    typer.run(main)
