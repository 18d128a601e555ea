"""uvicorn's HTTP/1.1 protocol, extended with the state that timeouts and eviction need."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol


class Connection(H11Protocol):
    """One accepted socket, tracked from before its TLS handshake.

    It uses h11 because httptools bounds neither headers nor pipelining, and loses the body of a
    request that offers to upgrade to HTTP/2, as Java's client does by default.
    """

    handshake_task: asyncio.Task[None]
    last_progress_time: float
    """From `time.monotonic`. Partial headers don't count, or a slow client never times out."""
    has_slow_reader = False
    """Whether the latest response filled the write buffer."""

    @property
    def is_idle(self) -> bool:
        """Whether it waits for a handshake, for headers, or for the client to read."""
        return not self.cycle or self.cycle.response_complete or self.flow.write_paused

    @property
    def is_waiting_for_client(self) -> bool:
        return self.is_idle or self.cycle.more_body

    def abort(self) -> None:
        if self.transport:
            self.transport.abort()
        else:
            self.handshake_task.cancel()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if not self.is_idle:
            self.last_progress_time, self.has_slow_reader = time.monotonic(), False

    def pause_writing(self) -> None:
        self.last_progress_time, self.has_slow_reader = time.monotonic(), True
        super().pause_writing()

    def on_response_complete(self) -> None:
        self.last_progress_time = time.monotonic()
        super().on_response_complete()
