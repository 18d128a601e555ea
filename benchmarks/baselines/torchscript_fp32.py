"""A checkpoint as it is usually deployed: plain TorchScript in fp32."""

import warnings

import torch
from torch.jit import _freeze, _serialization  # Private since torch 2.16.

warnings.filterwarnings("ignore", message=r".*torch\.jit")


def load_network(checkpoint: str, device: str) -> torch.jit.ScriptModule:
    """Freezing dequantizes the 8-bit weights once instead of on every call."""
    return _freeze.freeze(_serialization.load(checkpoint, device).eval(), optimize_numerics=False)
