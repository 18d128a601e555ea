"""Stores weights in int8, with the quantization range of each layer's input.

NNCF would be the library for this, but it quantizes an OpenVINO, ONNX or eager torch model for
one runtime. A checkpoint is one TorchScript file that plain torch runs in floats, that fine-tuning
unpacks, and that a server turns to int8 without the photos that NNCF needs to find the ranges. So
the weights and ranges are fitted here once, and `engines/openvino/conversion.py` only copies them.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from confabn.checkpoints import torchscript
from confabn_training.network.confabn import ConfABN

Layer = nn.Conv2d | nn.Linear
InputStats = dict[str, list[Tensor]]
"""By layer, for each batch: 3 × channels, the minimum, maximum and mean input."""

_SMOOTHING = 0.75  # SmoothQuant's migration strength, from inputs to weights.
_MIN_WEIGHT_COUNT = 8192  # Smaller layers gain nothing.


def _find_packable_layers(network: nn.Module) -> dict[str, Layer]:
    """Excludes the stem and the heads: they are cheap, and the most sensitive to quantization."""
    return {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, Layer)
        and getattr(layer, "groups", 1) == 1
        and layer.weight.shape[1] > 3
        and layer.weight.numel() >= _MIN_WEIGHT_COUNT
        and ConfABN.is_backbone(name)
    }


@contextmanager
def record_input_stats(network: nn.Module) -> Iterator[InputStats]:
    input_stats: InputStats = {}

    def register_hook(name: str, layer: Layer) -> torch.utils.hooks.RemovableHandle:
        def record_stats(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            x = inputs[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else inputs[0]
            x = x.flatten(0, -2)
            summary = torch.stack([x.amin(0), x.amax(0), x.mean(0)])
            input_stats.setdefault(name, []).append(summary.float().cpu())

        return layer.register_forward_pre_hook(record_stats)

    hooks = [register_hook(name, layer) for name, layer in _find_packable_layers(network).items()]
    yield input_stats
    for hook in hooks:
        hook.remove()


def pack_layers(network: nn.Module, input_stats: InputStats) -> None:
    """Replace the network's large layers with int8 layers, in place."""
    for name, layer in _find_packable_layers(network).items():
        if name in input_stats:
            network.set_submodule(name, _PackedLayer(layer, torch.stack(input_stats[name])))


def unpack_state_dict(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Convert a packed network's state dict to a float network's."""
    unpacked = {key.replace(".packed_layer.", "."): value for key, value in state.items()}
    for name in (key.removesuffix(".codes") for key in state if key.endswith(".codes")):
        weight = _dequantize_weight(unpacked.pop(f"{name}.codes"), unpacked.pop(f"{name}.peaks"))
        unpacked[f"{name}.weight"] = weight * unpacked.pop(f"{name}.rounding.gains")
    return unpacked


def _dequantize_weight(codes: Tensor, peaks: Tensor) -> Tensor:
    # The tracer drops a conversion that changes nothing. The copy keeps this one in the graph,
    # where it is needed once a GPU engine has turned `peaks` to fp16.
    return (codes.float() * (peaks.to(torch.float, copy=True) / 127)).type_as(peaks)


class _InputQuantizer(nn.Module):
    """Equalizes the input's channels (SmoothQuant) and quantizes it, if `int8` is set."""

    gains: Tensor

    def __init__(self, gains: Tensor, low: float, high: float) -> None:
        super().__init__()
        self.register_buffer("gains", gains)
        self.int8 = False
        self.step = max(high - low, 1e-6) / 255
        self.zero = round(-low / self.step)

    def forward(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        if self.int8:
            x = torch.fake_quantize_per_tensor_affine(x * self.gains, self.step, self.zero, 0, 255)
            return x, weight
        return x, weight * self.gains


class _PackedLayer(nn.Module):
    codes: Tensor
    peaks: Tensor

    def __init__(self, layer: Layer, input_stats: Tensor) -> None:
        super().__init__()
        weight = layer.weight.detach()
        minimum, maximum, mean = input_stats.unbind(1)
        input_peaks = torch.maximum(-minimum, maximum).mean(0)
        column_peaks = weight.abs().transpose(0, 1).flatten(1).amax(1)
        gains = (
            _clamp_magnitudes(column_peaks) ** (1 - _SMOOTHING)
            / _clamp_magnitudes(input_peaks) ** _SMOOTHING
        )
        gains /= gains.median()
        low, high = (minimum * gains).amin(1).mean(), (maximum * gains).amax(1).mean()
        gains = gains.view(1, -1, 1, 1) if weight.ndim == 4 else gains
        self.rounding = torchscript.script(
            _InputQuantizer(gains, min(0, low.item()), max(0, high.item()))
        )

        weight = weight / gains
        peaks = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12)
        mean_input = (mean.mean(0).view_as(gains) * gains).expand_as(weight[:1])
        codes = _round_unbiased((weight / peaks * 127).flatten(1), mean_input.flatten())
        self.register_buffer("codes", codes.reshape(weight.shape).to(torch.int8).contiguous())
        self.register_buffer("peaks", peaks)
        del layer.weight
        self.packed_layer = layer

    def forward(self, x: Tensor) -> Tensor:
        # With int8 off, `rounding` returns its input. If that were `x` itself, the tracer would
        # alias the result to `x`, and a residual shortcut would be quantized too.
        x, self.packed_layer.weight = self.rounding(
            x.detach(), _dequantize_weight(self.codes, self.peaks)
        )
        return self.packed_layer(x)


def _round_unbiased(weights: Tensor, mean_input: Tensor) -> Tensor:
    """Round outputs × inputs `weights` so that each output is unchanged for `mean_input`.

    Round-to-nearest biases each output equally on all photos, and that accumulates over the
    layers. So the weights nearest a tie are rounded the other way, until the bias cancels.
    """
    codes = weights.round()
    errors = codes - weights
    bias = errors @ mean_input
    reduces_bias = (errors * mean_input * bias[:, None] > 0) & (codes.abs() < 127)
    order = (errors.abs() * reduces_bias).argsort(1, descending=True)
    corrections = (mean_input.abs() * reduces_bias).gather(1, order)
    is_needed = corrections.cumsum(1) - corrections / 2 < bias.abs()[:, None]
    return codes - errors.sign() * (reduces_bias & is_needed.scatter(1, order, is_needed))


def _clamp_magnitudes(magnitudes: Tensor) -> Tensor:
    """Apply a floor, so that a channel inactive on the sample does not get a huge gain."""
    return magnitudes.clamp(min=max(1e-6, 0.1 * magnitudes.mean().item()))
