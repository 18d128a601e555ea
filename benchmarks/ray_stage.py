"""The Ray stage against `confabn grade`, on the same cores: python -m benchmarks.ray_stage [DATA]

Each grades a short and a long list of 512×512 JPEGs into Parquet. The difference between the two
gives the rate without the start. Without DATA, the photos are synthetic.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import pyarrow.parquet as pq
import typer

from benchmarks.harness.photos import load_jpegs
from confabn import Grader
from confabn.ray import grade_dataset, write_grades
from confabn.system.cpu import get_cpu_count
from tests.support.ray_cluster import start_ray_cluster

SHORT_PHOTO_COUNT = 32


def run_command(directory: Path, output_path: Path) -> None:
    command = [sys.executable, "-m", "confabn", "grade", directory, "--output", output_path]
    subprocess.run(command, check=True, capture_output=True)


def run_stage(directory: Path, output_path: Path) -> None:
    write_grades(grade_dataset(directory), output_path)


def measure_rate(
    label: str, run: Callable[[Path, Path], None], directories: dict[int, Path]
) -> float:
    """`directories` has the short and the long list, by photo count."""
    durations = []
    for photo_count, directory in directories.items():
        output_path = directory.with_name(f"{run.__name__}-{photo_count}.parquet")
        start_time = time.perf_counter()
        run(directory, output_path)
        durations.append(time.perf_counter() - start_time)
        if len(pq.read_table(output_path)["level"].drop_null()) != photo_count:
            raise SystemExit(f"{output_path} doesn't have {photo_count} graded rows.")
    short_count, long_count = directories
    rate = (long_count - short_count) / (durations[1] - durations[0])
    print(f"| {label} | {durations[0]:.1f} s | {durations[1]:.1f} s | {rate:.1f} |", flush=True)
    return rate


def main(
    data_directory: Annotated[Path | None, typer.Argument()] = None, photo_count: int = 512
) -> None:
    jpegs = load_jpegs(data_directory, (512, 512), 64)
    with Grader() as grader:  # Neither side pays for the model's conversion.
        grader.grade(jpegs[0])
    with tempfile.TemporaryDirectory() as root:
        directories = {count: Path(root, str(count)) for count in (SHORT_PHOTO_COUNT, photo_count)}
        for count, directory in directories.items():
            directory.mkdir()
            for index, jpeg in zip(range(count), itertools.cycle(jpegs)):
                (directory / f"{index}.jpg").write_bytes(jpeg)
        print(f"| | {SHORT_PHOTO_COUNT} photos | {photo_count} photos | photos/s between them |")
        print("| --- | --- | --- | --- |")
        command_rate = measure_rate("`confabn grade`", run_command, directories)
        with start_ray_cluster(get_cpu_count()):
            # The first job starts Ray's own workers, which would count against the short list.
            run_stage(directories[SHORT_PHOTO_COUNT], Path(root, "warm-up"))
            stage_rate = measure_rate("Ray stage", run_stage, directories)
    print(f"\nThe stage runs at {stage_rate / command_rate:.0%} of the command's rate.")


if __name__ == "__main__":
    typer.run(main)
