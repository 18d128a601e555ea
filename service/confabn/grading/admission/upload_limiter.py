"""Bounds the memory of requests that are still uploading, without waiting for any one of them.

gRPC reports a request's size only after receiving all of it, and a read can't be paused. So a read
first reserves its expected size. That reservation expires quickly, or idle callers would block all
others. From then on the heap is monitored: if incomplete uploads fill it, some are aborted with a
retryable error.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from confabn.errors import GradingError, Reason
from confabn.grading.admission.controller import AdmissionController
from confabn.grading.admission.semaphore import Reservation, WeightedSemaphore
from confabn.photo import MIB
from confabn.system.memory import get_heap_size, trim_heap

UNKNOWN_SIZE = 32 * MIB
"""The reservation for a request that declares no size."""
MAX_PENDING_FIRST_READS = 1024
"""The limit on callers whose first request hasn't arrived. Each costs about 100 KB."""

# Durations are counted in ticks, so that they don't advance while the event loop is blocked.
TICK_SECONDS = 0.02
RESERVATION_TICKS = 40
"""A reservation's lifetime while the heap is growing. Otherwise it lasts one tick."""
_STALE_TICKS = 30_000  # After ten minutes, being the oldest no longer protects an upload.
_ENGINE_SCRATCH_BYTES = 128 * MIB  # Heap growth up to this may be the engine's own.


@dataclass(slots=True, eq=False)
class _Upload:
    semaphore: WeightedSemaphore
    expected_size: int
    reservation: Reservation
    cancel_scope: asyncio.Timeout
    is_reading: bool = False
    age_ticks: int = 0
    error: GradingError | None = None


def _schedule_tick(callback: Callable[[], None]) -> None:
    asyncio.get_running_loop().call_later(TICK_SECONDS, callback)


