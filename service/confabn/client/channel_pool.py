"""A pool of channels, because a gRPC connection reaches only one of a server's workers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import grpc

from confabn.v1.grading_pb2_grpc import GradingServiceStub

MAX_CHANNELS = 48


@dataclass
class _PooledChannel:
    channel: grpc.Channel
    stub: GradingServiceStub
    call_count: int = 0


class ChannelPool:
    """Gives each concurrent call its own channel, up to `MAX_CHANNELS`. Thread-safe.

    Sequential calls all use the first channel. `open_channel` must return channels that share no
    subchannel, or they would all use one connection.
    """

    def __init__(self, open_channel: Callable[[], grpc.Channel]) -> None:
        self._open_channel = open_channel
        self._lock = threading.Lock()
        self._channels: list[_PooledChannel] = []
        self._is_closed = False
        self._add_channel()

    @contextmanager
    def acquire_stub(self) -> Iterator[GradingServiceStub]:
        """Yields the stub of the channel with the fewest calls in flight, for one call."""
        with self._lock:
            pooled = min(self._channels, key=lambda pooled: pooled.call_count)
            if pooled.call_count and len(self._channels) < MAX_CHANNELS and not self._is_closed:
                pooled = self._add_channel()
            pooled.call_count += 1
        try:
            yield pooled.stub
        finally:
            with self._lock:
                pooled.call_count -= 1

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for pooled in self._channels:
            pooled.channel.close()

    def _add_channel(self) -> _PooledChannel:
        channel = self._open_channel()
        self._channels.append(_PooledChannel(channel, GradingServiceStub(channel)))
        return self._channels[-1]
