"""Rebuilds an eager module from a checkpoint, and traces it again with identical weights."""

from dataclasses import replace

import torch

from confabn.checkpoints import torchscript
from confabn.checkpoints.loader import Checkpoint
from confabn.errors import ConfabnError
from confabn_training.export.input_checks import MaterialHead
from confabn_training.export.serving_module import LevelMapper, ServingModule
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.trainer.transfer import load_weights


def restore_network_levels(checkpoint: Checkpoint) -> Checkpoint:
    """Return `checkpoint` with the levels of its network's heads, before any level mapping."""
    card = checkpoint.card
    levels = card.network_levels or card.levels
    return replace(checkpoint, card=card.model_copy(update={"levels": levels}))


def open_frozen(checkpoint: Checkpoint) -> ServingModule:
    """Return an equivalent module with unpacked weights, and its temperature in a mapper."""
    module, level_count = open_serving_module(checkpoint), len(checkpoint.card.levels)
    module.perception_scales.append(
        _create_affine_mapper(1 / module.temperature, torch.zeros(level_count))
    )
    module.temperature.fill_(1)
    return module


def open_serving_module(checkpoint: Checkpoint) -> ServingModule:
    """Return the module that `checkpoint` was traced from, with unpacked weights."""
    card, traced = checkpoint.card, torchscript.deserialize(checkpoint.data)
    if not hasattr(traced, "model"):
        raise ConfabnError(f"{checkpoint.name} wasn't made by `confabn train`. Choose another.")
    recipe = Recipe(**{key: card.recipe[key] for key in card.recipe.keys() & Recipe.model_fields})
    unmapped = restore_network_levels(checkpoint)
    network = ConfABN(recipe, len(unmapped.card.levels), download=False)
    load_weights(network, unmapped, unmapped.card.levels)
    network.to(memory_format=torch.channels_last)

    perception, attention = (
        _read_level_mappers(traced, f"{branch}_scales") for branch in ("perception", "attention")
    )
    if hasattr(traced, "bias"):  # Format 1 has a logit bias toward the worst level.
        perception.append(_create_affine_mapper(torch.ones(()), traced.bias))
    module = ServingModule(
        network, traced.novelty, perception, attention, read_material_head(traced)
    )
    module.temperature.copy_(traced.temperature)
    return module.requires_grad_(False).eval()


def read_material_head(traced: torchscript.ScriptModule) -> MaterialHead | None:
    head = getattr(traced, "material_head", None)
    return None if head is None else MaterialHead(**head.state_dict())


def trace_frozen(module: ServingModule, checkpoint: Checkpoint) -> torchscript.ScriptModule:
    """Trace with the checkpoint's packed layers, since requantizing would change the weights."""
    module.cpu()
    for name, layer in torchscript.deserialize(checkpoint.data).model.named_modules():
        if hasattr(layer, "codes"):
            module.model.set_submodule(name, layer)
    return torchscript.trace(module, checkpoint.card.input_size)


def _read_level_mappers(traced: torchscript.ScriptModule, name: str) -> list[LevelMapper]:
    mappers = getattr(traced, name).children() if hasattr(traced, name) else ()
    return [LevelMapper(**mapper.state_dict()) for mapper in mappers]


def _create_affine_mapper(gain: torch.Tensor, offset: torch.Tensor) -> LevelMapper:
    return LevelMapper(torch.eye(len(offset)), gain, offset, torch.zeros(0, len(offset)))
