"""Starts the server, monitors it, and drains it."""

import asyncio
import gc
import logging
import secrets
import signal
from collections.abc import Coroutine
from functools import partial
from typing import Any

from confabn.addresses import is_loopback
from confabn.checkpoints.loader import BUNDLED_MODELS
from confabn.errors import ConfabnError
from confabn.grading.models.repository import ModelRepository
from confabn.processes.sizing import list_gpu_ids, resolve_worker_count
from confabn.server.auth import TokenStore
from confabn.server.collectors import create_metrics_registry
from confabn.server.hosting.frontend import FrontendConfig
from confabn.server.hosting.host import ServerHost
from confabn.server.hosting.single_process import SingleProcess
from confabn.server.probes import HealthStatus, serve_probes
from confabn.server.settings import Settings
from confabn.server.sockets import create_listening_socket, raise_open_file_limit

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Server:
    def __init__(self, settings: Settings) -> None:
        raise_open_file_limit()
        self._settings, self._address = settings, settings.host.strip("[]")
        self._tokens = TokenStore(settings.token_file) if settings.token_file else None
        self._ports: dict[str, int] = {}
        http_socket = None
        if settings.http_port is not None:
            http_socket = create_listening_socket(self._address, settings.http_port, "--http-port")
            self._ports["http_port"] = http_socket.getsockname()[1]
        self._host = _create_host(
            FrontendConfig(settings, secrets.token_hex(6), self._tokens, http_socket)
        )
        self._ports["port"] = self._host.port
        self._repository = ModelRepository(
            settings.models or BUNDLED_MODELS, self._host, settings.default_model
        )
        self._is_ready, self._is_alive = False, True
        self._stop_cause: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def run(self) -> int:
        """Serves until a signal or a fault that it can't repair, and returns the exit status."""
        self._handle_signals()
        supervision = self._start_task(self._host.supervise())
        try:
            if await self._start_unless_stopped():
                await self._serve_until_stopped()
        finally:
            supervision.cancel()
            self._host.close()
        return 0 if self._stop_cause.result().startswith("SIG") else 1

    async def _start_unless_stopped(self) -> bool:
        startup = asyncio.create_task(self._start())
        futures: list[asyncio.Future[Any]] = [startup, self._stop_cause]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not startup.cancel():
            startup.result()
            return True
        if not (cause := self._stop_cause.result()).startswith("SIG"):
            raise ConfabnError(cause)
        log.info("Stopped.", extra={"unanswered": 0})
        return False

    async def _start(self) -> None:
        settings, address = self._settings, self._address
        registry = create_metrics_registry(self._host, self._repository)
        port = serve_probes(address, settings.metrics_port, self._get_health_status, registry)
        if self._tokens and not settings.tls_cert and not is_loopback(address):
            log.warning("Without --tls-cert, tokens and photos cross the network unencrypted.")
        gc.freeze()  # Collections then skip the modules. Models are loaded later, and can be freed.
        await self._repository.load()
        await self._host.set_ready(True)
        await self._host.start_serving()
        self._is_ready = True
        worker_count = self._host.admission.load.worker_count
        fields = {"host": address, **self._ports, "metrics_port": port, "workers": worker_count}
        log.info("Ready.", extra=fields)

    async def _serve_until_stopped(self) -> None:
        tasks = [self._start_task(self._follow_models()), self._start_task(self._follow_tokens())]
        cause = await self._stop_cause
        for task in tasks:
            task.cancel()
        self._is_alive = cause.startswith("SIG")
        fields = {"cause": cause, "pending": self._host.admission.photo_count}
        log.log(logging.INFO if self._is_alive else logging.ERROR, "Draining.", extra=fields)
        await self._set_ready(False)
        await self._host.retire_connections()
        if cause == "SIGTERM":
            await asyncio.sleep(self._settings.drain_delay)
        unanswered_count = await self._host.drain(self._settings.drain_timeout)
        log.info("Stopped.", extra={"unanswered": unanswered_count})

    async def _follow_models(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._repository.refresh()
            if self._is_ready != bool(self._repository.models):
                await self._set_ready(not self._is_ready)

    async def _follow_tokens(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._tokens:
                self._tokens.refresh()

    async def _set_ready(self, is_ready: bool) -> None:
        await self._host.set_ready(is_ready)
        self._is_ready = is_ready

    def _get_health_status(self) -> HealthStatus:
        return HealthStatus(self._is_alive, self._is_ready and self._host.is_responsive)

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If the task fails, the server stops."""

        def stop_on_failure(task: asyncio.Task[None]) -> None:
            if task.cancelled():
                return
            if isinstance(error := task.exception(), ConfabnError):
                self._request_stop(str(error))
            else:
                log.error("A background task failed.", exc_info=error)
                self._request_stop("fault")

        task = asyncio.create_task(coroutine)
        task.add_done_callback(stop_on_failure)
        return task

    def _handle_signals(self) -> None:
        loop = asyncio.get_running_loop()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            stop = partial(self._request_stop, stop_signal.name)
            try:
                loop.add_signal_handler(stop_signal, stop)
            except NotImplementedError:  # On Windows.
                signal.signal(stop_signal, lambda *_, stop=stop: loop.call_soon_threadsafe(stop))

    def _request_stop(self, cause: str) -> None:
        if not self._stop_cause.done():
            self._stop_cause.set_result(cause)


def _create_host(config: FrontendConfig) -> ServerHost:
    gpu_ids = list_gpu_ids(config.settings.engine)
    worker_count = resolve_worker_count(config.settings.workers, len(gpu_ids))
    if worker_count == 1:
        return SingleProcess(config)
    from confabn.server.hosting.worker_pool import WorkerPool

    return WorkerPool(config, worker_count, gpu_ids)
