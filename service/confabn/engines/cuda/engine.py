"""CUDA in channels-last, replaying one captured graph per batch size."""

import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

import torch
from torch import Tensor

from confabn.array_types import Pixels
from confabn.checkpoints import torchscript
from confabn.checkpoints.outputs import Outputs
from confabn.engines.cuda.conversion import ConvertedNetwork
from confabn.engines.cuda.graphs import capture_graphs
from confabn.engines.cuda.staging import BATCH_SIZES, StagingBuffers, get_padded_size
from confabn.engines.cuda.streams import lease_streams

_LOAD_LOCK = threading.Lock()  # torch allows one capture at a time in a process.


class _Slot(NamedTuple):
    """The buffers, stream and event that belong to one in-flight batch."""

    staging: StagingBuffers
    upload_stream: torch.cuda.Stream
    device_input: Tensor
    done_event: torch.cuda.Event


class CudaEngine:
    max_batch_size = BATCH_SIZES[-1]
    max_concurrency = 2  # One batch uploads while the other runs.

    def __init__(self, network: ConvertedNetwork, *, use_graphs: bool) -> None:
        precision = "fp32" if network.use_fp32 else "fp16"
        self.name = f"cuda-{precision}{'' if use_graphs else '-no-graphs'}"
        self._compute_lock = threading.Lock()
        self._idle_slots: SimpleQueue[_Slot] = SimpleQueue()
        size = network.input_size
        with _LOAD_LOCK:
            self._compute_stream, *upload_streams = lease_streams(self, 1 + self.max_concurrency)
            with torch.cuda.stream(self._compute_stream):
                # cuDNN autotunes once per thread, which synchronizes the whole device. Without
                # graphs that would happen while serving, and invalidate another model's capture.
                self._network = network.load("cuda", autotune=use_graphs)
                self._input = torch.zeros(
                    self.max_batch_size, size, size, 3, dtype=torch.uint8, device="cuda"
                )
                self._graphs = capture_graphs(self._forward) if use_graphs else {}
                for upload_stream in upload_streams:
                    staging = StagingBuffers(size, self._compute_outputs(1), pinned=True)
                    done_event = torch.cuda.Event(blocking=True)  # Blocks instead of spinning.
                    self._idle_slots.put(
                        _Slot(staging, upload_stream, torch.empty_like(self._input), done_event)
                    )
            self._compute_stream.synchronize()
            torch.cuda.empty_cache()

    def run(self, views: Sequence[Pixels]) -> Outputs:
        count = len(views)
        slot = self._idle_slots.get()
        try:
            with torch.cuda.stream(slot.upload_stream):
                slot.device_input[:count].copy_(slot.staging.stage_views(views), non_blocking=True)
            # The graphs share memory, so the output copy must be enqueued before the next replay.
            with self._compute_lock, torch.cuda.stream(self._compute_stream):
                self._compute_stream.wait_stream(slot.upload_stream)
                self._input[:count].copy_(slot.device_input[:count])
                slot.staging.receive_outputs(self._compute_outputs(get_padded_size(count)), count)
                slot.done_event.record()
            slot.done_event.synchronize()
            return slot.staging.get_outputs(count)
        finally:
            self._idle_slots.put(slot)

    def _compute_outputs(self, batch_size: int) -> list[Tensor]:
        if not self._graphs:
            return self._forward(batch_size)
        graph, outputs = self._graphs[batch_size]
        graph.replay()
        return outputs

    def _forward(self, batch_size: int) -> list[Tensor]:
        with torch.no_grad(), torchscript.disable_optimizer():
            outputs = self._network(self._input[:batch_size].permute(0, 3, 1, 2))
        return [output.float().contiguous() for output in outputs]
