"""Accepts HTTP connections for uvicorn in the server's event loop, and bounds their number."""

import asyncio
import logging
import math
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter

import uvicorn
from starlette.types import ASGIApp

from confabn.grading.tracing import RateLimit
from confabn.server.http.connection import Connection
from confabn.server.http.request_context import IDLE_TIMEOUT_SECONDS

log = logging.getLogger(__name__)
log.addFilter(RateLimit())

MAX_IDLE_CONNECTIONS = 512
"""Idle connections, including unfinished TLS handshakes. Above it, the oldest are closed."""
MAX_CONNECTIONS = 4096

_POLL_SECONDS = 0.1
_get_progress_time = attrgetter("last_progress_time")


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The lifecycle handles them, and drains every transport together.


class Listener:
    """Serves `app` on `listening_socket`, which other processes may share, from `start` on.

    uvicorn's own accept loop hides a connection until its TLS handshake ends, uses one SSLContext
    forever, and has no timeout for clients that never finish their headers or never read.
    """

    def __init__(
        self,
        app: ASGIApp,
        listening_socket: socket.socket,
        get_tls_context: Callable[[], ssl.SSLContext] | None,
        max_age: float,
        max_connections: int = MAX_CONNECTIONS,
    ) -> None:
        self._socket, self._get_tls_context = listening_socket, get_tls_context
        self._socket.setblocking(False)
        self._max_connections = min(max_connections, MAX_CONNECTIONS)
        self.port: int = self._socket.getsockname()[1]
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # Any client could otherwise fill the log with warnings.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_TIMEOUT_SECONDS,
            timeout_graceful_shutdown=2,
            limit_connection_max_age=math.ceil(max_age),
        )
        self._uvicorn = _Uvicorn(config)
        self._handshaking: set[Connection] = set()

    def start(self) -> None:
        self._serve_task = asyncio.create_task(self._uvicorn.serve(sockets=[]))
        self._accept_task = asyncio.create_task(self._accept_connections())
        self._timeout_task = asyncio.create_task(self._close_idle_connections())

    def retire_connections(self) -> None:
        """Closes each connection after its next response, so that clients find other replicas."""
        self._uvicorn.server_state.lame_duck = True
        for connection in self._get_established():
            connection.retire(within=0)

    async def stop(self, deadline: float) -> None:
        """Close every connection. Slow readers have until `deadline`, of `time.monotonic`."""
        self._accept_task.cancel()
        await asyncio.wait([self._accept_task])
        self._socket.close()
        for connection in list(self._handshaking):
            connection.abort()
        flushing = {
            connection for connection in self._get_established() if connection.has_slow_reader
        }
        for connection in flushing:
            connection.shutdown()
        while flushing.intersection(self._get_established()) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        for connection in flushing:
            connection.abort()
        self._uvicorn.should_exit = True
        await self._serve_task
        self._timeout_task.cancel()

    def _get_established(self) -> list[Connection]:
        return list(self._uvicorn.server_state.connections)  # type: ignore[arg-type]

    def _get_connections(self) -> set[Connection]:
        return self._handshaking.union(self._get_established())

    async def _accept_connections(self) -> None:
        loop, state = asyncio.get_running_loop(), self._uvicorn.server_state
        while True:
            while len(state.connections) + len(self._handshaking) > self._max_connections:
                await self._evict_connection()
            try:
                client_socket, _ = await loop.sock_accept(self._socket)
            except OSError as error:
                log.warning("Can't accept an HTTP connection.", extra={"cause": str(error)})
                await asyncio.sleep(_POLL_SECONDS)
                continue
            connection = Connection(self._uvicorn.config, state, app_state={})
            connection.last_progress_time = time.monotonic()
            connection.handshake_task = asyncio.create_task(
                self._run_handshake(connection, client_socket)
            )
            self._handshaking.add(connection)
            await asyncio.sleep(0)  # Starts the task, so that cancelling it closes the socket.

    async def _run_handshake(self, connection: Connection, client_socket: socket.socket) -> None:
        try:
            with suppress(OSError):  # The client disconnected, or its certificate was rejected.
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: connection,
                    client_socket,
                    ssl=self._get_tls_context() if self._get_tls_context else None,
                )
        finally:
            self._handshaking.discard(connection)

    async def _evict_connection(self) -> None:
        """Close the connection whose client has been stalled longest, if there is one."""
        connections = self._get_connections()
        if len(connections) <= self._max_connections:  # One was counted in both sets.
            await asyncio.sleep(0)
        elif stalled := [
            connection for connection in connections if connection.is_waiting_for_client
        ]:
            min(stalled, key=_get_progress_time).abort()
            await asyncio.sleep(0)
        else:
            await asyncio.sleep(_POLL_SECONDS)

    async def _close_idle_connections(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            expiry_time = time.monotonic() - IDLE_TIMEOUT_SECONDS
            idle = [connection for connection in self._get_connections() if connection.is_idle]
            for index, connection in enumerate(sorted(idle, key=_get_progress_time, reverse=True)):
                if index >= MAX_IDLE_CONNECTIONS or connection.last_progress_time < expiry_time:
                    connection.abort()
