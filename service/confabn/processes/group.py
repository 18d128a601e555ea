"""The supervisor's view of its workers and engines, as one `ModelHost`."""

import asyncio
import os
import shutil
import socket
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from confabn.checkpoints.loader import Checkpoint, read_checkpoint
from confabn.errors import ConfabnError
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable
from confabn.grading.model import ModelInfo
from confabn.processes.engine_server import EngineConfig, EngineServer
from confabn.processes.rpc import ProcessExitedError, RpcClient
from confabn.processes.shared_metrics import share_metrics
from confabn.processes.shared_slots import RemoteModel
from confabn.processes.supervised import SupervisedProcess
from confabn.processes.worker import Worker, WorkerContext
from confabn.system.memory import trim_heap

_SHARED_MEMORY_DIRECTORY = "/dev/shm"
"""It is writable in a container with a read-only root. Only metrics and sockets are put there."""
_LOAD_ATTEMPTS = 2
_EXIT_TIMEOUT = 5


class ProcessGroup:
    """Run `supervise` in a task to start the processes, and call `close` to kill them."""

    def __init__(
        self,
        *,
        worker_count: int,
        gpu_ids: Sequence[str],
        create_worker: Callable[[WorkerContext], Worker],
        engine_config: EngineConfig,
        limits: Limits,
        decode_timeout: float,
        restore_worker: Callable[[RpcClient], Awaitable[None]] | None = None,
        configure_logging: Callable[[], None] | None = None,
    ) -> None:
        """`restore_worker` runs after each start of a worker, once it has the models."""
        parent = _SHARED_MEMORY_DIRECTORY if os.access(_SHARED_MEMORY_DIRECTORY, os.W_OK) else None
        self.runtime_directory = Path(tempfile.mkdtemp(prefix="confabn-", dir=parent))
        share_metrics(self.runtime_directory, "supervisor")
        self.load = LoadTable(worker_count)
        self._restore_worker = restore_worker
        self._loaded_models: dict[str, RemoteModel] = {}
        self._default_name = ""
        self._published_models: list[RemoteModel] = []

        create_process = partial(
            SupervisedProcess,
            runtime_directory=self.runtime_directory,
            configure_logging=configure_logging,
        )
        devices: Sequence[str | None] = gpu_ids or [None]
        paths = [self.runtime_directory / f"engine-{index}" for index in range(len(devices))]
        # A restarted engine gets the bytes that were being served, whatever its file holds by then.
        self._checkpoints: list[dict[str, tuple[Checkpoint, Path]]] = [{} for _ in devices]
        self.engines = [
            create_process(
                role="engine",
                index=index,
                create_target=partial(EngineServer, engine_config, _listen(path), index, gpu_id),
                restore_state=partial(self._restore_engine, index),
                health_timeout=engine_config.timeout,
            )
            for index, (gpu_id, path) in enumerate(zip(devices, paths, strict=True))
        ]
        self.workers = [
            create_process(
                role="worker",
                index=index,
                create_target=partial(
                    create_worker, WorkerContext(index, limits, self.load, paths, decode_timeout)
                ),
                restore_state=self._restore_worker_models,
                on_exit=partial(self.load.clear_worker, index),
                health_timeout=decode_timeout,
            )
            for index in range(worker_count)
        ]

    @property
    def is_responsive(self) -> bool:
        roles = (self.workers, self.engines)
        return all(any(process.is_responsive for process in processes) for processes in roles)

    async def supervise(self) -> NoReturn:
        """Raises a `ConfabnError` if a process repeatedly fails to start."""
        await asyncio.gather(*(process.run() for process in (*self.engines, *self.workers)))
        raise AssertionError("SupervisedProcess.run returned.")

    async def load_model(self, path: Path) -> ModelInfo:
        return await self.load_checkpoint(await asyncio.to_thread(read_checkpoint, path), path)

    async def load_checkpoint(self, checkpoint: Checkpoint, path: Path) -> ModelInfo:
        results = await asyncio.gather(
            *(self._load_on_engine(engine, checkpoint, path) for engine in self.engines),
            return_exceptions=True,
        )
        for result in results:
            if isinstance(result, BaseException):
                await self._unload_unused_models()
                raise result
            model = result
        self._loaded_models[model.info.key] = model
        return model.info

    async def publish_models(self, models: Sequence[ModelInfo], default_name: str) -> None:
        self._loaded_models = {model.key: self._loaded_models[model.key] for model in models}
        self._published_models, self._default_name = (
            list(self._loaded_models.values()),
            default_name,
        )
        await self.call_workers("set_models", self._published_models, default_name)
        await self._unload_unused_models()

    async def call_workers(self, method: str, *arguments: object) -> list[Any]:
        """The results of the workers that don't exit meanwhile. It waits for those that restart."""
        return await _call_processes(self.workers, method, *arguments)

    def close(self) -> None:
        processes = (*self.workers, *self.engines)
        for process in processes:
            process.kill()
        for process in processes:
            process.join(_EXIT_TIMEOUT)
        shutil.rmtree(self.runtime_directory, ignore_errors=True)

    async def _load_on_engine(
        self, engine: SupervisedProcess, checkpoint: Checkpoint, path: Path
    ) -> RemoteModel:
        for _ in range(_LOAD_ATTEMPTS):
            with suppress(ProcessExitedError):
                model: RemoteModel = await engine.call("load_model", checkpoint, path)
                self._checkpoints[engine.index][model.info.key] = checkpoint, path
                return model
        raise ConfabnError(
            f"The engine exited {_LOAD_ATTEMPTS} times while loading {path}. Check its memory."
        )

    async def _unload_unused_models(self) -> None:
        for checkpoints in self._checkpoints:
            for key in checkpoints.keys() - self._loaded_models.keys():
                del checkpoints[key]
        await _call_processes(self.engines, "retain_models", set(self._loaded_models))
        trim_heap()

    async def _restore_engine(self, index: int, engine: RpcClient) -> None:
        for checkpoint, path in list(self._checkpoints[index].values()):
            await engine.call("load_model", checkpoint, path)
        await engine.call("start_serving")

    async def _restore_worker_models(self, worker: RpcClient) -> None:
        await worker.call("set_models", self._published_models, self._default_name)
        if self._restore_worker:
            await self._restore_worker(worker)


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(socket.SOMAXCONN)
    return listener


async def _call_processes(
    processes: Sequence[SupervisedProcess], method: str, *arguments: object
) -> list[Any]:
    async def call_process(process: SupervisedProcess) -> list[Any]:
        with suppress(ProcessExitedError):
            return [await process.call(method, *arguments)]
        return []

    results = await asyncio.gather(*map(call_process, processes))
    return [value for values in results for value in values]
