"""The interface that every engine implements."""

from collections.abc import Sequence
from typing import Protocol

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs


class Engine(Protocol):
    """A loaded network, whose first batch takes about as long as any other."""

    name: str
    """The runtime and its precision, such as `openvino-bf16` or `cuda-fp16-no-graphs`."""
    max_batch_size: int
    """The largest efficient batch. The CPU engines also accept larger ones."""
    max_concurrency: int
    """The maximum number of concurrent `run` calls."""

    def run(self, views: Sequence[Pixels]) -> Outputs: ...
