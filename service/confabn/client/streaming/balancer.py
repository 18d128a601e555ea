"""Chooses the GradeStream call for each photo, and finds the workers and replicas to call.

gRPC doesn't tell which server a call will reach. So under a backlog, a probe is opened: a call with
no photos, whose initial metadata names its server. It is kept if that server has too few calls.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from confabn.client.channel_pool import MAX_CHANNELS

STREAMS_PER_WORKER = 3
"""Connections reach workers at random, so 3 per worker reach 1 - e^-3 = 95% of them."""
BUSY_PHOTO_COUNT = 2
"""A probe is opened only when each open stream has this many photos in flight."""
MIN_PROBE_DELAY, MAX_PROBE_DELAY = 0.005, 5.0
"""In seconds. The delay doubles after each probe that finds nothing new."""

_MAX_STREAMS = MAX_CHANNELS - 1  # A probe has its own channel, whose calls go round-robin.


class ServerInfo(NamedTuple):
    """From a stream's initial metadata."""

    id: str | None
    worker_count: int = 1


@dataclass(eq=False, slots=True)
class StreamState:
    """One GradeStream call."""

    server: ServerInfo | None = None
    in_flight: deque[Any] = field(default_factory=deque)
    response_count: int = 0


class StreamBalancer:
    def __init__(self, may_have_replicas: bool) -> None:
        self._may_have_replicas = may_have_replicas
        self._streams: list[StreamState] = []
        """Those that take photos."""
        self._streams_to_close: list[StreamState] = []
        self._probe: StreamState | None = None
        self._stream_limit = math.inf
        self._probe_delay, self.probe_time = MIN_PROBE_DELAY, -math.inf
        self.worker_count = 1
        """Of all the servers that were in use together."""

    @property
    def _may_need_streams(self) -> bool:
        server = self._streams[0].server
        return (
            self._may_have_replicas
            or not server
            or len(self._streams) < _get_stream_quota(server, 1)
        )

    def select_stream(self, can_open: bool) -> StreamState | None:
        """Returns the least loaded stream, or None if the next photo must wait."""
        if can_open and not self._streams:
            self._streams.append(StreamState())
        available = self._streams
        if available and self._may_need_streams:
            # Slow start, or the first stream would take the backlog before others are found.
            available = [
                stream
                for stream in available
                if len(stream.in_flight) < BUSY_PHOTO_COUNT + stream.response_count
            ]
        return min(available, key=lambda stream: len(stream.in_flight), default=None)

    def open_probe(self, now: float) -> StreamState | None:
        """Returns a stream to open, if another one may help."""
        if self._probe or now < self.probe_time or not 0 < len(self._streams) < self._stream_limit:
            return None
        if any(len(stream.in_flight) < BUSY_PHOTO_COUNT for stream in self._streams):
            return None
        if self._streams[0].server and self._may_need_streams:  # A proxy may drop the metadata.
            self._probe = StreamState()
            self.probe_time = now + self._probe_delay
            self._probe_delay = min(2 * self._probe_delay, MAX_PROBE_DELAY)
        return self._probe

    def record_metadata(self, stream: StreamState, server: ServerInfo) -> None:
        stream.server = server
        if stream is self._probe:
            self._streams.append(stream)
            self._probe = None
        streams_by_server: dict[ServerInfo, list[StreamState]] = {}
        for other in self._streams:
            if other.server:
                streams_by_server.setdefault(other.server, []).append(other)
        for info, streams in streams_by_server.items():
            for surplus in streams[_get_stream_quota(info, len(streams_by_server)) :]:
                self._streams.remove(surplus)
                self._streams_to_close.append(surplus)
        if stream in self._streams:
            self.worker_count = sum(info.worker_count for info in streams_by_server)
            self._probe_delay, self.probe_time = MIN_PROBE_DELAY, -math.inf

    def record_rejection(self, stream: StreamState) -> bool:
        """The server has too many streams. Returns whether another can take the photos."""
        other_count = sum(other is not stream for other in self._streams)
        if other_count:
            self._stream_limit = other_count
        return other_count > 0

    def remove_stream(self, stream: StreamState) -> None:
        if stream is self._probe:
            self._probe = None
        elif stream in self._streams:
            self._streams.remove(stream)
        if not self._streams:
            self._stream_limit = math.inf

    def close_streams(self) -> None:
        self._streams_to_close += [*self._streams, *filter(None, [self._probe])]
        self._streams, self._probe = [], None

    def take_streams_to_close(self) -> list[StreamState]:
        streams, self._streams_to_close = self._streams_to_close, []
        return streams


def _get_stream_quota(server: ServerInfo, server_count: int) -> int:
    if server.worker_count == 1:
        return 1
    return max(1, min(STREAMS_PER_WORKER * server.worker_count, _MAX_STREAMS // server_count))