class UploadLimiter:
    def __init__(
        self,
        admission: AdmissionController,
        get_decoding_bytes: Callable[[], int],
        read_heap_size: Callable[[], int] = get_heap_size,
        schedule_tick: Callable[[Callable[[], None]], None] = _schedule_tick,
    ) -> None:
        """`get_decoding_bytes` and `read_heap_size` measure this process only."""
        self._admission, self._get_decoding_bytes = admission, get_decoding_bytes
        self._read_heap_size, self._schedule_tick = read_heap_size, schedule_tick
        self._first_read_count = admission.load.get_counter("first_reads")
        self._reserved_bytes = admission.load.get_counter("upload_reserved_bytes")
        self._upload_heap_bytes = admission.load.get_counter("upload_heap_bytes")
        self._uploads: dict[_Upload, None] = {}  # These two are ordered sets.
        self._first_reads: dict[_Upload, None] = {}
        self._is_ticking = self._was_idle = False
        self._heap_size = 0
        self._baseline_heap_size = math.inf
        self._model_allowance = 0
        self._ticks_without_growth = RESERVATION_TICKS
        self._eviction_count = 1

    async def receive[T](
        self,
        semaphore: WeightedSemaphore,
        read: Callable[[], Awaitable[T]],
        expected_size: int,
        *,
        is_first: bool,
    ) -> tuple[T, Reservation]:
        """The result of `read`, and its reservation, which the caller resizes and releases."""
        reservation = semaphore.reserve(expected_size)
        upload = _Upload(semaphore, expected_size, reservation, asyncio.timeout(None))
        try:
            async with upload.cancel_scope:
                self._register_upload(upload, is_first)
                await reservation.acquire()
                upload.is_reading = True
                return await read(), reservation
        except BaseException as error:
            reservation.release()
            if upload.error and isinstance(error, TimeoutError):
                raise upload.error.copy_without_traceback() from None
            raise
        finally:
            self._unregister_upload(upload)

    def abort_uploads(self, semaphore: WeightedSemaphore, error: GradingError) -> None:
        for upload in [upload for upload in self._uploads if upload.semaphore is semaphore]:
            self._abort_upload(upload, error)

    @contextmanager
    def allow_heap_growth(self, max_bytes: int) -> Iterator[None]:
        """For loading a model: growth of up to `max_bytes` is not attributed to uploads."""
        size_before = self._read_heap_size()
        self._model_allowance += max_bytes
        try:
            yield
        finally:
            self._model_allowance -= max_bytes
            self._baseline_heap_size += min(max(0, self._read_heap_size() - size_before), max_bytes)

    def _register_upload(self, upload: _Upload, is_first: bool) -> None:
        self._uploads[upload] = None
        if is_first:
            self._first_reads[upload] = None
            count = self._first_read_count
            count.local = len(self._first_reads)
            # A worker below its quota doesn't evict for the idle callers of another.
            is_above_quota = count.local * len(count.values) > MAX_PENDING_FIRST_READS
            if is_above_quota and count.total > MAX_PENDING_FIRST_READS:
                message = (
                    f"More than {MAX_PENDING_FIRST_READS:,} callers have yet to send their "
                    "requests. Retry shortly."
                )
                oldest = next(iter(self._first_reads))
                self._abort_upload(oldest, GradingError(Reason.OVERLOADED, message))
        if not self._is_ticking:
            self._is_ticking = self._was_idle = True
            self._schedule_tick(self._run_tick)

    def _unregister_upload(self, upload: _Upload) -> None:
        self._uploads.pop(upload, None)
        self._first_reads.pop(upload, None)
        self._first_read_count.local = len(self._first_reads)

    def _abort_upload(self, upload: _Upload, error: GradingError) -> None:
        self._unregister_upload(upload)
        upload.error = error
        upload.cancel_scope.reschedule(-math.inf)

    def _run_tick(self) -> None:
        self._is_ticking = bool(self._uploads)
        if not self._uploads:
            self._reserved_bytes.local = self._upload_heap_bytes.local = 0
            return
        self._schedule_tick(self._run_tick)
        reading = [upload for upload in self._uploads if upload.is_reading]
        self._measure_heap(reading)
        excess_bytes = self._compute_excess_bytes()
        self._expire_reservations(reading)
        heap_bytes = self._upload_heap_bytes
        is_above_average = heap_bytes.local * len(heap_bytes.values) >= heap_bytes.total
        if excess_bytes > 0 and is_above_average:
            self._evict_uploads(reading, excess_bytes)
        else:
            self._eviction_count = 1

    def _measure_heap(self, reading: list[_Upload]) -> None:
        """Attributes to uploads all the heap that nothing else accounts for."""
        previous_size, self._heap_size = self._heap_size, self._read_heap_size()
        decoding_bytes, admission = self._get_decoding_bytes(), self._admission
        is_quiescent = self._was_idle and not decoding_bytes and not self._model_allowance
        if is_quiescent or self._heap_size < self._baseline_heap_size:
            self._baseline_heap_size = self._heap_size
        self._was_idle = False

        self._reserved_bytes.local = sum(upload.reservation.amount for upload in reading)
        pending_bytes = admission.call_bytes.used.local + admission.stream_bytes.used.local
        accounted_bytes = decoding_bytes + pending_bytes - self._reserved_bytes.local
        upload_bytes = self._heap_size - int(self._baseline_heap_size) - accounted_bytes
        self._upload_heap_bytes.local = upload_bytes - self._model_allowance

        is_growing = self._heap_size - previous_size > MIB and upload_bytes > 4 * MIB
        self._ticks_without_growth = 0 if is_growing else self._ticks_without_growth + 1

    def _compute_excess_bytes(self) -> int:
        """Over all workers. The largest request can always arrive beside those received."""
        limit = self._admission.limits.max_pending_bytes
        headroom = self._admission.limits.max_request_bytes + _ENGINE_SCRATCH_BYTES
        received_bytes = self._admission.pending_bytes - self._reserved_bytes.total
        allowed_bytes = max(limit, min(received_bytes, limit) + headroom)
        return received_bytes + self._upload_heap_bytes.total - allowed_bytes

    def _expire_reservations(self, reading: list[_Upload]) -> None:
        is_receiving = self._ticks_without_growth < RESERVATION_TICKS // 4
        for upload in reading:
            upload.age_ticks += 1
            if upload.age_ticks >= (RESERVATION_TICKS if is_receiving else 1):
                upload.reservation.release()
        self._reserved_bytes.local = sum(upload.reservation.amount for upload in reading)

    def _evict_uploads(self, reading: list[_Upload], excess_bytes: int) -> None:
        """It is unknown which uploads hold the memory, so the count doubles with each tick."""
        if self._eviction_count == 1:  # What earlier evictions freed may still be resident.
            asyncio.get_running_loop().run_in_executor(None, trim_heap)
        count = max(self._eviction_count, math.ceil(excess_bytes / UNKNOWN_SIZE))
        message = (
            f"Incomplete requests exceed the limit of {self._admission.limits.max_pending_bytes:,} "
            "bytes (max_pending_bytes). Retry shortly."
        )
        for upload in sorted(reading, key=_get_eviction_priority, reverse=True)[:count]:
            self._abort_upload(upload, GradingError(Reason.OVERLOADED, message))
        self._eviction_count = min(2 * count, MAX_PENDING_FIRST_READS)


def _get_eviction_priority(upload: _Upload) -> tuple[bool, bool, int, int]:
    """Among equals the newest is evicted first, so that the oldest complete."""
    age = upload.age_ticks
    return age > _STALE_TICKS, age > RESERVATION_TICKS, upload.expected_size, -age
