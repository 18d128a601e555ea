"""Compresses a trained model: prunes its hidden layers, then distills the original into it."""

import copy

import numpy as np
import torch

from confabn.checkpoints.loader import Checkpoint
from confabn.errors import ConfabnError
from confabn_training.data.dataset import load_views
from confabn_training.data.preparation import PreparedData
from confabn_training.network.confabn import ConfABN
from confabn_training.network.pruning import prune
from confabn_training.recipes import Recipe
from confabn_training.trainer.distillation import DistillationLoss
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.forward_passes import run_forward_passes

_SAMPLE_SIZE = 256


def validate_prunable(base_model: Checkpoint) -> None:
    name, card = base_model.name, base_model.card
    if "convnext" not in card.backbone:
        raise ConfabnError(
            f"Only a ConvNeXt can be slimmed, and the backbone of {name} is {card.backbone}. "
            "Distill it into a small network with `confabn train --teacher`."
        )
    if card.network_levels:
        raise ConfabnError(f"{name} is {card.origin}. Slim that model, and adapt the result again.")


def get_hidden_fraction(checkpoint: Checkpoint) -> float:
    return float(checkpoint.card.recipe.get("hidden_share") or 1)


def prune_for_distillation(
    network: ConfABN,
    base_model: Checkpoint,
    data: PreparedData,
    recipe: Recipe,
    context: DistributedContext,
) -> DistillationLoss:
    """Prune `network` in place, and return a distillation loss against the unpruned network."""
    network.to(context.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    distillation_loss = DistillationLoss(copy.deepcopy(network))
    sample_indices = np.random.default_rng(0).permutation(len(data.train))[:_SAMPLE_SIZE]

    paths = [data.train[index].photo for index in sample_indices]
    batches = load_views(paths, recipe.input_size, 16)

    def run_sample() -> None:
        for _ in run_forward_passes(network, batches, context, "Pruning"):
            pass

    prune(network, recipe.hidden_share / get_hidden_fraction(base_model), run_sample)
    return distillation_loss
