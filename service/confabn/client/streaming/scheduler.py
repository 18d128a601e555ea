"""The state machine of `grade_stream`: retries and ordering, with no I/O.

The caller reports events (`add_photo`, `record_*`) and executes the commands that `schedule`
returns. It also supplies the time and the locking.

A server crash may be caused by any photo in flight. Those photos become suspects, and photos are
sent one at a time until none is left. One that is involved in `MAX_CRASHES` crashes fails with
`PHOTO_STOPS_SERVER`.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from confabn.client.encoded_photo import EncodedPhoto
from confabn.client.streaming.backoff import Backoff
from confabn.client.streaming.balancer import ServerInfo, StreamBalancer, StreamState
from confabn.errors import GradingError, Reason
from confabn.photo import MIB
from confabn.serialization import get_status_name
from confabn.v1 import grading_pb2 as pb

MAX_PENDING_PHOTOS = 128
MAX_PENDING_BYTES = 64 * MIB
WORKERS_PER_WINDOW = 4
"""The two limits above grow in proportion for servers with more workers than this in all."""
MAX_CRASHES = 3


@dataclass(eq=False, slots=True)
class _PendingPhoto:
    index: int
    photo: EncodedPhoto
    result: pb.Outcome | GradingError | None = None
    crashes: set[object] = field(default_factory=set)
    """A server id, or a unique object for a crash that no id identifies."""

    def __lt__(self, other: "_PendingPhoto") -> bool:
        return self.index < other.index


class Command(NamedTuple):
    """Open `stream` if it is new and send `photo`, if any. Or else half-close it."""

    stream: StreamState
    photo: EncodedPhoto | None = None
    half_close: bool = False


class StreamScheduler:
    def __init__(self, retry_timeout: float, may_have_replicas: bool = False) -> None:
        self.error: BaseException | None = None
        """Ends the whole stream, after the results that `pop_result` can still return."""
        self._backoff = Backoff(retry_timeout)
        self._pending: deque[_PendingPhoto] = deque()
        """Added and not yet popped, in input order."""
        self._unsent: list[_PendingPhoto] = []
        """A heap, so that a retried photo precedes later ones."""
        self._suspects: set[_PendingPhoto] = set()
        self._balancer = StreamBalancer(may_have_replicas)
        self._added_count = self._pending_bytes = self._in_flight_count = 0
        self._rejected_size = math.inf
        """The smallest photo, in bytes, that is known to exceed the server's limit."""
        self._input_ended = False

    @property
    def has_capacity(self) -> bool:
        scale = max(1, self._balancer.worker_count / WORKERS_PER_WINDOW)
        return (
            len(self._pending) < scale * MAX_PENDING_PHOTOS
            and self._pending_bytes < scale * MAX_PENDING_BYTES
        )

    @property
    def has_result(self) -> bool:
        return bool(self._pending) and self._pending[0].result is not None

    @property
    def is_finished(self) -> bool:
        return self._input_ended and not self._pending

    def get_retry_delay(self, now: float) -> float | None:
        """Seconds until `schedule` must be called even without an event, or None for never."""
        times = (self._backoff.retry_time, self._balancer.probe_time)
        return min((time - now for time in times if time > now), default=None)

    def add_photo(self, photo: EncodedPhoto) -> None:
        pending = _PendingPhoto(self._added_count, photo, photo.error)
        self._added_count += 1
        self._pending_bytes += photo.byte_count
        self._pending.append(pending)
        if not photo.error:
            heapq.heappush(self._unsent, pending)

    def end_input(self) -> None:
        self._input_ended = True

    def pop_result(self) -> tuple[EncodedPhoto, pb.Outcome | GradingError]:
        """Returns the next photo in input order, and its result. Requires `has_result`."""
        pending = self._pending.popleft()
        assert pending.result is not None
        self._pending_bytes -= pending.photo.byte_count
        self._backoff.record_success()  # Time that the consumer spends isn't time spent retrying.
        return pending.photo, pending.result

    def schedule(self, now: float) -> list[Command]:
        commands, can_open = [], now >= self._backoff.retry_time
        while self._unsent and not self.error and not (self._suspects and self._in_flight_count):
            if (byte_count := self._unsent[0].photo.byte_count) >= self._rejected_size:
                error = GradingError(
                    Reason.PHOTO_TOO_MANY_BYTES,
                    f"The photo has {byte_count:,} bytes, more than the server's "
                    "max_photo_bytes. Save it as a JPEG.",
                )
                self._set_result(heapq.heappop(self._unsent), error)
            elif stream := self._balancer.select_stream(can_open):
                pending = heapq.heappop(self._unsent)
                stream.in_flight.append(pending)
                self._in_flight_count += 1
                commands.append(Command(stream, pending.photo))
            else:
                break
        if self._input_ended and not self._unsent:
            self._balancer.close_streams()
        elif can_open and not self.error and (probe := self._balancer.open_probe(now)):
            commands.append(Command(probe))
        closing_streams = self._balancer.take_streams_to_close()
        return commands + [Command(stream, half_close=True) for stream in closing_streams]

    def record_metadata(self, stream: StreamState, server: ServerInfo) -> None:
        self._balancer.record_metadata(stream, server)

    def record_response(self, stream: StreamState, outcome: pb.Outcome) -> None:
        pending = stream.in_flight.popleft()
        self._in_flight_count -= 1
        stream.response_count += 1
        self._backoff.record_success()
        if stream.server and stream.server.id in pending.crashes:  # Only the network had failed.
            while self._suspects:
                self._suspects.pop().crashes.clear()
        self._set_result(pending, outcome)

    def record_end(self, stream: StreamState) -> None:
        """The server ended `stream` with status OK."""
        if stream.in_flight and not stream.response_count:
            message = "The server ended the stream without a response."
            self.error = GradingError(Reason.INTERNAL, message)
        self._remove_stream(stream)

    def record_failure(
        self, stream: StreamState, error: GradingError, now: float, *, timed_out: bool = False
    ) -> None:
        """`timed_out` means that the connection went silent, and wasn't closed by the peer."""
        photos = list(stream.in_flight)
        if error.reason == Reason.PHOTO_TOO_MANY_BYTES and photos:
            # Whichever photo was rejected, the largest one exceeds the limit too.
            largest_size = max(pending.photo.byte_count for pending in photos)
            self._rejected_size = min(self._rejected_size, largest_size)
        elif get_status_name(error.reason) != "UNAVAILABLE":
            self.error = error
        elif error.reason == Reason.TOO_MANY_STREAMS and self._balancer.record_rejection(stream):
            pass  # The other streams take its photos, with no backoff.
        elif photos:
            self._record_possible_crash(stream, error, timed_out)
            self._backoff.record_failure(now)
            if self._backoff.is_expired(now):
                self.error = error
        self._remove_stream(stream)

    def _record_possible_crash(
        self, stream: StreamState, error: GradingError, timed_out: bool
    ) -> None:
        server = stream.server or ServerInfo(None)
        is_certain = error.reason == Reason.ENGINE_FAILED
        if not is_certain and not (error.reason == Reason.UNREACHABLE and server.id):
            return  # The call was rejected, or reached no server.
        # A single process changes its id when it restarts, so each id counts once. With several
        # workers the id survives a crash, so each event counts, except a timeout: the kernel
        # closes a dead process's connections at once.
        is_keyed_by_id = server.id and (server.worker_count == 1 or timed_out)
        crash = server.id if is_keyed_by_id else object()
        self._suspects.update(stream.in_flight)
        for pending in stream.in_flight if is_certain else [stream.in_flight[0]]:
            pending.crashes.add(crash)
        if len(stream.in_flight) == 1 and len(stream.in_flight[0].crashes) >= MAX_CRASHES:
            message = (
                f"A server process stopped {MAX_CRASHES} times while grading this photo. "
                "Send the photo to the server's operator."
            )
            self._set_result(stream.in_flight[0], GradingError(Reason.PHOTO_STOPS_SERVER, message))
        # Another stream may use the same dead process, and its failure would implicate a suspect.
        self._balancer.close_streams()

    def _remove_stream(self, stream: StreamState) -> None:
        """Requeues the stream's photos that have no result."""
        self._balancer.remove_stream(stream)
        self._in_flight_count -= len(stream.in_flight)
        for pending in stream.in_flight:
            if pending.result is None:
                heapq.heappush(self._unsent, pending)
        stream.in_flight.clear()

    def _set_result(self, pending: _PendingPhoto, result: pb.Outcome | GradingError) -> None:
        pending.result = result
        self._suspects.discard(pending)
