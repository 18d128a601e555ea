"""Admits calls and streams. At a limit, calls are rejected and streams wait."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from confabn.errors import GradingError, Reason
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable, SemaphoreName
from confabn.grading.admission.responses import ResponseLimiter
from confabn.grading.admission.semaphore import WeightedSemaphore

STREAM_IDLE_SECONDS = 0.5

_MIN_PHOTOS_FOR_ESTIMATE = 8
_MAX_DEADLINE_FRACTION = 0.7
_LATENCY_SMOOTHING = 0.05


class Stream(Protocol):
    @property
    def idle_since(self) -> float: ...

    def abort(self, error: GradingError) -> None: ...


class AdmissionController:
    """A caller acquires a slot only after its request has arrived, so an idle one holds none."""

    def __init__(
        self, limits: Limits, load: LoadTable, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.limits, self.load, self.clock = limits, load, clock
        self.call_bytes = self._create_byte_semaphore("call_bytes")
        self.stream_bytes = self._create_byte_semaphore("stream_bytes")
        self.responses = ResponseLimiter(self.call_bytes, load.get_counter("response_bytes"))
        self.bulk_photos = WeightedSemaphore(
            limits.max_pending_photos // 2, load.get_semaphore_counters("bulk_photos")
        )
        """The photos of streams and batches. The other half is left for unary calls."""
        self.extra_views = load.get_counter("extra_views")
        """The most views that the admitted photos may need, beyond the first for each model."""
        self.open_streams = load.get_counter("open_streams")
        self._calls = load.get_counter("calls")
        self._active_streams = load.get_counter("active_streams")
        self._idle_streams = load.get_counter("idle_streams")
        self._streams: set[Stream] = set()
        self._seconds_per_photo = 0.0
        self._closed_error: GradingError | None = None

    @property
    def pending_count(self) -> int:
        """Compared with `max_pending_photos`. Extra views count, within the bulk half."""
        bulk_count = self.bulk_photos.used.total + self.extra_views.total
        return self._calls.total + min(bulk_count, self.bulk_photos.capacity)

    @property
    def photo_count(self) -> int:
        return self._calls.total + self.bulk_photos.used.total

    @property
    def pending_bytes(self) -> int:
        return self.call_bytes.used.total + self.stream_bytes.used.total

    @property
    def decoding_bytes(self) -> int:
        names: tuple[SemaphoreName, ...] = ("small_photo_bytes", "large_photo_bytes")
        return sum(self.load.get_counter(name).total for name in names)

    def close(self, error: GradingError) -> None:
        self._closed_error = error

    @property
    def local_photo_count(self) -> int:
        return self._calls.local + self.bulk_photos.used.local

    def check_open(self) -> None:
        if self._closed_error:
            raise self._closed_error.copy_without_traceback()

    def check_capacity(self, seconds_left: float | None) -> None:
        """Raises OVERLOADED if the server is full, or the call would expire in the queue."""
        if self.pending_count >= self.limits.max_pending_photos:
            raise self._make_overload_error()
        if seconds_left is not None and (count := self.photo_count) >= _MIN_PHOTOS_FOR_ESTIMATE:
            wait_seconds = count * self._seconds_per_photo
            if wait_seconds > _MAX_DEADLINE_FRACTION * seconds_left:
                raise GradingError(
                    Reason.OVERLOADED,
                    f"The queue would take {wait_seconds:.1f} s, and the deadline is in "
                    f"{seconds_left:.1f} s. Retry shortly.",
                )

    def acquire_call_slot(self, seconds_left: float | None) -> None:
        self.check_capacity(seconds_left)
        self._calls.local += 1
        if self.pending_count > self.limits.max_pending_photos:  # Another worker took the last.
            self._calls.local -= 1
            raise self._make_overload_error()

    def release_call_slot(self) -> None:
        self._calls.local -= 1

    def record_latency(self, seconds: float, photo_count: int) -> None:
        """Updates the queue's estimated rate from a photo admitted as one of `photo_count`."""
        error = seconds / max(1, photo_count) - self._seconds_per_photo
        self._seconds_per_photo += _LATENCY_SMOOTHING * error

    def register_stream(self, stream: Stream) -> None:
        """At `max_streams`, evicts the longest-idle stream or raises TOO_MANY_STREAMS.

        A stream that is idle in another worker is evicted there, by `rebalance_streams`.
        """
        if self._active_streams.total >= self.limits.max_streams and not self._evict_idle_stream():
            evictable_count = self._idle_streams.total - self._idle_streams.local
            if self._active_streams.total - evictable_count >= self.limits.max_streams:
                raise self._make_stream_limit_error()
        self._streams.add(stream)
        self._active_streams.local = len(self._streams)

    def unregister_stream(self, stream: Stream) -> None:
        self._streams.discard(stream)
        self._active_streams.local = len(self._streams)

    def rebalance_streams(self) -> None:
        """Evicts idle streams for those that other workers admitted, and publishes the rest."""
        while self._active_streams.total > self.limits.max_streams and self._evict_idle_stream():
            pass
        self._idle_streams.local = len(self._find_idle_streams())

    async def monitor_streams(self) -> None:
        """Runs for ever. Only a server with several workers needs it."""
        while True:
            await asyncio.sleep(STREAM_IDLE_SECONDS / 10)
            self.rebalance_streams()

    def _find_idle_streams(self) -> list[Stream]:
        threshold = self.clock() - STREAM_IDLE_SECONDS
        return [stream for stream in self._streams if stream.idle_since <= threshold]

    def _evict_idle_stream(self) -> bool:
        stream = min(self._find_idle_streams(), key=lambda idle: idle.idle_since, default=None)
        if stream:
            self.unregister_stream(stream)
            stream.abort(self._make_stream_limit_error())
        return stream is not None

    def _create_byte_semaphore(self, name: SemaphoreName) -> WeightedSemaphore:
        # A request that is declared to be small doesn't wait behind large ones.
        capacity = self.limits.max_pending_bytes // 2
        threshold = capacity // (2 * self.limits.max_pending_photos)
        counters = self.load.get_semaphore_counters(name)
        return WeightedSemaphore(capacity, counters, overcommit=True, bypass_threshold=threshold)

    def _make_overload_error(self) -> GradingError:
        return GradingError(
            Reason.OVERLOADED,
            f"The server holds its limit of {self.limits.max_pending_photos} photos "
            "(max_pending_photos). Retry shortly.",
        )

    def _make_stream_limit_error(self) -> GradingError:
        return GradingError(
            Reason.TOO_MANY_STREAMS,
            f"The server has its limit of {self.limits.max_streams} streams open (max_streams). "
            "Retry shortly.",
        )
