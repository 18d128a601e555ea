"""Prunes the hidden layer of each ConvNeXt block, which accounts for most of the FLOPs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from timm.layers.mlp import Mlp
from torch import Tensor, nn

_WIDTH_MULTIPLE = 32  # Fills SIMD registers exactly.
_ROUND_COUNT = 12


def _iterate_mlps(network: nn.Module) -> Iterator[tuple[str, Any]]:
    return ((name, module) for name, module in network.named_modules() if isinstance(module, Mlp))


def prune(
    network: nn.Module, keep_fraction: float, run_forward_passes: Callable[[], object]
) -> None:
    """Keep `keep_fraction` of the hidden units, by their activations in `run_forward_passes`."""
    blocks = [block for _, block in _iterate_mlps(network)]
    moments = {block.fc2: torch.zeros(()) for block in blocks}

    def accumulate_moments(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        units = inputs[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else inputs[0]
        units = units.flatten(0, -2)
        units = nn.functional.pad(units[:: 1 + len(units) // 4096].float(), (0, 1), value=1)
        with torch.autocast(units.device.type, enabled=False):
            moments[layer] = moments[layer] + (units.T @ units).cpu() / len(units)

    hooks = [layer.register_forward_pre_hook(accumulate_moments) for layer in moments]
    run_forward_passes()
    for hook in hooks:
        hook.remove()
    for block in blocks:
        _prune_block(block, keep_fraction, moments[block.fc2].double())


def resize_hidden_layers(network: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Resize the network's hidden layers to the widths in `state`, so that it can be loaded."""
    for name, block in _iterate_mlps(network):
        width = len(state[f"{name}.fc1.weight"])
        _select_units(block, torch.arange(width), block.fc2.weight[:, :width], block.fc2.bias)


@torch.no_grad()
def _prune_block(block: Any, keep_fraction: float, moments: Tensor) -> None:
    """Remove the least salient units in rounds, and refit `fc2` on the rest.

    `moments` holds the units' second moments, with a constant last unit for the bias. A unit's
    saliency is the error that remains after removing it and compensating with the others.
    """
    width = len(moments) - 1
    target_width = min(
        width, _WIDTH_MULTIPLE * max(1, round(keep_fraction * width / _WIDTH_MULTIPLE))
    )
    weights = torch.cat([block.fc2.weight.flatten(1), block.fc2.bias[:, None]], 1).cpu().double()
    moments = moments + 1e-3 * moments.diagonal()[:-1].mean() * torch.eye(width + 1)
    inverse, unit_indices = torch.linalg.inv(moments), torch.arange(width + 1)
    for count in torch.linspace(width, target_width, _ROUND_COUNT + 1).round().long()[1:]:
        saliency = weights.square().sum(0) / inverse.diagonal()
        saliency[-1] = torch.inf
        order = saliency.argsort(descending=True)
        retained, removed = order[: count + 1].sort().values, order[count + 1 :]
        compensation = torch.linalg.solve(
            inverse[removed][:, removed], inverse[removed][:, retained]
        )
        weights = weights[:, retained] - weights[:, removed] @ compensation
        inverse = inverse[retained][:, retained] - inverse[retained][:, removed] @ compensation
        unit_indices = unit_indices[retained]
    _select_units(block, unit_indices[:-1], weights[:, :-1], weights[:, -1])


@torch.no_grad()
def _select_units(block: Any, units: Tensor, weight: Tensor, bias: Tensor) -> None:
    fc1, fc2 = block.fc1, block.fc2
    fc1.weight.data, fc1.bias.data = fc1.weight[units], fc1.bias[units]
    shape = (len(weight), len(units), *fc2.weight.shape[2:])
    fc2.weight.data = weight.to(fc2.weight).reshape(shape).contiguous()
    fc2.bias.data = bias.to(fc2.bias).contiguous()
