"""Measures tracing: python -m benchmarks.crack_geometry {centerlines,widths,time} DATA"""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import typer
from prometheus_client import REGISTRY

import confabn
from benchmarks.harness.crack_photos import CrackPhotos, MaskedPhoto
from tests.support.rendered_cracks import count_near, sample_centerlines

TOLERANCE_FRACTION, MIN_TOLERANCE = 0.004, 4
"""Of the long side, and in pixels. The close-ups are crops, and their masks are loose outlines."""
WIDTHS = (1, 3, 4, 6, 12, 25, 50)

app = typer.Typer(add_completion=False)


def score_centerlines(grader: confabn.Grader, photos: Iterable[MaskedPhoto]) -> str:
    """Precision and recall, over the total length. A photo without findings counts too."""
    counts = np.zeros(5)
    for photo in photos:
        traced, expected = (
            sample_centerlines(grader.grade(photo.data).findings),
            photo.centerline_points,
        )
        tolerance = max(MIN_TOLERANCE, TOLERANCE_FRACTION * max(photo.mask.shape))
        correct = count_near(traced, photo.crack_points, tolerance)
        counts += [1, correct, len(traced), count_near(expected, traced, tolerance), len(expected)]
    photo_count, correct, traced_length, found, expected_length = counts
    return (
        f"{photo_count:.0f} photos, precision {correct / traced_length:.2f}, "
        f"recall {found / expected_length:.2f}"
    )


@app.command("centerlines")
def measure_centerlines(
    data_directory: Path, model: str = "crack", split: str = "test", count: int = 10
) -> None:
    photos = CrackPhotos(data_directory, split)
    with confabn.Grader(model, workers=1) as grader:
        print(f"Close-ups: {score_centerlines(grader, photos.read_close_ups())}", flush=True)
        for name, is_rendered, size, photo_count in (
            ("Copied cracks, 2 MP", False, (1600, 1200), count),
            ("Rendered cracks, 2 MP", True, (1600, 1200), count),
            ("Rendered cracks, 12 MP", True, (4000, 3000), count // 2),
        ):
            piers = (
                photos.make_pier(index, is_rendered=is_rendered, size=size)
                for index in range(photo_count)
            )
            print(f"{name}: {score_centerlines(grader, piers)}", flush=True)


@app.command("widths")
def measure_widths(
    data_directory: Path, model: str = "crack", split: str = "test", count: int = 12
) -> None:
    """A photo's width is that of its widest finding, as in `max_width_mm`."""
    photos = CrackPhotos(data_directory, split)
    with confabn.Grader(model, workers=1) as grader:
        for width in WIDTHS:
            results = [
                grader.grade(photos.make_known_width(width, index)) for index in range(count)
            ]
            traced = [
                result.findings for result in results if len(sample_centerlines(result.findings))
            ]
            measured = np.array(
                [max(finding.width_px or 0 for finding in findings) for findings in traced]
            )
            errors = abs(measured[measured > 0] - width)
            print(
                f"{width} px: {len(traced)} of {count} traced, {sum(measured == 0)} too thin, "
                f"{sum(errors <= max(1, width / 4))} within 25% or 1 px; "
                f"errors {np.sort(errors).round(1).tolist()}",
                flush=True,
            )


@app.command("time")
def measure_time(data_directory: Path, model: str = "crack", count: int = 3) -> None:
    """Elapsed time for one photo at a time. The `cracks` stage includes the second decode."""
    photos = CrackPhotos(data_directory, "test")
    with confabn.Grader(model, workers=1) as grader:

        def get_tracing_seconds() -> float:
            labels = {"model": grader.model_names[0], "stage": "cracks"}
            return REGISTRY.get_sample_value("confabn_stage_duration_seconds_sum", labels) or 0

        grader.grade(photos.make_known_width(4, 0))
        for size in ((1024, 768), (1600, 1200), (4000, 3000), (5472, 3648)):
            for index in range(count):
                data = photos.make_pier(index, is_rendered=True, size=size).data
                started_at, tracing_before = time.perf_counter(), get_tracing_seconds()
                grader.grade(data)
                total = time.perf_counter() - started_at
                if tracing := get_tracing_seconds() - tracing_before:
                    scan = total - tracing
                    print(
                        f"{size[0]}×{size[1]}: scan {1000 * scan:.0f} ms, "
                        f"tracing {1000 * tracing:.0f} ms, {total / scan:.2f}× in all"
                    )


if __name__ == "__main__":
    app()
