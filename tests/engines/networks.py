"""Checkpoints for the engines' tests, which import only torch, NumPy, Pillow, joblib and pytest."""

import pytest
import torch
from torch import Tensor, nn

from confabn.checkpoints import torchscript

INPUT_SIZE = 32
GPU_MARKS = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


class _SmallNetwork(nn.Module):
    """Uses cuDNN and cuBLAS. `checks` is a raw convolution output, which exposes rounding."""

    def __init__(self, gain: float) -> None:
        super().__init__()
        self.stem, self.wide = nn.Conv2d(3, 128, 2, 2), nn.Conv2d(128, 128, 3)
        self.head, self.gain = nn.Linear(128, 4), gain

    def forward(self, views):
        x = self.stem(views.type_as(self.stem.bias) / 16 - 8)
        x = self.wide(x * self.gain) / self.gain
        p = self.head(x.mean((2, 3))).float().softmax(1)
        return p, p.flip(1), p[:, 0], x[:, :1].float().sigmoid(), x[:, :3, 0, 0].float()


class _SynchronizingNetwork(nn.Module):
    """Copies a scalar to the host, which a CUDA graph can't capture."""

    def __init__(self, network) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        return self.network(views.clamp(max=int(views.max())))


def make_small_checkpoint(seed=0, *, overflows_fp16=False, capturable=True):
    torch.manual_seed(seed)
    network = torchscript.trace(_SmallNetwork(50_000 if overflows_fp16 else 1), INPUT_SIZE)
    return torchscript.serialize(network if capturable else _SynchronizingNetwork(network), {})
