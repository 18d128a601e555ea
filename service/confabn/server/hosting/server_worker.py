"""A worker process that takes its photos from the server's gRPC and HTTP ports."""

import asyncio
import gc
import logging

from confabn.processes.worker import Worker, WorkerContext
from confabn.server import auth
from confabn.server.hosting.frontend import Frontend, FrontendConfig
from confabn.server.telemetry import export_spans


class ServerWorker(Worker):
    """The supervisor calls its methods. Each may be called again with the same state."""

    def __init__(self, config: FrontendConfig, context: WorkerContext) -> None:
        super().__init__(context)
        logging.getLogger(auth.__name__).disabled = True  # The supervisor logs token changes, once.
        self._flush_spans = export_spans()
        self._tokens, self._frontend = config.tokens, Frontend(config, self.grader)
        self._stream_monitor: asyncio.Task[None] | None = None
        gc.freeze()

    async def start_serving(self, port: int) -> None:
        if self._stream_monitor is None:
            self._stream_monitor = asyncio.create_task(self.grader.admission.monitor_streams())
            self._frontend.bind_grpc_port(port)
            await self._frontend.start_serving()

    async def check_health(self) -> bool:
        if self._tokens:
            self._tokens.refresh()
        return await super().check_health()

    async def set_ready(self, is_ready: bool) -> None:
        await self._frontend.set_ready(is_ready)

    async def retire_connections(self) -> None:
        self._frontend.retire_connections()

    async def drain(self, timeout: float) -> int:
        unanswered_count = await self._frontend.drain(timeout)
        await asyncio.to_thread(self._flush_spans)
        return unanswered_count
