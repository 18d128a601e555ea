"""The shared memory and the protocol of one connection: one worker, one engine and one model.

The worker creates the memory, and sends its file descriptor with the model's key. After that, both
directions carry only 16-bit slot indices:

    worker → engine   `index`: run the views in the chain of slots that starts there.
                      `~index`: cancel that request.
    engine → worker   `index`: that request is complete, with its outputs or its failure.

The memory belongs to the connection, so a process that is killed leaks no slot.
"""

import asyncio
import ctypes
import mmap
import os
from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from typing import BinaryIO, cast

import numpy as np

from confabn.checkpoints.outputs import Outputs
from confabn.errors import Reason
from confabn.grading.inference.client import ScanStage
from confabn.grading.model import ModelInfo

END_OF_CHAIN = -1
FAILURES = (None, Reason.ENGINE_FAILED, Reason.INTERNAL)
"""By the value in `SharedSlots.failure_codes`."""

_LIBC = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1


@dataclass(frozen=True)
class RemoteModel:
    """A model that is loaded in the engine processes."""

    info: ModelInfo
    output_shapes: tuple[tuple[int, ...], ...]
    """Of one view, in the order of `Outputs`."""
    target_queue_depth: int

    @property
    def scan_slot_count(self) -> int:
        """Slots for scans. Single-view photos have `target_queue_depth` of their own."""
        scan = self.info.card.scan
        return max(2 * (1 + scan.max_tiles), scan.zooms, self.target_queue_depth)

    @property
    def slot_count(self) -> int:
        return self.target_queue_depth + self.scan_slot_count

    @property
    def slot_dtype(self) -> np.dtype[np.void]:
        size = self.info.card.input_size
        outputs = zip(Outputs._fields, self.output_shapes, strict=True)
        return np.dtype(
            [
                ("started_at", np.float64),
                ("next_index", np.int16),
                ("stage", np.int16, (len(ScanStage._fields),)),
                ("failure_code", np.uint8),
                *((name, np.float32, shape) for name, shape in outputs),
                ("view", np.uint8, (size, size, 3)),
            ],
            align=True,
        )


def create_memory_file() -> BinaryIO:
    """An anonymous file, so not limited by a container's 64 MB of /dev/shm."""
    # Portable builds of Python lack `os.memfd_create`.
    descriptor = _LIBC.memfd_create(b"confabn-views", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "wb")


class SharedSlots:
    """Each slot holds one view and its outputs. Pages are resident only once they are used."""

    def __init__(self, model: RemoteModel, file_descriptor: int) -> None:
        slots = np.frombuffer(mmap.mmap(file_descriptor, 0), model.slot_dtype)
        self.start_times, self.next_indices = slots["started_at"], slots["next_index"]
        self.stages, self.failure_codes = slots["stage"], slots["failure_code"]
        self.views = list(slots["view"])
        self.outputs = Outputs(*(slots[name] for name in Outputs._fields))


class IndexProtocol(asyncio.Protocol, ABC):
    """Exchanges slot indices. Those sent in one iteration of the event loop share one write."""

    def __init__(self) -> None:
        self._transport: asyncio.Transport | None = None
        self._unsent = array("h")
        self._partial_index = b""

    @abstractmethod
    def handle_indices(self, indices: list[int]) -> None: ...

    def send_index(self, index: int) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unsent.append(index)

    def flush(self) -> None:
        if self._unsent and self._transport and not self._transport.is_closing():
            self._transport.write(self._unsent.tobytes())
            del self._unsent[:]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.flush()

    def data_received(self, data: bytes) -> None:
        data = self._partial_index + data
        end = len(data) & ~1
        self._partial_index = data[end:]
        self.handle_indices(array("h", data[:end]).tolist())
