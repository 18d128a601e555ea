"""Sends each photo to this process's engines or to the pool, and loads models on first use."""

import asyncio
from pathlib import Path
from typing import Protocol

from confabn.assessment import Result
from confabn.checkpoints.loader import Checkpoint
from confabn.client.interface import RequestOptions
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import GradingError, Reason
from confabn.grading.model import ModelInfo
from confabn.local.catalog import ModelCatalog
from confabn.local.deferred_file import DeferredFile
from confabn.local.in_process import InProcessBackend
from confabn.local.pool.backend import PoolBackend, PoolConfig
from confabn.local.runner import Job
from confabn.photo import PhotoInput
from confabn.processes.sizing import list_gpu_ids, resolve_worker_count

MIN_POOL_BACKLOG = 128
"""By default, fewer waiting files don't justify the start of processes."""

_BACKLOG_POLL_SECONDS = 0.02
_INITIAL_READ_AHEAD_COUNT = 8


class Backend(Protocol):
    read_ahead_count: int
    """The number of a stream's photos that saturates it."""

    async def load_model(self, checkpoint: Checkpoint, path: Path) -> ModelInfo: ...

    async def grade_photo(self, job: Job) -> Result: ...

    def close(self) -> None: ...


class Dispatcher:
    """Its coroutines run on one event loop."""

    def __init__(
        self,
        catalog: ModelCatalog,
        engine: EngineChoice,
        precision: Precision,
        requested_worker_count: int | None,
    ) -> None:
        gpu_ids = list_gpu_ids(engine)
        worker_count = resolve_worker_count(requested_worker_count, len(gpu_ids))
        self._catalog = catalog
        self._config = PoolConfig(worker_count, gpu_ids, engine, precision)
        self.can_use_pool = worker_count > 1
        self._uses_pool = self.can_use_pool and requested_worker_count is not None
        self._backend: Backend | None = None
        self._loads: dict[str, asyncio.Task[None]] = {}
        self._backlog = 0
        self.engine_names: dict[str, str] = {}
        """By the name of each model that was loaded."""

    @property
    def read_ahead_count(self) -> int:
        """May be read from any thread."""
        backend = self._backend
        count = backend.read_ahead_count if backend else _INITIAL_READ_AHEAD_COUNT
        return max(count, 2 * MIN_POOL_BACKLOG) if self.can_use_pool else count

    async def grade_photo(self, photo: PhotoInput, options: RequestOptions) -> Result:
        """Returns the errors that a server gives for one photo of a stream, and raises the rest."""
        try:
            names = self._catalog.resolve_names(options.model_names)
        except GradingError as error:
            return error.copy_without_traceback()
        job = Job(photo, names, options.overlay, not options.no_scan, options.width_limits)
        file_count = int(isinstance(photo, DeferredFile))
        self._backlog += file_count
        try:
            backend = await self._select_backend()
            for load in [self._start_loading(backend, name) for name in names]:
                await asyncio.shield(load)
            result = await backend.grade_photo(job)
        finally:
            self._backlog -= file_count
        if isinstance(result, GradingError) and result.reason == Reason.ENGINE_FAILED:
            if backend is self._backend:  # The next call starts new engines.
                self.close()
            raise result.copy_without_traceback()
        return result

    def close(self) -> None:
        if self._backend:
            self._backend.close()
        self._set_backend(None)

    async def _select_backend(self) -> Backend:
        if self.can_use_pool and not self._uses_pool:
            await self._wait_for_stable_backlog()
            if not self._uses_pool and self._backlog >= MIN_POOL_BACKLOG:
                self._uses_pool = True
                self._set_backend(None)  # It is freed once its photos are graded.
        if self._backend:
            return self._backend
        config = self._config
        backend: Backend = (
            PoolBackend(config)
            if self._uses_pool
            else InProcessBackend(config.engine, config.precision)
        )
        self._set_backend(backend)
        return backend

    async def _wait_for_stable_backlog(self) -> None:
        """Delays the first files while more arrive, so that a long run loads its models once."""
        previous_backlog = 0
        while not self._backend and previous_backlog < self._backlog < MIN_POOL_BACKLOG:
            previous_backlog = self._backlog
            await asyncio.sleep(_BACKLOG_POLL_SECONDS)

    def _set_backend(self, backend: Backend | None) -> None:
        self._backend, self._loads = backend, {}

    def _start_loading(self, backend: Backend, name: str) -> asyncio.Task[None]:
        """One task for each model. It outlives a cancelled call, and a failed one is repeated."""
        loads = self._loads

        async def load_model() -> None:
            checkpoint = await asyncio.to_thread(self._catalog.read_checkpoint, name)
            info = await backend.load_model(checkpoint, self._catalog.paths[name])
            self.engine_names[name] = info.engine_name

        def discard_if_failed(task: asyncio.Task[None]) -> None:
            if task.cancelled() or task.exception():
                del loads[name]

        if name not in loads:
            loads[name] = asyncio.create_task(load_model())
            loads[name].add_done_callback(discard_if_failed)
        return loads[name]
