"""The threads and gRPC calls that execute a `StreamScheduler`'s commands."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import grpc

from confabn import proto_conversion
from confabn.assessment import Outcome
from confabn.client.channel import is_connection_timeout
from confabn.client.encoded_photo import EncodedPhoto
from confabn.client.streaming.balancer import ServerInfo, StreamState
from confabn.client.streaming.scheduler import StreamScheduler
from confabn.errors import GradingError


@dataclass
class _StreamCall:
    photos: SimpleQueue[EncodedPhoto | None] = field(default_factory=SimpleQueue)
    """The photos to send. None half-closes the call."""
    rpc: Any = None


class ResumingStream:
    """Yields exactly one outcome per photo, in order, over any number of GradeStream calls.

    One thread reads `photos`, which may block on a camera, and one reads each call's responses.
    """

    def __init__(
        self,
        photos: Iterable[EncodedPhoto],
        open_call: Callable[[Iterator[EncodedPhoto]], AbstractContextManager[Any]],
        convert_error: Callable[[grpc.RpcError], GradingError],
        scheduler: StreamScheduler,
    ) -> None:
        self._open_call, self._convert_error = open_call, convert_error
        self._scheduler = scheduler
        self._calls: dict[StreamState, _StreamCall] = {}
        self._lock = threading.RLock()  # A finalizer may call `close` on a thread that holds it.
        self._consumer_wakeup = threading.Condition(self._lock)
        self._source_wakeup = threading.Condition(self._lock)
        self._source_error: BaseException | None = None
        self._is_closed = False
        threading.Thread(
            target=self._read_source, args=[photos], name="confabn-source", daemon=True
        ).start()

    def poll_outcome(self) -> Outcome | None:
        """Returns the next outcome, or None if it isn't ready."""
        with self._lock:
            if self._is_closed or not self._scheduler.has_result:
                return None
            photo, result = self._scheduler.pop_result()
            self._execute_commands(time.monotonic())
            self._source_wakeup.notify()
        return photo.build_outcome(result)

    def wait_for_outcome(self) -> Outcome | None:
        """Returns the next outcome, or None at the end of the stream."""
        with self._lock:
            while not self._is_closed and not self._scheduler.has_result:
                if self._scheduler.error:
                    raise self._scheduler.error
                if self._scheduler.is_finished:
                    if self._source_error:
                        raise self._source_error
                    break
                self._execute_commands(now := time.monotonic())
                if not self._scheduler.has_result:
                    self._consumer_wakeup.wait(self._scheduler.get_retry_delay(now))
        return self.poll_outcome()

    def close(self) -> None:
        """May be called from any thread."""
        with self._lock:
            self._is_closed = True
            for call in list(self._calls.values()):
                if call.rpc:
                    call.rpc.cancel()
            self._consumer_wakeup.notify()
            self._source_wakeup.notify()

    def _execute_commands(self, now: float) -> None:
        """Call with the lock held, after each event."""
        if self._is_closed:
            return
        for stream, photo, half_close in self._scheduler.schedule(now):
            if not half_close and stream not in self._calls:
                call = self._calls[stream] = _StreamCall()
                threading.Thread(
                    target=self._run_call, args=[stream, call], name="confabn-call", daemon=True
                ).start()
            if stream in self._calls and (photo or half_close):
                self._calls[stream].photos.put(photo)
        if self._scheduler.has_result:
            self._consumer_wakeup.notify()

    def _read_source(self, photos: Iterable[EncodedPhoto]) -> None:
        try:
            for photo in photos:
                with self._lock:
                    self._scheduler.add_photo(photo)
                    self._execute_commands(time.monotonic())
                    while not self._is_closed and not self._scheduler.has_capacity:
                        self._source_wakeup.wait()
                    if self._is_closed:
                        return
        except BaseException as error:  # Raised to the consumer after the earlier outcomes.
            self._source_error = error
        finally:
            with self._lock:
                self._scheduler.end_input()
                self._consumer_wakeup.notify()

    def _run_call(self, stream: StreamState, call: _StreamCall) -> None:
        try:
            with self._open_call(iter(call.photos.get, None)) as rpc:
                with self._lock:
                    call.rpc = rpc
                    if self._is_closed:
                        return
                self._read_responses(stream, rpc)
            with self._lock:
                self._scheduler.record_end(stream)
        except grpc.RpcError as rpc_error:
            error, timed_out = self._convert_error(rpc_error), is_connection_timeout(rpc_error)
            with self._lock:
                self._scheduler.record_failure(stream, error, time.monotonic(), timed_out=timed_out)
        except Exception as error:  # The consumer raises it, instead of waiting forever.
            with self._lock:
                self._scheduler.error = error
        finally:
            call.photos.put(None)  # Ends gRPC's thread that consumes the requests.
            with self._lock:
                del self._calls[stream]
                self._execute_commands(time.monotonic())
                self._consumer_wakeup.notify()

    def _read_responses(self, stream: StreamState, rpc: Any) -> None:
        server = _parse_server_info(dict(rpc.initial_metadata() or ()))
        if server.id:  # A call that reached no server has empty metadata.
            with self._lock:
                self._scheduler.record_metadata(stream, server)
                self._execute_commands(time.monotonic())
                self._source_wakeup.notify()
        for response in rpc:
            with self._lock:
                self._scheduler.record_response(stream, response.outcome)
                self._execute_commands(time.monotonic())


def _parse_server_info(metadata: dict[str, str]) -> ServerInfo:
    worker_count = 1
    with suppress(ValueError):
        worker_count = max(1, int(metadata.get(proto_conversion.WORKERS_KEY, 1)))
    return ServerInfo(metadata.get(proto_conversion.SERVER_KEY), worker_count)
