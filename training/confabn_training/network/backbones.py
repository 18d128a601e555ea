"""Splits a timm network at stride 16, where ResNet's conv4_x ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import timm
import torch
from timm.models.convnext import ConvNeXtStage
from torch import nn

from confabn.errors import ConfabnError
from confabn_training.recipes import Recipe


@dataclass(frozen=True)
class Backbone:
    early: nn.Sequential
    """Up to stride 8."""
    middle: nn.Sequential
    """From stride 8 to stride 16."""
    tail: nn.Sequential
    early_channels: int
    middle_channels: int
    tail_channels: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


def load_backbone(recipe: Recipe, download: bool = True) -> Backbone:
    name, size, pretrained = recipe.backbone, recipe.input_size, recipe.pretrained and download
    is_residual = name.startswith(("convnext", "resnet"))
    options: dict[str, Any] = {"drop_path_rate": recipe.drop_path} if is_residual else {}
    try:
        model: Any = timm.create_model(name, pretrained=pretrained, num_classes=0, **options).eval()
    except Exception as error:  # timm and the hub client share no base exception.
        raise ConfabnError(
            f"Can't load the backbone {name!r}: {str(error).strip().splitlines()[0]} "
            "Check its name at huggingface.co/timm, and that this machine can reach that site."
        ) from error

    try:
        with torch.no_grad():
            return _split_model(model, size)
    except Exception as error:
        raise ConfabnError(
            f"The backbone {name!r} can't be split at stride 16. Choose a convolutional one, "
            "such as a ResNet, ConvNeXt, EfficientNet, RegNet or DenseNet."
        ) from error


def _split_model(model: Any, size: int) -> Backbone:
    """Split after the stages that timm's `feature_info` lists for strides 8, 16 and 32."""
    stages = {info["reduction"]: model.get_submodule(info["module"]) for info in model.feature_info}
    layers = list(_iterate_layers(model))

    def get_end_index(stride: int) -> int:
        stage_modules = set(stages[stride].modules())
        return 1 + max(
            index for index, layer in enumerate(layers) if stage_modules & set(layer.modules())
        )

    # Each part extends to the next downsampling layer. That keeps ConvNeXt's LayerNorm before
    # the split: after it, it would cancel the attention mechanism's factor.
    middle_start, tail_start = (
        next(
            index
            for index in range(get_end_index(stride), len(layers))
            if _is_downsampling(layers[index])
        )
        for stride in (8, 16)
    )
    early = nn.Sequential(*layers[:middle_start])
    middle = nn.Sequential(*layers[middle_start:tail_start])
    tail = nn.Sequential(*layers[tail_start : get_end_index(32)])

    photo = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    fine = early(photo)
    g, features = middle(fine), model.forward_features(photo)
    while not torch.equal(tail(g.clone()), features):  # EfficientNet has layers past its stages.
        tail.append(layers[tail_start + len(tail)])
    mean, std = (model.pretrained_cfg[key] for key in ("mean", "std"))
    return Backbone(early, middle, tail, fine.shape[1], g.shape[1], features.shape[1], mean, std)


def _iterate_layers(model: nn.Module) -> Iterator[nn.Module]:
    """Yield the model's layers in order, flattening every sequential container."""
    for child in model.children():
        if type(child).forward is nn.Sequential.forward or isinstance(child, ConvNeXtStage):
            yield from _iterate_layers(child)
        else:
            yield child


def _is_downsampling(layer: nn.Module) -> bool:
    return any(getattr(module, "stride", 1) in (2, (2, 2)) for module in layer.modules())
