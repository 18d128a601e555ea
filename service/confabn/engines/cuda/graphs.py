"""Captures a network's kernels as CUDA graphs, which replay without any work on the host."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from confabn.engines.cuda.staging import BATCH_SIZES

Forward = Callable[[int], list[Tensor]]
"""Runs the network on the first `batch_size` views of its input buffer."""

_failed_graphs: list[torch.cuda.CUDAGraph] = []
"""Never freed: torch's pinned-memory allocator keeps a pointer to a graph whose capture failed."""


class CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    outputs: list[Tensor]
    """Each replay overwrites them, and so may a replay of the other sizes' graphs."""


def capture_graphs(forward: Forward) -> dict[int, CapturedGraph]:
    """Captures one graph per batch size, on the current stream."""
    pool = torch.cuda.graph_pool_handle()  # The smaller graphs reuse the largest one's memory.
    return {size: _capture_graph(forward, size, pool) for size in reversed(BATCH_SIZES)}


def _capture_graph(
    forward: Forward, batch_size: int, pool: "torch.cuda._POOL_HANDLE"
) -> CapturedGraph:
    for _ in range(2):  # Warm-up: cuDNN can't select its kernels during a capture.
        forward(batch_size)
    torch.cuda.current_stream().synchronize()
    graph = torch.cuda.CUDAGraph()
    # `torch.cuda.graph` would synchronize the whole device and empty its cache for every graph.
    # "thread_local" lets other models keep serving during the capture.
    graph.capture_begin(pool, capture_error_mode="thread_local")
    try:
        outputs = forward(batch_size)
    except BaseException:
        _abort_capture(graph, pool)
        raise
    graph.capture_end()
    return CapturedGraph(graph, outputs)


def _abort_capture(graph: torch.cuda.CUDAGraph, pool: "torch.cuda._POOL_HANDLE") -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        _failed_graphs.append(graph)
        with suppress(RuntimeError):  # Some releases of torch have done this already.
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
