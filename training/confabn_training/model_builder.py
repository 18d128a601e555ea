"""Builds and trains the network that a `TrainingConfig` describes."""

import torch

from confabn.checkpoints.outputs import Outputs
from confabn_training.adapt.frozen_model import restore_network_levels
from confabn_training.compression import prune_for_distillation
from confabn_training.config import TrainingConfig
from confabn_training.data.preparation import PreparedData
from confabn_training.export.feature_extraction import fit_novelty, read_photos
from confabn_training.export.serving_module import ServingModule
from confabn_training.network.branches import OrdinalAttention
from confabn_training.network.confabn import ConfABN
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.loop import EpochStats, run_training
from confabn_training.trainer.transfer import load_backbone_weights, load_weights


def train_network(
    config: TrainingConfig, data: PreparedData, run: RunDirectory, context: DistributedContext
) -> tuple[ConfABN, list[EpochStats]]:
    """Return the network and its history. If `run` has finished, only load its weights."""
    recipe = config.recipe.scale_epochs(sum(example.split == "train" for example in data.examples))
    torch.manual_seed(recipe.seed)
    network = ConfABN(recipe, len(config.levels), download=config.base_model is None)
    if config.base_model and config.is_new_distress:
        load_backbone_weights(network, config.base_model)
    elif config.base_model:
        load_weights(network, restore_network_levels(config.base_model), config.levels)
    if isinstance(network.attention, OrdinalAttention):
        has_masks = any(sample.mask for sample in data.train) and recipe.mask_weight > 0
        network.attention.correction.requires_grad_(has_masks)
    distillation_loss = None
    if config.base_model and config.is_slimming:
        distillation_loss = prune_for_distillation(
            network, config.base_model, data, recipe, context
        )
    return network, run_training(network, data, recipe, run, context, distillation_loss)


def compute_outputs(
    config: TrainingConfig,
    network: ConfABN,
    data: PreparedData,
    paths: list[str],
    context: DistributedContext,
) -> Outputs:
    """Return the outputs that a checkpoint of `network` would give for `paths`."""
    size, train_paths = config.recipe.input_size, [sample.photo for sample in data.train]
    novelty = fit_novelty(network, train_paths, size, context, config.recipe.seed)
    return read_photos(ServingModule(network, novelty), paths, size, context).outputs
