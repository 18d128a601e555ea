"""Measures the scan's recall of small severe spots: python -m benchmarks.small_defects DATA

Each trial pastes a severe close-up into a mild background, and a mild close-up into its control.
A photo is raised if it is graded severe or flagged. The camera backgrounds come from every split,
because the test split has only four.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from benchmarks.corrosion_labels import Rows, read_corrosion_sources
from confabn.assessment import Assessment
from confabn.checkpoints.loader import find_checkpoint
from confabn.grading.model import Model, load_model
from confabn.grading.scan.planning import SINGLE_VIEW, compute_layout
from confabn.photo import Region
from confabn_training.augmentation.synthetic_photos import open_photo, paste_patch
from confabn_training.data.validation import read_mask
from confabn_training.evaluate.scans import grade_image

MILD_LEVELS = ("good", "fair")
ENLARGED_SIZE = (2000, 1500)
ENLARGED_COUNT = 45


class PasteResult(NamedTuple):
    """The outcome for one background with one close-up pasted in."""

    is_raised: bool
    is_raised_without_scan: bool
    is_in_finding: bool
    """Whether one of the first three findings contains the close-up's center."""
    is_scanned: bool
    """False if the background is too small for tiles and zooms."""
    close_up_path: str


class Trial(NamedTuple):
    spot: PasteResult
    control: PasteResult


def run_camera_trials(
    model: Model, data_directory: Path, split: str, area_fraction: float
) -> list[Trial]:
    """One trial for each mild camera photo, at its own size. `split` selects the close-ups."""
    rng = np.random.default_rng(0)
    close_ups, camera_photos = read_corrosion_sources(data_directory)
    severe, mild = _shuffle_close_ups(_select_split(close_ups, split), rng)
    backgrounds = _shuffle_paths(camera_photos, MILD_LEVELS, rng)
    return _run_trials(model, backgrounds, None, severe, mild, area_fraction, rng)


def run_enlarged_trials(
    model: Model, data_directory: Path, split: str, area_fraction: float
) -> list[Trial]:
    """Backgrounds from `split` alone, resized to `ENLARGED_SIZE`. A third are camera photos."""
    rng = np.random.default_rng(0)
    close_ups, camera_photos = (
        _select_split(rows, split) for rows in read_corrosion_sources(data_directory)
    )
    severe, mild = _shuffle_close_ups(close_ups, rng)
    camera_paths = cycle(_shuffle_paths(camera_photos, MILD_LEVELS, rng))
    backgrounds = [*islice(camera_paths, ENLARGED_COUNT // 3), *mild][:ENLARGED_COUNT]
    return _run_trials(model, backgrounds, ENLARGED_SIZE, severe, mild, area_fraction, rng)


def select_recognized_trials(model: Model, trials: Iterable[Trial]) -> list[Trial]:
    """The trials whose severe close-up is graded severe as a photo of its own.

    These separate the scan's misses from the network's, which no extra view can correct.
    """
    return [
        trial
        for trial in trials
        if grade_image(open_photo(trial.spot.close_up_path), model).level == "severe"
    ]


def compute_rates(trials: Sequence[Trial]) -> dict[str, float]:
    counts = {
        "spots raised": sum(spot.is_raised for spot, _ in trials),
        "spots raised, no scan": sum(spot.is_raised_without_scan for spot, _ in trials),
        "spots in a finding": sum(spot.is_in_finding for spot, _ in trials),
        "controls raised": sum(control.is_raised for _, control in trials),
        "controls raised, no scan": sum(control.is_raised_without_scan for _, control in trials),
    }
    return {name: count / len(trials) for name, count in counts.items()}


def measure_camera_photos(model: Model, data_directory: Path, split: str) -> dict[str, float]:
    """The scan's effect on the camera photos of `split`, with nothing pasted in."""
    rows: list[dict[str, float]] = []
    for row in _select_split(read_corrosion_sources(data_directory)[1], split):
        photo = open_photo(row["path"])
        mask_extent = np.asarray(read_mask(row["mask"])).mean() / 255
        scanned, unscanned = grade_image(photo, model), grade_image(photo, model, scan=False)
        rows.append(
            {
                "accuracy": scanned.level == row["level"],
                "accuracy, no scan": unscanned.level == row["level"],
                "flagged": scanned.needs_review,
                "flagged, no scan": unscanned.needs_review,
                "extent error": abs(scanned.extent - mask_extent),
            }
        )
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _select_split(rows: Rows, split: str) -> Rows:
    return [row for row in rows if row["split"] == split]


def _shuffle_paths(rows: Rows, levels: Sequence[str], rng: np.random.Generator) -> list[str]:
    return list(rng.permutation([row["path"] for row in rows if row["level"] in levels]))


def _shuffle_close_ups(rows: Rows, rng: np.random.Generator) -> tuple[list[str], list[str]]:
    """The severe paths and the mild ones."""
    return _shuffle_paths(rows, ["severe"], rng), _shuffle_paths(rows, MILD_LEVELS, rng)


def _run_trials(
    model: Model,
    background_paths: Sequence[str],
    size: tuple[int, int] | None,
    severe_paths: Sequence[str],
    mild_paths: Sequence[str],
    area_fraction: float,
    rng: np.random.Generator,
) -> list[Trial]:
    def grade_composite(background_path: str, close_up_path: str) -> PasteResult:
        photo = open_photo(background_path, size)
        region = paste_patch(photo, close_up_path, area_fraction, rng)
        assessment = grade_image(photo, model)
        return PasteResult(
            is_raised=_is_raised(assessment),
            is_raised_without_scan=_is_raised(grade_image(photo, model, scan=False)),
            is_in_finding=_is_in_finding(region, assessment),
            is_scanned=compute_layout(photo.size, model.card) != SINGLE_VIEW,
            close_up_path=close_up_path,
        )

    # The mild paths are reversed, so that no close-up is pasted into itself.
    paths = zip(background_paths, cycle(severe_paths), cycle(mild_paths[::-1]), strict=False)
    return [
        Trial(grade_composite(background, severe), grade_composite(background, mild))
        for background, severe, mild in paths
    ]


def _is_raised(assessment: Assessment) -> bool:
    return assessment.level == "severe" or assessment.needs_review


def _is_in_finding(spot: Region, assessment: Assessment) -> bool:
    x, y = spot.x + spot.width / 2, spot.y + spot.height / 2
    return any(
        0 <= x - region.x <= region.width and 0 <= y - region.y <= region.height
        for region, *_ in assessment.findings[:3]
    )


def print_metrics(heading: str, metrics: Mapping[str, float]) -> None:
    print(f"{heading}: " + "; ".join(f"{name} {value:.3f}" for name, value in metrics.items()))


def main(
    data_directory: Path, model: str = "corrosion", split: str = "test", area_fraction: float = 0.02
) -> None:
    loaded_model = load_model(find_checkpoint(model), precision="fp32")
    camera_trials = run_camera_trials(loaded_model, data_directory, split, area_fraction)
    groups = {
        "Camera backgrounds": camera_trials,
        "  with a recognized close-up": select_recognized_trials(loaded_model, camera_trials),
        "  too small to scan": [trial for trial in camera_trials if not trial.spot.is_scanned],
        "Enlarged backgrounds": run_enlarged_trials(
            loaded_model, data_directory, split, area_fraction
        ),
    }
    for heading, trials in groups.items():
        if trials:
            print_metrics(f"{heading} ({len(trials)})", compute_rates(trials))
    print_metrics(
        "Unmodified camera photos", measure_camera_photos(loaded_model, data_directory, split)
    )


if __name__ == "__main__":
    typer.run(main)
