"""The `Backend` that sends chunks of photos to a supervisor process, which runs the pool.

A `ProcessGroup` in the caller's own process would run its main script again in each worker, and
switch its Prometheus metrics to multiprocess mode.
"""

import asyncio
import json
import socket
import subprocess
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from confabn.assessment import Result
from confabn.checkpoints.loader import Checkpoint
from confabn.engines.child_process import start_module
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import GradingError, Reason
from confabn.grading.model import ModelInfo
from confabn.local.runner import Job
from confabn.processes.rpc import ProcessExitedError, RpcClient

CHUNKS_PER_WORKER = 2
"""A worker starts its second chunk while the first one's last photos are in the engine."""

_MAX_CHUNK_SIZE = 16


class PoolConfig(NamedTuple):
    worker_count: int
    gpu_ids: Sequence[str]
    engine: EngineChoice
    precision: Precision


class _QueuedJob(NamedTuple):
    job: Job
    result: asyncio.Future[Result]


class PoolBackend:
    """A chunk forms whenever a worker has capacity, so a single photo waits for no other."""

    def __init__(self, config: PoolConfig) -> None:
        self._slot_count = config.worker_count * CHUNKS_PER_WORKER
        # There are more photos than the slots hold, so that one slow chunk idles no worker.
        self.read_ahead_count = 3 * self._slot_count * _MAX_CHUNK_SIZE
        self._queue: deque[_QueuedJob] = deque()
        self._chunk_tasks: set[asyncio.Task[None]] = set()
        connection, child_connection = socket.socketpair()
        with child_connection:
            self._process = start_module(
                "confabn.local.pool.supervisor",
                [str(child_connection.fileno()), json.dumps(config)],
                stdout=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
            )
        self._writer: asyncio.StreamWriter | None = None
        self._client = asyncio.create_task(self._connect_client(connection))

    async def load_model(self, checkpoint: Checkpoint, path: Path) -> ModelInfo:
        return await self._call_supervisor("load_model", checkpoint, path)

    async def grade_photo(self, job: Job) -> Result:
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append(_QueuedJob(job, result))
        if len(self._chunk_tasks) < self._slot_count:
            self._chunk_tasks.add(asyncio.create_task(self._grade_chunks()))
        return await result

    def close(self) -> None:
        """Returns once all the pool's processes have exited."""
        self._process.communicate(b"\n")  # A forked child of the caller may hold the pipe open.
        if self._writer:
            self._writer.close()

    async def _connect_client(self, connection: socket.socket) -> RpcClient:
        reader, self._writer = await asyncio.open_connection(sock=connection)
        return RpcClient(reader, self._writer)

    async def _grade_chunks(self) -> None:
        """Occupies one slot until the queue is empty."""
        while self._queue:
            # Chunks shrink with the queue, so that the last photos spread over all the workers.
            size = max(1, min(_MAX_CHUNK_SIZE, len(self._queue) // self._slot_count))
            chunk = [self._queue.popleft() for _ in range(size)]
            if chunk := [queued for queued in chunk if not queued.result.cancelled()]:
                await self._grade_chunk(chunk)
        self._chunk_tasks.discard(asyncio.current_task())

    async def _grade_chunk(self, chunk: Sequence[_QueuedJob]) -> None:
        try:
            results = await self._call_supervisor("grade_chunk", [queued.job for queued in chunk])
        except Exception as error:  # Each caller raises it, instead of waiting forever.
            results = [GradingError(Reason.ENGINE_FAILED, str(error))] * len(chunk)
        for queued, result in zip(chunk, results, strict=True):
            if not queued.result.cancelled():
                queued.result.set_result(result)

    async def _call_supervisor(self, method: str, *arguments: object) -> Any:
        try:
            return await (await self._client).call(method, *arguments)
        except ProcessExitedError:
            message = "The process that supervises the workers exited. Check the free memory."
            raise GradingError(Reason.ENGINE_FAILED, message) from None
