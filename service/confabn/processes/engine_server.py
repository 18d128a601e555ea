"""An engine process: it owns one device, and batches the views of all the workers."""

import asyncio
import gc
import os
import socket
import weakref
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confabn.checkpoints.loader import Checkpoint
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import ConfabnError
from confabn.grading.inference.batcher import Batcher
from confabn.grading.inference.client import ScanStage
from confabn.grading.inference.view_queue import InferenceRequest
from confabn.grading.model import create_model, make_model_key
from confabn.processes.shared_slots import (
    END_OF_CHAIN,
    FAILURES,
    IndexProtocol,
    RemoteModel,
    SharedSlots,
)
from confabn.system.memory import trim_heap, tune_allocator

_MAX_KEY_BYTES = 1024
_HANDSHAKE_TIMEOUT = 10


class EngineConfig(NamedTuple):
    choice: EngineChoice = "auto"
    precision: Precision = "auto"
    timeout: float = 120
    """The seconds on one batch after which the engine counts as hung."""


class EngineServer:
    """The supervisor calls its public methods."""

    def __init__(
        self, config: EngineConfig, listener: socket.socket, index: int, gpu_id: str | None
    ) -> None:
        if gpu_id is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu_id
        tune_allocator()
        listener.setblocking(False)
        self._config, self._listener, self._index = config, listener, index
        self._models: dict[str, tuple[RemoteModel, Batcher]] = {}
        self._live_batchers: weakref.WeakSet[Batcher] = weakref.WeakSet()
        """These include unloaded models that a worker still has a connection to."""
        gc.freeze()

    async def load_model(self, checkpoint: Checkpoint, path: Path) -> RemoteModel:
        if loaded := self._models.get(make_model_key(checkpoint.name, checkpoint.version)):
            return loaded[0]
        model = await asyncio.to_thread(
            create_model, checkpoint, path, self._config.choice, self._config.precision
        )
        batcher = Batcher(model.engine, model.name, gpu_index=self._index)
        size = model.card.input_size
        outputs = await asyncio.to_thread(model.engine.run, [np.zeros((size, size, 3), np.uint8)])
        shapes = tuple(output.shape[1:] for output in outputs)
        remote_model = RemoteModel(model.info, shapes, batcher.target_queue_depth)
        self._models[model.info.key] = remote_model, batcher
        self._live_batchers.add(batcher)
        return remote_model

    async def retain_models(self, keys: Collection[str]) -> None:
        self._models = {key: entry for key, entry in self._models.items() if key in keys}
        await asyncio.to_thread(trim_heap)

    async def start_serving(self) -> None:
        self._accepting = asyncio.create_task(self._accept_connections())

    async def check_health(self) -> bool:
        for batcher in self._live_batchers:
            if fault := batcher.find_fault(self._config.timeout):
                raise ConfabnError(fault)
        return True

    async def _accept_connections(self) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as handshakes:
            while True:
                connection, _ = await loop.sock_accept(self._listener)
                handshakes.create_task(self._open_connection(connection))

    async def _open_connection(self, connection: socket.socket) -> None:
        """Closes `connection` if its worker has exited, or its model is not loaded."""
        descriptors: list[int] = []
        with suppress(OSError, KeyError):
            connection.settimeout(_HANDSHAKE_TIMEOUT)
            key, descriptors, _, _ = await asyncio.to_thread(
                socket.recv_fds, connection, _MAX_KEY_BYTES, 1
            )
            model, batcher = self._models[os.fsdecode(key)]
            protocol = _Connection(batcher, SharedSlots(model, descriptors[0]))
            connection.sendall(b"\1")
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, socket.socket(fileno=connection.detach())
            )
        connection.close()
        for descriptor in descriptors:
            os.close(descriptor)


class _Connection(IndexProtocol):
    def __init__(self, batcher: Batcher, slots: SharedSlots) -> None:
        super().__init__()
        self._batcher, self._slots = batcher, slots
        self._requests: dict[int, InferenceRequest] = {}

    def handle_indices(self, indices: list[int]) -> None:
        requests = [self._read_request(index) for index in indices if index >= 0]
        if requests:
            self._batcher.submit(requests)
        # A slot that is reused after its cancellation is named again, later in `indices`.
        for position, index in enumerate(indices):
            is_cancellation = index < 0 and ~index not in indices[position:]
            if is_cancellation and (request := self._requests.get(~index)):
                self._batcher.cancel(request)

    def connection_lost(self, _: Exception | None) -> None:
        for request in list(self._requests.values()):
            self._batcher.cancel(request)

    def _read_request(self, first_index: int) -> InferenceRequest:
        indices = [first_index]
        while (index := self._slots.next_indices.item(indices[-1])) != END_OF_CHAIN:
            indices.append(index)
        views = [self._slots.views[index] for index in indices]
        stage = ScanStage(*self._slots.stages[first_index].tolist())
        request = InferenceRequest(views, stage, partial(self._write_response, indices))
        self._requests[first_index] = request
        return request

    def _write_response(self, indices: list[int], request: InferenceRequest) -> None:
        slots, first_index = self._slots, indices[0]
        if not request.failure:
            for view_index, (outputs, row) in request.rows.items():
                for slot_column, column in zip(slots.outputs, outputs, strict=True):
                    slot_column[indices[view_index]] = column[row]
        slots.failure_codes[first_index] = FAILURES.index(request.failure)
        slots.start_times[first_index] = request.started_at
        del self._requests[first_index]
        self.send_index(first_index)
