"""Selects the photos to evaluate a checkpoint on, and runs the evaluation."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from confabn.checkpoints.loader import read_checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.engines.options import Precision
from confabn.errors import ConfabnError
from confabn.grading.model import load_model
from confabn.system.terminal import print_message
from confabn_training.data.duplicates import find_duplicates
from confabn_training.data.labels import Example, raise_problems, read_labels
from confabn_training.data.splits import merge_duplicate_groups
from confabn_training.data.validation import validate_examples
from confabn_training.evaluate.evaluation import Evaluation, Predictions, evaluate
from confabn_training.evaluate.inference import run_engine
from confabn_training.run_directory import RunDirectory


class Selection(NamedTuple):
    examples: list[Example]
    predictions: Predictions | None
    """The run's cross-validation results, if the model was trained on every photo."""


def evaluate_checkpoint(
    checkpoint_path: Path,
    data_path: Path,
    split: str | None,
    precision: Precision,
    encoding: str | None,
    categories: str | None = None,
) -> Evaluation:
    card = read_checkpoint(checkpoint_path).card
    examples, predictions = select_examples(checkpoint_path, data_path, split, encoding, categories)
    if not predictions:
        engine = load_model(checkpoint_path, precision=precision).engine
        paths = [example.path for example in examples]
        outputs = Outputs.concatenate(run_engine(engine, paths, card.input_size, "Grading"))
        predictions = Predictions.from_outputs(outputs, card.calibration)
    return evaluate(predictions, examples, card.levels)


def select_examples(
    checkpoint_path: Path,
    data_path: Path,
    split: str | None,
    encoding: str | None = None,
    categories: str | None = None,
) -> Selection:
    """Return the validated examples of `split`. The default is the test split."""
    checkpoint = read_checkpoint(checkpoint_path)
    levels = checkpoint.card.levels
    run = RunDirectory.from_checkpoint_version(checkpoint_path, checkpoint.version)
    examples, problems = read_labels(data_path, levels, encoding, categories)
    raise_problems(data_path, problems)
    run_examples = read_labels(run.labels_path, levels)[0] if run.labels_path.exists() else []
    run_splits = {Path(example.path).resolve(): example.split for example in run_examples}
    splits = [run_splits.get(Path(example.path).resolve(), example.split) for example in examples]
    if any(splits) and not any(example.split for example in examples):
        # Photos that were added after the run are test photos.
        splits = [example_split or "test" for example_split in splits]

    if not any(splits) and split in (None, "test"):
        print_message(
            f"{data_path} has no splits, so every photo counts. Any training photos among them "
            "inflate the metrics."
        )
    elif split != "all":
        target_split = split or "test"
        selected = [
            example
            for example, example_split in zip(examples, splits, strict=True)
            if example_split == target_split
        ]
        if (
            not selected
            and run.held_out_path.exists()
            and (cross_validated := _load_cross_validation(data_path, examples, run_examples, run))
        ):
            return cross_validated
        examples = selected or ([] if split else _select_fallback(data_path, examples, splits))
    if not examples:
        raise ConfabnError(
            f"{data_path} has no photo in the split {split or 'test'!r}. Try --split all."
        )
    return Selection(_validate_and_group(data_path, examples), None)


def _select_fallback(data_path: Path, examples: list[Example], splits: list[str]) -> list[Example]:
    """Many exports have no test split, and some call every photo a training photo."""
    if val := [example for example, split in zip(examples, splits, strict=True) if split == "val"]:
        print_message(
            f"{data_path} has no test photos, so its validation photos count. A model that was "
            "trained on this dataset had its thresholds fitted on them."
        )
        return val
    print_message(
        f"{data_path} has no test or validation photos, so every photo counts. Any that the model "
        "was trained on inflate the metrics."
    )
    return examples


def _load_cross_validation(
    data_path: Path, examples: list[Example], run_examples: list[Example], run: RunDirectory
) -> Selection | None:
    train_paths = (
        Path(example.path).resolve() for example in run_examples if example.split == "train"
    )
    index_by_path = {path: index for index, path in enumerate(train_paths)}
    examples = [example for example in examples if Path(example.path).resolve() in index_by_path]
    if not examples:
        return None
    print_message(
        "The model was trained on all these photos, so the metrics are from its cross-validation."
    )
    indices = [index_by_path[Path(example.path).resolve()] for example in examples]
    with np.load(run.held_out_path) as arrays:
        predictions = Predictions(*(arrays[name][indices] for name in Predictions._fields))
    return Selection(_validate_and_group(data_path, examples), predictions)


def _validate_and_group(data_path: Path, examples: list[Example]) -> list[Example]:
    valid_pairs, problems = validate_examples(examples, 32)
    raise_problems(data_path, problems)
    hashes = [photo.perceptual_hash for _, photo in valid_pairs]
    return merge_duplicate_groups(examples, list(find_duplicates(hashes)))
