"""Freezes a checkpoint's network for the GPU, in a child process, and loads it there."""

import io
from typing import NamedTuple

import torch
from torch import Tensor

from confabn.checkpoints import torchscript
from confabn.checkpoints.outputs import Outputs
from confabn.engines.child_process import convert_in_child, run_child_main
from confabn.engines.cuda.validation import make_test_images
from confabn.engines.reference import ReferenceEngine
from confabn.system.cpu import get_cpu_count


class ConvertedNetwork(NamedTuple):
    """A frozen, channels-last network. In fp16, its softmax and entropy still run in fp32."""

    input_size: int
    use_fp32: bool
    skeleton: bytes
    """The network with each weight replaced by its index in `weights`. TorchScript holds the GIL
    while it loads, and this loads in 1/15 of the time of the full network."""
    weights: list[Tensor]
    expected: Outputs
    """The reference engine's outputs for `make_test_images`."""

    def load(self, device: str, *, autotune: bool) -> torchscript.ScriptModule:
        network = torchscript.load_frozen(self.skeleton)
        torchscript.replace_weights(network, lambda index: self.weights[int(index)].to(device))
        torchscript.set_cudnn_flags(network, benchmark=autotune, allow_tf32=not self.use_fp32)
        return network


def convert_checkpoint(checkpoint: bytes, input_size: int, use_fp32: bool) -> ConvertedNetwork:
    arguments = [str(input_size), "fp32" if use_fp32 else "fp16"]
    serialized = convert_in_child(__name__, checkpoint, arguments)
    skeleton, weights, expected = torch.load(io.BytesIO(serialized), weights_only=True)
    outputs = Outputs(*(output.numpy() for output in expected))
    return ConvertedNetwork(input_size, use_fp32, skeleton, weights, outputs)


def _freeze_and_serialize(checkpoint: bytes, input_size: str, precision: str) -> bytes:
    reference = ReferenceEngine(checkpoint, int(input_size), get_cpu_count())
    expected = reference.run(make_test_images(int(input_size)))

    dtype = torch.float if precision == "fp32" else torch.half
    network = torchscript.deserialize(checkpoint).to(dtype)
    network = torchscript.freeze(network.to(memory_format=torch.channels_last))
    weights: list[Tensor] = []

    def extract_weight(weight: Tensor) -> Tensor:
        weights.append(weight.detach())
        return torch.tensor([len(weights) - 1])

    torchscript.replace_weights(network, extract_weight)
    buffer = io.BytesIO()
    torch.save([torchscript.save_frozen(network), weights, [*map(torch.tensor, expected)]], buffer)
    return buffer.getvalue()


if __name__ == "__main__":
    run_child_main(_freeze_and_serialize)
