"""Measures `confabn train --from` on 20 to 400 photos, for users with several level scales.

    python -m benchmarks.few_shot DATA CACHE [--plot docs/few-photos.svg]

DATA holds `corrosion/`. Only its validation and test photos are used. Each draw
splits the groups into two halves, fits on a sample of the first, and evaluates on the second.
The network runs once per photo, and CACHE stores its outputs and features.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from matplotlib import rc_context
from matplotlib.figure import Figure

from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.loader import Checkpoint, find_checkpoint, read_checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn_training.adapt.frozen_model import open_frozen
from confabn_training.adapt.refit import evaluate_refit
from confabn_training.data.labels import Example, read_labels
from confabn_training.data.splits import get_group_ids, get_labels
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.export.calibration import calibrate, predict_calibrated
from confabn_training.export.feature_extraction import FeatureOutputs, read_photos
from confabn_training.trainer.distributed import init_distributed

PHOTO_COUNTS = (20, 40, 100, 400)
SCALES = {
    "a level stricter": (1, 2, 3, 3),
    "three levels": (0, 0, 1, 2),
    "the same scale": (0, 1, 2, 3),
}
"""The user's level for good, fair, poor and severe."""


class Scenario(NamedTuple):
    feature_outputs: FeatureOutputs
    labels: np.ndarray
    groups: np.ndarray


class TrialResult(NamedTuple):
    base_accuracy: float
    accuracy: float
    flagged: float
    severe_caught: float
    is_base_kept: bool


def read_held_out_examples(table: Path, levels: Sequence[str]) -> list[Example]:
    return [
        example for example in read_labels(table, levels)[0] if example.split in ("val", "test")
    ]


def load_scenario(base_model: Checkpoint, examples: list[Example], cache_path: Path) -> Scenario:
    if not cache_path.exists():
        paths = [example.path for example in examples]
        with init_distributed() as context:
            feature_outputs = read_photos(
                open_frozen(base_model), paths, base_model.card.input_size, context
            )
        np.savez(cache_path, features=feature_outputs.features, **feature_outputs.outputs._asdict())
    with np.load(cache_path) as arrays:
        feature_outputs = FeatureOutputs(
            Outputs(*(arrays[name] for name in Outputs._fields)), arrays["features"]
        )
    return Scenario(feature_outputs, get_labels(examples), get_group_ids(examples))


def load_scenarios(
    base_model: Checkpoint, data_directory: Path, cache_directory: Path
) -> dict[str, Scenario]:
    cache_directory.mkdir(parents=True, exist_ok=True)
    corrosion_examples = read_held_out_examples(
        data_directory / "corrosion/labels.csv", base_model.card.levels
    )
    corrosion = load_scenario(
        base_model, corrosion_examples, cache_directory / f"corrosion-{base_model.version}.npz"
    )
    return {
        name: corrosion._replace(labels=np.take(level_map, corrosion.labels))
        for name, level_map in SCALES.items()
    }


