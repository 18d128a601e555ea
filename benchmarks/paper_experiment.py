"""Reproduces the paper's comparison: seven networks, with the same recipe and training loop.

    python -m benchmarks.paper_experiment DATA OUT --levels good,fair,poor,severe

Finished runs are cached in OUT, so the script resumes, and processes can divide the work with
--only. With another --recipe and `--only ConfABN --only ABN`, it is an ablation of the confidence
weighting in that recipe.
"""

import json
import shutil
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.metrics import precision_recall_fscore_support
from torch import Tensor, nn

from benchmarks.harness.charts import draw_bars
from confabn.errors import ConfabnError
from confabn_training import training
from confabn_training.config import TrainingConfig
from confabn_training.data.labels import parse_levels
from confabn_training.data.splits import get_group_ids
from confabn_training.evaluate import metrics
from confabn_training.network.backbones import load_backbone
from confabn_training.network.branches import PaperPerception
from confabn_training.network.confabn import ConfABN, FeatureExtractor, ModelOutput
from confabn_training.recipes import RECIPES, Recipe, RecipeName
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distributed import init_distributed
from confabn_training.trainer.loop import predict_logits, run_training

NETWORKS = {
    "ConfABN": {"mechanism": "confabn"},
    "ABN": {"mechanism": "abn"},
    "ResNet-50": {"backbone": "resnet50.tv_in1k"},
    "DenseNet-201": {"backbone": "densenet201.tv_in1k"},
    "Inception-v4": {"backbone": "inception_v4.tf_in1k"},
    "EfficientNet-B5": {"backbone": "tf_efficientnet_b5.in1k"},
    "SENet-154": {"backbone": "senet154.gluon_in1k"},
}


class Classifier(nn.Module):
    """A backbone without attention. Its attention logits are constant, so they add no gradient."""

    def __init__(self, recipe: Recipe, level_count: int) -> None:
        super().__init__()
        backbone = load_backbone(recipe)
        self.extractor = FeatureExtractor(backbone, recipe)
        self.perception = PaperPerception(backbone, level_count)

    def forward(self, photos: Tensor) -> ModelOutput:
        logits, features = self.perception(self.extractor(photos))
        zeros = torch.zeros_like(logits, dtype=torch.float)
        cells = zeros[..., None, None]
        return ModelOutput(logits, zeros, zeros[:, 0], cells[:, :1], features, cells, cells)


def train_and_predict(config: TrainingConfig, has_attention: bool) -> dict[str, list[int]]:
    """Return the true level, the predicted level and the group of each test photo."""
    run = RunDirectory.from_checkpoint_path(config.output_path)
    with init_distributed() as context:
        torch.manual_seed(config.recipe.seed)
        network = (ConfABN if has_attention else Classifier)(config.recipe, len(config.levels))
        data = training.start_run(config, run, context.world_size)
        run_training(network, data, config.recipe, run, context)
        test_examples = data.get_split("test")
        logits = predict_logits(
            network, [example.path for example in test_examples], config.recipe, context
        )
    shutil.rmtree(run.path)
    return {
        "truth": [example.level for example in test_examples],
        "graded": logits.argmax(1).tolist(),
        "groups": get_group_ids(test_examples).tolist(),
    }


def compute_mean_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    """`predicted` has a column for each seed."""
    return float(np.mean([metrics.compute_macro_f1(labels, column) for column in predicted.T]))


def print_tables(output_directory: Path, levels: tuple[str, ...], names: list[str]) -> None:
    results = {}
    for name in names:
        if runs := [
            json.loads(path.read_text()) for path in sorted(output_directory.glob(f"{name}-?.json"))
        ]:
            results[name] = np.array([run["graded"] for run in runs]).T
            labels, groups = np.array(runs[0]["truth"]), np.array(runs[0]["groups"])
    compute_interval = partial(metrics.compute_bootstrap_interval, groups=groups)

    means = {name: compute_mean_f1(labels, predicted) for name, predicted in results.items()}
    intervals = {
        name: compute_interval(compute_mean_f1, labels, predicted)
        for name, predicted in results.items()
    }
    draw_bars(
        output_directory / "macro-f1.svg",
        "macro-F1 on the test photos, with 95% interval",
        means,
        intervals,
    )

    print("| network | macro-F1 | 95% interval | each seed | less ConfABN's, 95% interval |")
    print("| --- " * 5 + "|")
    for name, predicted in results.items():
        low, high = intervals[name]
        seeds = ", ".join(
            f"{metrics.compute_macro_f1(labels, column):.3f}" for column in predicted.T
        )
        difference = ""
        if name != "ConfABN" and "ConfABN" in results:
            difference = "{:+.3f} to {:+.3f}".format(
                *compute_interval(
                    lambda t, a, b: compute_mean_f1(t, a) - compute_mean_f1(t, b),
                    labels,
                    predicted,
                    results["ConfABN"],
                )
            )
        print(f"| {name} | {means[name]:.3f} | {low:.3f} to {high:.3f} | {seeds} | {difference} |")

    print(f"\n| precision / recall / F-measure | {' | '.join(levels)} |")
    print("| --- " * (len(levels) + 1) + "|")
    for name, predicted in results.items():
        options = {"labels": range(len(levels)), "average": None, "zero_division": 0}
        by_seed = [
            precision_recall_fscore_support(labels, column, **options)[:3] for column in predicted.T
        ]
        cells = (" / ".join(f"{x:.2f}" for x in level) for level in np.mean(by_seed, axis=0).T)
        print(f"| {name} | {' | '.join(cells)} |")
    if missing := [name for name in names if name not in results]:
        print(f"\nNot run: {', '.join(missing)}.")


def main(
    data_path: Path,
    output_directory: Path,
    levels: Annotated[str, typer.Option()],
    recipe: RecipeName = "paper",
    epochs: int | None = None,
    input_size: int | None = None,
    freeze_early: bool | None = None,
    pretrained: bool = True,
    seeds: Annotated[int, typer.Option(help="For ConfABN and ABN. Other networks use 1.")] = 3,
    only: Annotated[list[str] | None, typer.Option(help="Train only these networks.")] = None,
) -> None:
    names, networks = parse_levels(levels), only or list(NETWORKS)
    overrides = {"epochs": epochs, "input_size": input_size, "freeze_early": freeze_early}
    settings = {name: value for name, value in overrides.items() if value is not None}
    output_directory.mkdir(parents=True, exist_ok=True)
    for seed, name in product(range(seeds), networks):
        result_path = output_directory / f"{name}-{seed}.json"
        has_attention = "mechanism" in NETWORKS[name]
        if result_path.exists() or (seed and not has_attention):
            continue
        changes = NETWORKS[name] | settings | {"seed": seed, "pretrained": pretrained}
        config = TrainingConfig(
            data_path=data_path,
            levels=names,
            output_path=result_path.with_suffix(".pt"),
            recipe=RECIPES[recipe].model_copy(update=changes),
            distress_type=data_path.absolute().parent.name,
        )
        try:
            result_path.write_text(json.dumps(train_and_predict(config, has_attention)))
        except ConfabnError as error:
            print(f"{name} could not be run: {error}")
    print_tables(output_directory, names, networks)


if __name__ == "__main__":
    typer.run(main)
