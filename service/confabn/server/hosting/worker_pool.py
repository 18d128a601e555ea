"""The `ServerHost` for several workers: this process only supervises."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from confabn.grading.admission.controller import AdmissionController
from confabn.grading.model import ModelInfo
from confabn.processes.engine_server import EngineConfig
from confabn.processes.group import ProcessGroup
from confabn.processes.rpc import ProcessExitedError, RpcClient
from confabn.processes.supervised import SupervisedProcess
from confabn.server.hosting.frontend import FrontendConfig
from confabn.server.hosting.server_worker import ServerWorker
from confabn.server.logs import configure_logs
from confabn.server.sockets import make_bind_error
from confabn.server.tls import Tls

_CALL_TIMEOUT = 2
_DRAIN_MARGIN_SECONDS = 15
"""Beyond the drain timeout, for a worker to close its transports and flush its spans."""


class WorkerPool:
    def __init__(self, config: FrontendConfig, worker_count: int, gpu_ids: Sequence[str]) -> None:
        settings = config.settings
        if settings.tls_cert and settings.tls_key:  # Invalid files are an error here, and once.
            Tls(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
        self._port_holder = _reserve_port(settings.host.strip("[]"), settings.port)
        self.port: int = self._port_holder.getsockname()[1]
        self._is_serving = self._is_ready = self._is_draining = False
        self._group = ProcessGroup(
            worker_count=worker_count,
            gpu_ids=gpu_ids,
            create_worker=partial(ServerWorker, config),
            engine_config=EngineConfig(
                settings.engine, settings.precision, settings.engine_timeout
            ),
            limits=settings,
            decode_timeout=settings.decode_timeout,
            restore_worker=self._restore_worker,
            configure_logging=partial(configure_logs, settings.log_level),
        )
        self.admission = AdmissionController(settings, self._group.load)

    @property
    def is_responsive(self) -> bool:
        return self._group.is_responsive

    @property
    def live_worker_count(self) -> int:
        return sum(worker.is_up for worker in self._group.workers)

    async def supervise(self) -> NoReturn:
        await self._group.supervise()

    async def load_model(self, path: Path) -> ModelInfo:
        return await self._group.load_model(path)

    async def publish_models(self, models: Sequence[ModelInfo], default_name: str) -> None:
        await self._group.publish_models(models, default_name)

    async def start_serving(self) -> None:
        self._is_serving = True
        await self._group.call_workers("start_serving", self.port)
        self._port_holder.close()

    async def set_ready(self, is_ready: bool) -> None:
        self._is_ready = is_ready
        await self._call_live_workers(_CALL_TIMEOUT, "set_ready", is_ready)

    async def retire_connections(self) -> None:
        await self._call_live_workers(_CALL_TIMEOUT, "retire_connections")

    async def drain(self, timeout: float) -> int:
        self._is_draining = True
        counts = await self._call_live_workers(timeout + _DRAIN_MARGIN_SECONDS, "drain", timeout)
        # The photos of a worker that didn't respond are still in the load table.
        return max(sum(filter(None, counts)), self.admission.photo_count)

    def close(self) -> None:
        self._group.close()

    async def _restore_worker(self, worker: RpcClient) -> None:
        if self._is_serving and not self._is_draining:
            await worker.call("set_ready", self._is_ready)
            await worker.call("start_serving", self.port)
        await worker.call("set_ready", self._is_ready)  # It may have changed meanwhile.

    async def _call_live_workers(
        self, timeout: float, method: str, *arguments: object
    ) -> list[int | None]:
        """A worker that is down or hung must not delay a shutdown."""

        async def call_worker(worker: SupervisedProcess) -> int | None:
            with suppress(ProcessExitedError, TimeoutError):
                async with asyncio.timeout(timeout):
                    return await worker.call(method, *arguments)
            return None

        return await asyncio.gather(
            *(call_worker(worker) for worker in self._group.workers if worker.is_up)
        )


def _reserve_port(host: str, port: int) -> socket.socket:
    """Holds the port until the workers listen on it.

    They set SO_REUSEPORT, with which they would share another server's port in silence. So the
    port is first bound without it.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    create_server = partial(socket.create_server, family=family, dualstack_ipv6=host == "::")
    try:
        with create_server((host, port)) as exclusive:
            port = exclusive.getsockname()[1]
        return create_server((host, port), reuse_port=True)
    except OSError as error:
        raise make_bind_error(f"{host}:{port}") from error
