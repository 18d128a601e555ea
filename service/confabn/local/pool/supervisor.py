"""The process that starts and restarts a pool's workers and engines. `backend.py` runs it."""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from confabn.assessment import Result
from confabn.checkpoints.loader import Checkpoint
from confabn.grading.model import ModelInfo
from confabn.local.pool.backend import PoolConfig
from confabn.local.pool.scheduler import ChunkScheduler
from confabn.local.pool.worker import ChunkWorker
from confabn.local.runner import LIMITS, Job
from confabn.processes import supervised
from confabn.processes.child import STOP_SIGNALS
from confabn.processes.engine_server import EngineConfig
from confabn.processes.group import ProcessGroup
from confabn.processes.rpc import serve_rpc

_TIMEOUT_SECONDS = 600
"""On one photo or batch, after which a process counts as hung. No caller has a deadline."""


class PoolSupervisor:
    """`PoolBackend` calls its coroutine methods."""

    def __init__(self, group: ProcessGroup) -> None:
        self._group, self._scheduler = group, ChunkScheduler(group)
        self._supervision: asyncio.Task[Any] = asyncio.create_task(group.supervise())
        self._models: dict[str, ModelInfo] = {}
        self._load_lock = asyncio.Lock()  # Publishing unloads the models that it doesn't name.

    async def load_model(self, checkpoint: Checkpoint, path: Path) -> ModelInfo:
        async with self._load_lock:
            model = await self._wait_for(self._group.load_checkpoint(checkpoint, path))
            self._models[model.name] = model
            await self._wait_for(self._group.publish_models(list(self._models.values()), ""))
        return model

    async def grade_chunk(self, jobs: Sequence[Job]) -> list[Result]:
        return await self._wait_for(self._scheduler.grade_chunk(jobs))

    async def _wait_for[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Raises the group's error if a process repeatedly fails to start."""
        task = asyncio.create_task(coroutine)
        await asyncio.wait([task, self._supervision], return_when=asyncio.FIRST_COMPLETED)
        return (task if task.done() else self._supervision).result()


async def _serve(connection: socket.socket, config: PoolConfig) -> None:
    """Exits once standard input is readable: the caller has closed the pool, or has died."""
    group = ProcessGroup(
        worker_count=config.worker_count,
        gpu_ids=config.gpu_ids,
        create_worker=ChunkWorker,
        engine_config=EngineConfig(config.engine, config.precision, _TIMEOUT_SECONDS),
        limits=LIMITS,
        decode_timeout=_TIMEOUT_SECONDS,
    )

    def exit_process() -> None:
        group.close()
        os._exit(0)

    asyncio.get_running_loop().add_reader(sys.stdin, exit_process)
    await serve_rpc(PoolSupervisor(group), connection)
    exit_process()


if __name__ == "__main__":
    for stop_signal in STOP_SIGNALS:  # systemd signals every process, and only the caller may act.
        signal.signal(stop_signal, signal.SIG_IGN)
    # A restart loses no photo, and a photo that causes crashes has an error of its own.
    logging.getLogger(supervised.__name__).disabled = True
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # Photos already run in parallel.
    descriptor, config_json = sys.argv[1:]
    asyncio.run(_serve(socket.socket(fileno=int(descriptor)), PoolConfig(*json.loads(config_json))))
