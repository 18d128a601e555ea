"""One child process, which is restarted whenever it exits, hangs or reports a fault."""

import asyncio
import logging
import multiprocessing
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal, NoReturn

from confabn.errors import ConfabnError
from confabn.grading import metrics
from confabn.processes.child import STOP_SIGNALS, kill_descendants, run_child
from confabn.processes.rpc import ProcessExitedError, RpcClient
from confabn.processes.shared_metrics import clear_gauges

log = logging.getLogger(__name__)

MAX_FAILED_STARTS = 5
_HEALTH_CHECK_SECONDS = 0.5
_START_POLL_SECONDS = 0.02


@dataclass(kw_only=True, eq=False)
class SupervisedProcess:
    """Its target has a method `check_health`, which raises on a fault and is false if stalled."""

    role: Literal["worker", "engine"]
    index: int
    create_target: Callable[[], object]
    """Pickled, and called in the child."""
    restore_state: Callable[[RpcClient], Awaitable[None]]
    """Runs after each start, before any `call`."""
    on_exit: Callable[[], None] = lambda: None
    health_timeout: float
    runtime_directory: Path
    configure_logging: Callable[[], None] | None

    is_up: bool = False
    _process: BaseProcess | None = None
    _client: RpcClient | None = None
    _healthy_at: float = 0.0

    @property
    def is_responsive(self) -> bool:
        max_age = self.health_timeout / 8 + 2 * _HEALTH_CHECK_SECONDS
        return self.is_up and time.monotonic() - self._healthy_at < max_age

    async def call(self, method: str, *arguments: object) -> Any:
        """Waits until the process is up. Raises `ProcessExitedError` if it then exits."""
        while not (self._client and self.is_up and not self._client.closed.done()):
            await asyncio.sleep(_START_POLL_SECONDS)
        return await self._client.call(method, *arguments)

    async def run(self) -> NoReturn:
        """Raises a `ConfabnError` after `MAX_FAILED_STARTS` consecutive failures to start."""
        restart_count, failed_start_count = metrics.PROCESS_RESTARTS.labels(self.role), 0
        while True:
            try:
                cause = await self._run_once()
                failed_start_count = 0 if self.is_up else failed_start_count + 1
            finally:
                self.is_up = False
                self.kill()
            assert self._process is not None
            await asyncio.to_thread(self._process.join)
            clear_gauges(self.runtime_directory, self._name)
            self.on_exit()
            fields = {"cause": cause, "exit_code": self._process.exitcode}
            log.error("Process exited.", extra=self._get_log_fields() | fields)
            if failed_start_count == MAX_FAILED_STARTS:
                raise ConfabnError(
                    f"{self._name} failed to start {MAX_FAILED_STARTS} times: {cause}. "
                    "The log has the details."
                )
            restart_count.inc()
            await asyncio.sleep(failed_start_count / 2)

    def kill(self) -> None:
        if self._process and self._process.pid and self._process.is_alive():
            kill_descendants(self._process.pid)
            self._process.kill()

    def join(self, timeout: float) -> None:
        if self._process:
            self._process.join(timeout)

    @property
    def _name(self) -> str:
        return f"{self.role}-{self.index}"

    def _get_log_fields(self) -> dict[str, object]:
        return {"role": self.role, "index": self.index, "pid": self._process and self._process.pid}

    async def _run_once(self) -> str:
        """Returns why the process must be replaced."""
        self._client = client = RpcClient(*await asyncio.open_connection(sock=self._spawn()))
        try:
            await client.call("check_health")
            await self.restore_state(client)
            self._healthy_at = time.monotonic()
            self.is_up = True
            log.info("Process started.", extra=self._get_log_fields())
            while True:
                await asyncio.wait([client.closed], timeout=_HEALTH_CHECK_SECONDS)
                async with asyncio.timeout(self.health_timeout):
                    if await client.call("check_health"):
                        self._healthy_at = time.monotonic()
        except ProcessExitedError:
            return "exited"
        except TimeoutError:
            return "unresponsive"
        except ConfabnError as error:
            return str(error)

    def _spawn(self) -> socket.socket:
        connection, child_connection = socket.socketpair()
        self._process = multiprocessing.get_context("spawn").Process(
            target=run_child,
            name=self._name,
            args=(
                self._name,
                self.create_target,
                child_connection,
                self.runtime_directory,
                self.configure_logging,
            ),
        )
        # The child inherits the mask, so that Ctrl-C can't interrupt its imports.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            with child_connection:
                self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        return connection
