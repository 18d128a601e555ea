"""Cross-validates a training configuration on a dataset too small for a validation split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from confabn.checkpoints.outputs import Outputs
from confabn.system.terminal import print_message
from confabn_training.config import TrainingConfig
from confabn_training.data.preparation import PreparedData
from confabn_training.data.splits import (
    Indices,
    get_group_ids,
    get_labels,
    get_unfold_indices,
    make_folds,
)
from confabn_training.export.calibration import select_outputs
from confabn_training.model_builder import compute_outputs, train_network
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distributed import DistributedContext

_FOLD_COUNT = 3  # Each trains on 2/3 of the photos, so together they cost two training runs.


def cross_validate(
    config: TrainingConfig, data: PreparedData, run: RunDirectory, context: DistributedContext
) -> Outputs:
    """Return each photo's outputs from a network that was trained without its group."""
    examples = data.held_out_examples
    splits = make_folds(get_labels(examples), get_group_ids(examples), _FOLD_COUNT)

    def run_fold(number: int, train_indices: Indices, val_indices: Indices) -> Outputs:
        fold = run.create_fold(number)
        if not context.run_on_rank_zero(fold.held_out_path.exists):
            print_message(
                f"Fold {number} of {len(splits)}: training on {len(train_indices):,} photos."
            )
            fold_data = replace(data, train=[data.train[index] for index in train_indices])
            network, _ = train_network(config, fold_data, fold, context)
            paths = [examples[index].path for index in val_indices]
            context.run_on_rank_zero(
                lambda: fold.finish_fold(
                    compute_outputs(config, network, fold_data, paths, context)._asdict()
                )
            )
        return _load_outputs(fold.held_out_path)

    fold_outputs = [run_fold(number, *split) for number, split in enumerate(splits, start=1)]
    return select_outputs(Outputs.concatenate(fold_outputs), get_unfold_indices(splits))


def _load_outputs(path: Path) -> Outputs:
    with np.load(path) as arrays:
        return Outputs(**arrays)
