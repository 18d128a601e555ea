"""Reusable host buffers for a batch's views and outputs, and the fixed batch sizes."""

from bisect import bisect_left
from collections.abc import Sequence

import torch
from torch import Tensor

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs

BATCH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64)


def get_padded_size(count: int) -> int:
    """The smallest fixed batch size that holds `count` views."""
    return BATCH_SIZES[bisect_left(BATCH_SIZES, count)]


class StagingBuffers:
    """Host buffers of one in-flight batch. Pinned memory lets copies overlap with compute."""

    def __init__(self, input_size: int, outputs: Sequence[Tensor], *, pinned: bool) -> None:
        capacity = BATCH_SIZES[-1]
        self._views = torch.zeros(
            capacity, input_size, input_size, 3, dtype=torch.uint8, pin_memory=pinned
        )
        self._outputs = [
            torch.zeros(capacity, *output.shape[1:], pin_memory=pinned) for output in outputs
        ]

    def stage_views(self, views: Sequence[Pixels]) -> Tensor:
        """Returns `views` as one B×H×W×3 tensor, valid until the next call."""
        for row, view in zip(self._views.numpy(), views, strict=False):
            row[...] = view
        return self._views[: len(views)]

    def receive_outputs(self, outputs: Sequence[Tensor], count: int) -> None:
        """Starts copying a padded batch's first `count` rows, without blocking."""
        for buffer, output in zip(self._outputs, outputs, strict=True):
            buffer[:count].copy_(output[:count], non_blocking=True)

    def get_outputs(self, count: int) -> Outputs:
        """Copies of the received outputs, which the next batch won't overwrite."""
        return Outputs(*(buffer[:count].numpy().copy() for buffer in self._outputs))
