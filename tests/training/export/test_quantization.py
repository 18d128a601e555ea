import copy

import pytest
import torch
from torch import nn

from confabn_training.export import quantization


class ResidualBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.extractor = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=False))

    def forward(self, x):
        return self.extractor(x) + x


@pytest.fixture
def block():
    """A positive input with unequal channel scales, and a block before and after packing."""
    torch.manual_seed(0)
    x = (torch.rand(4, 64, 16, 16) + 1) * torch.logspace(-1, 1, 64)[:, None, None]
    unpacked = ResidualBlock().requires_grad_(False)
    with quantization.record_input_stats(unpacked) as input_stats:
        unpacked(x)
    quantization.pack_layers(packed := copy.deepcopy(unpacked), input_stats)
    return x, unpacked, packed


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def test_int8_quantizes_the_layer_input_but_not_the_shortcut(block):
    x, _, packed = block
    traced = torch.jit._trace.trace(packed, x)
    reference = traced(x)
    getattr(traced.extractor, "0").rounding.int8 = True
    assert 0 < compute_relative_error(traced(x), reference) < 0.01


def test_quantized_weights_are_unbiased(block):
    x, unpacked, packed = block
    shift = (packed(x) - unpacked(x))[..., 1:-1, 1:-1]
    assert shift.mean((0, 2, 3)).abs().mean() < 0.5 * shift.std((0, 2, 3)).mean()


def test_unpacked_weights_match_packed_outputs(block):
    x, unpacked, packed = block
    unpacked.load_state_dict(quantization.unpack_state_dict(packed.state_dict()))
    assert compute_relative_error(unpacked(x), packed(x)) < 1e-6
