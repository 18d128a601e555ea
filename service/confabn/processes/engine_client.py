"""The `EngineClient` of a worker: it sends views to the engine processes through shared memory."""

import asyncio
import os
import socket
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs
from confabn.errors import GradingError, Reason
from confabn.grading.admission.semaphore import Reservation, WeightedSemaphore
from confabn.grading.inference.batcher import FAILURE_MESSAGES
from confabn.grading.inference.client import InferenceResult, ScanStage, is_single_view_photo
from confabn.processes.shared_slots import (
    END_OF_CHAIN,
    FAILURES,
    IndexProtocol,
    RemoteModel,
    SharedSlots,
    create_memory_file,
)


class RemoteEngineClient:
    """Once it is unreferenced its connections close, and the engines can free the model."""

    def __init__(self, model: RemoteModel, socket_paths: Sequence[Path]) -> None:
        self.target_queue_depth = model.target_queue_depth * len(socket_paths)
        self._model, self._socket_paths = model, socket_paths
        self._connections = [_Connection(model, path) for path in socket_paths]
        self._next_index = os.getpid()
        weakref.finalize(self, _close_connections, asyncio.get_running_loop(), self._connections)

    async def infer(self, views: Sequence[Pixels], stage: ScanStage) -> InferenceResult:
        return await self._select_connection().infer(views, stage)

    def _select_connection(self) -> "_Connection":
        """The least loaded engine that is up. If all are restarting, requests wait for one."""
        connections = self._connections
        for index, connection in enumerate(connections):
            if connection.is_closed:
                connections[index] = _Connection(self._model, self._socket_paths[index])
        if len(connections) == 1:
            return connections[0]
        self._next_index = start = (self._next_index + 1) % len(connections)  # It breaks ties.
        rotated = connections[start:] + connections[:start]
        return min(rotated, key=lambda connection: (not connection.is_accepted, connection.load))


class _PendingRequest(NamedTuple):
    indices: list[int]
    reservation: Reservation
    result: asyncio.Future[InferenceResult | Reason]


class _Connection(IndexProtocol):
    def __init__(self, model: RemoteModel, socket_path: Path) -> None:
        super().__init__()
        self.is_accepted = self.is_closed = False
        self._free_indices = list(reversed(range(model.slot_count)))  # A stack touches few pages.
        self._single_view_slots = WeightedSemaphore(model.target_queue_depth)
        self._scan_slots = WeightedSemaphore(model.scan_slot_count)
        self._pending: dict[int, _PendingRequest] = {}
        self.load = 0
        """The number of views in flight or waiting for a slot."""

        # The supervisor keeps the socket listening, so this succeeds while the engine restarts.
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(socket_path))
        with create_memory_file() as memory:
            memory.truncate(model.slot_count * model.slot_dtype.itemsize)
            self._slots = SharedSlots(model, memory.fileno())
            socket.send_fds(connection, [os.fsencode(model.info.key)], [memory.fileno()])
        self._opening = asyncio.create_task(self._open_transport(connection))

    async def infer(self, views: Sequence[Pixels], stage: ScanStage) -> InferenceResult:
        self.load += len(views)
        try:
            # A request reserves all its slots at once, or two scans could deadlock.
            is_single = is_single_view_photo(len(views), stage)
            semaphore = self._single_view_slots if is_single else self._scan_slots
            reservation = await semaphore.reserve(len(views)).acquire()
            result = await self._send_request(views, stage, reservation)
        finally:
            self.load -= len(views)
        if isinstance(result, Reason):
            raise GradingError(result, FAILURE_MESSAGES[result])
        return result

    def handle_indices(self, indices: list[int]) -> None:
        slots = self._slots
        for first_index in indices:
            request = self._pending.pop(first_index)
            if not request.result.cancelled():
                request.result.set_result(
                    FAILURES[slots.failure_codes[first_index]] or self._read_result(request.indices)
                )
            # Slots are freed only here, as the engine may still read those of a cancelled request.
            self._free_indices += request.indices
            request.reservation.release()

    def data_received(self, data: bytes) -> None:
        if not self.is_accepted:  # The engine acknowledges the model's key with one byte.
            self.is_accepted, data = True, data[1:]
            self.flush()
        super().data_received(data)

    def flush(self) -> None:
        if self.is_accepted:  # Until then, indices would be read as part of the model's key.
            super().flush()

    def connection_lost(self, _: Exception | None) -> None:
        self.is_closed = True
        while self._pending:
            _first_index, request = self._pending.popitem()
            if not request.result.cancelled():
                request.result.set_result(Reason.ENGINE_FAILED)
            request.reservation.release()

    def close(self) -> None:
        self._opening.cancel()
        if self._transport:
            self._transport.close()

    async def _open_transport(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=connection)

    async def _send_request(
        self, views: Sequence[Pixels], stage: ScanStage, reservation: Reservation
    ) -> InferenceResult | Reason:
        if self.is_closed:
            reservation.release()
            return Reason.ENGINE_FAILED
        indices = [self._free_indices.pop() for _ in views]
        for view, index, next_index in zip(
            views, indices, [*indices[1:], END_OF_CHAIN], strict=True
        ):
            self._slots.views[index][...] = view
            self._slots.next_indices[index] = next_index
        self._slots.stages[indices[0]] = stage
        request = _PendingRequest(indices, reservation, asyncio.get_running_loop().create_future())
        self._pending[indices[0]] = request
        self.send_index(indices[0])
        try:
            return await request.result
        except asyncio.CancelledError:
            if self._pending.get(indices[0]) is request:
                self.send_index(~indices[0])
            raise

    def _read_result(self, indices: list[int]) -> InferenceResult:
        rows = slice(indices[0], indices[0] + 1) if len(indices) == 1 else indices
        outputs = Outputs(*[column[rows].copy() for column in self._slots.outputs])
        return InferenceResult(outputs, self._slots.start_times.item(indices[0]))


def _close_connections(loop: asyncio.AbstractEventLoop, connections: list[_Connection]) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        for connection in connections:
            loop.call_soon_threadsafe(connection.close)
