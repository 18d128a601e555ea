"""The device, precision and rank of this process, with or without `torchrun`."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from confabn.system.cpu import get_cpu_count
from confabn.system.memory import tune_allocator


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def precision(self) -> torch.dtype:
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        is_mixed = self.precision != torch.float32
        return torch.autocast(
            self.device.type, self.precision if is_mixed else None, enabled=is_mixed
        )

    def run_on_rank_zero[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0, and broadcast its result to every rank."""
        result: list[Any] = [function() if self.rank == 0 else None]
        if self.world_size > 1:
            distributed.broadcast_object_list(result)
        return result[0]


@contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    tune_allocator(2**31 - 1)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    torch.set_num_threads(max(1, get_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group(timeout=timedelta(days=1))  # Rank 0 validates the data.
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
