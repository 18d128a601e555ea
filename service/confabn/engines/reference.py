"""Plain TorchScript in fp32: the baseline that every other engine is validated against."""

from collections.abc import Sequence

import numpy as np
import torch

from confabn.array_types import Pixels
from confabn.checkpoints import torchscript
from confabn.checkpoints.outputs import Outputs


class ReferenceEngine:
    name = "reference-fp32"
    max_batch_size = 4
    max_concurrency = 1

    def __init__(self, checkpoint: bytes, input_size: int, thread_count: int) -> None:
        torch.set_num_threads(thread_count)
        self._network = torchscript.freeze(torchscript.deserialize(checkpoint))
        self.run([np.zeros((input_size, input_size, 3), np.uint8)])

    def run(self, views: Sequence[Pixels]) -> Outputs:
        batch = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)
        with torch.inference_mode(), torchscript.disable_optimizer():
            return Outputs(*(output.numpy() for output in self._network(batch)))