def run_trial(
    card: ModelCard, scenario: Scenario, count: int, seed: int, *, mostly_flagged: bool
) -> TrialResult:
    rng = np.random.default_rng(seed)
    group_ranks = rng.permutation(scenario.groups.max() + 1)[scenario.groups]
    in_first_half = group_ranks <= np.sort(group_ranks)[max(PHOTO_COUNTS) - 1]
    train_pool, test_indices = np.flatnonzero(in_first_half), np.flatnonzero(~in_first_half)
    flagged = Predictions.from_outputs(
        scenario.feature_outputs.select(train_pool).outputs, card.calibration
    ).flagged
    weights = np.where(flagged & mostly_flagged, 10.0, 1.0)
    indices = rng.choice(train_pool, count, replace=False, p=weights / weights.sum())

    # The review sheet's CSV names no groups, so each photo is a group of its own.
    labels, groups, worst_level = scenario.labels[indices], np.arange(count), scenario.labels.max()
    result = evaluate_refit(
        card, scenario.feature_outputs.select(indices), labels, groups, worst_level + 1
    )
    test_set, ood = scenario.feature_outputs.select(test_indices), result.ood
    base_novelty = torch.tensor(test_set.outputs.checks[:, 0])
    test_set.outputs.checks[:, 0] = ood.extend_novelty(lambda _: base_novelty)(
        torch.tensor(test_set.features)
    )
    if result.is_refit_accepted or not result.keeps_base_thresholds:
        held_out = result.refit_outputs if result.is_refit_accepted else result.base_outputs
        outputs = result.refit.predict(test_set) if result.is_refit_accepted else test_set.outputs
        predictions = predict_calibrated(outputs, calibrate([held_out], labels, groups, ood.limits))
    else:
        predictions = Predictions.from_outputs(test_set.outputs, card.calibration)

    labels, predicted = scenario.labels[test_indices], predictions.p_per.argmax(axis=1)
    is_same_scale = worst_level + 1 == len(card.levels)
    base_accuracy = (test_set.outputs.p_per.argmax(axis=1) == labels).mean()
    is_caught = predictions.flagged | (predicted == worst_level)
    return TrialResult(
        base_accuracy=base_accuracy if is_same_scale else np.nan,
        accuracy=(predicted == labels).mean(),
        flagged=predictions.flagged.mean(),
        severe_caught=is_caught[labels == worst_level].mean(),
        is_base_kept=not result.is_refit_accepted,
    )


def format_row(name: str, photos: str, results: list[TrialResult]) -> str:
    base_accuracy, accuracy, flagged, severe_caught, is_base_kept = np.array(results).T
    cells = [
        name,
        photos,
        "" if np.isnan(base_accuracy[0]) else f"{base_accuracy.mean():.0%}",
        f"{accuracy.mean():.0%} ({accuracy.min():.0%})",
        "" if np.isnan(base_accuracy[0]) else f"{100 * (accuracy - base_accuracy).min():+.0f}",
        f"{flagged.mean():.0%} ({flagged.max():.0%})",
        f"{severe_caught.mean():.0%} ({severe_caught.min():.0%})",
        f"{is_base_kept.sum():.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def draw_plot(path: Path, accuracies: dict[str, np.ndarray]) -> None:
    """`accuracies` has counts × draws for each scenario."""
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, accuracy in accuracies.items():
        axes.plot(PHOTO_COUNTS, accuracy.mean(axis=1), marker="o", label=name)
        axes.fill_between(PHOTO_COUNTS, accuracy.min(axis=1), accuracy.max(axis=1), alpha=0.12)
    axes.set(xscale="log", xlabel="photos", ylabel="accuracy: mean and range of the draws")
    axes.set_xticks(PHOTO_COUNTS, map(str, PHOTO_COUNTS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right", ncols=2)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main(
    data_directory: Path,
    cache_directory: Path,
    model: str = "corrosion",
    draws: int = 10,
    plot: Path | None = None,
) -> None:
    base_model, accuracies = read_checkpoint(find_checkpoint(model)), {}
    scenarios = load_scenarios(base_model, data_directory, cache_directory)

    def run_trials(
        scenario: Scenario, count: int, *, mostly_flagged: bool = False
    ) -> list[TrialResult]:
        return [
            run_trial(base_model.card, scenario, count, seed, mostly_flagged=mostly_flagged)
            for seed in range(draws)
        ]

    print("| scenario | 40 photos | base accuracy | accuracy | minimum gain | flagged ", end="")
    print("| worst level caught | base model kept |\n" + "| --- " * 8 + "|")
    for name, scenario in scenarios.items():
        print(format_row(name, "random", run_trials(scenario, 40)))
        print(format_row(name, "mostly flagged", run_trials(scenario, 40, mostly_flagged=True)))
    if plot:
        for name, scenario in scenarios.items():
            accuracies[name] = np.array(
                [[result.accuracy for result in run_trials(scenario, n)] for n in PHOTO_COUNTS]
            )
            print(f"{name}, at {PHOTO_COUNTS} photos: {accuracies[name].mean(axis=1).round(3)}")
        draw_plot(plot, accuracies)


if __name__ == "__main__":
    typer.run(main)
