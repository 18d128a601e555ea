"""Compares two models on the same test photos.

python -m benchmarks.compare_models MODEL OTHER DATA
"""

from pathlib import Path

import numpy as np
import typer

from confabn import Grader
from confabn.checkpoints.loader import find_checkpoint
from confabn_training.data.splits import get_group_ids
from confabn_training.evaluate.metrics import compute_bootstrap_interval, compute_macro_f1
from confabn_training.evaluate.runner import select_examples


def compute_f1_difference(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    return compute_macro_f1(labels, first) - compute_macro_f1(labels, second)


def main(model: str, other: str, data_path: Path) -> None:
    examples, cross_validated = select_examples(find_checkpoint(model), data_path, "test")
    if cross_validated:
        raise SystemExit(f"{model} was trained on all photos in {data_path}. Give other photos.")
    labels, predicted = np.array([example.level for example in examples]), []
    for name in (model, other):
        with Grader(name) as grader:
            outcomes = grader.grade_stream(example.path for example in examples)
            predicted.append(np.array([outcome.assessment.severity for outcome in outcomes]))
            (loaded,) = grader.list_models().models
        macro_f1 = compute_macro_f1(labels, predicted[-1])
        print(f"{loaded.name} in {loaded.engine}: macro-F1 {macro_f1:.3f}")
    low, high = compute_bootstrap_interval(
        compute_f1_difference, labels, *predicted, groups=get_group_ids(examples)
    )
    difference = compute_f1_difference(labels, *predicted)
    print(f"Difference: {difference:+.3f} (95%, paired: {low:+.3f} to {high:+.3f})")


if __name__ == "__main__":
    typer.run(main)
