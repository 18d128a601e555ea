"""One call: receives its request, and grades one photo, a batch or a stream."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sized
from typing import NamedTuple

from confabn.assessment import Assessment, Result
from confabn.errors import GradingError, Reason
from confabn.grading import metrics
from confabn.grading.admission.controller import AdmissionController
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.semaphore import Reservation
from confabn.grading.admission.upload_limiter import UNKNOWN_SIZE, UploadLimiter
from confabn.grading.pipeline import GradingOptions, Pipeline
from confabn.grading.tracing import RateLimit, Trace
from confabn.photo import PhotoInput, check_byte_count
from confabn.serialization import SIZE_KEY, get_status_name

log = logging.getLogger(__name__)
log.addFilter(RateLimit())

_MIN_BUFFERED_BYTES = 4096


class StreamItem(NamedTuple):
    """One photo of a stream or a batch. One that has already failed keeps its position."""

    photo_id: str
    photo: PhotoInput | GradingError
    options: GradingOptions = GradingOptions(())


class _PendingPhoto(NamedTuple):
    photo_id: str
    task: asyncio.Task[Result]
    received_at: float


class RequestContext:
    """Created by `GradingCore.open_request`. Cancelling the call's task cancels its photos."""

    def __init__(
        self,
        admission: AdmissionController,
        uploads: UploadLimiter,
        pipeline: Pipeline,
        method: str,
        headers: Mapping[str, str],
        seconds_left: float | None,
    ) -> None:
        self.method, self.trace = method, Trace.from_call(method, headers)
        self.request_id = self.trace.request_id
        self.started_at = time.perf_counter()
        self._admission, self._uploads, self._pipeline = admission, uploads, pipeline
        self._seconds_left = seconds_left
        size_header = headers.get(SIZE_KEY, "")
        is_valid_size = size_header.isdecimal() and len(size_header) < 12
        self._declared_size = int(size_header) if is_valid_size else UNKNOWN_SIZE
        self._request_bytes: Reservation | None = None
        self._has_call_slot = False
        self._photo_count = self._pending_photo_count = 0
        self._last_view_count = self._buffered_bytes = 0
        self._last_active_at = admission.clock()
        self._cancel_scope: asyncio.Timeout | None = None
        self._abort_error: GradingError | None = None

    async def receive[Body: Sized](
        self, read: Callable[[], Awaitable[Body]], content_length: int | None = None
    ) -> Body:
        """Reads the request's body once there is memory for it."""
        size = min(self._declared_size if content_length is None else content_length, UNKNOWN_SIZE)
        body, self._request_bytes = await self._uploads.receive(
            self._admission.call_bytes, read, size, is_first=True
        )
        self._request_bytes.resize(len(body))
        return body

    async def grade(
        self, photo: PhotoInput | GradingError, options: GradingOptions
    ) -> tuple[Assessment, ...]:
        self._acquire_call_slot()
        result = await self._grade_photo(StreamItem("", photo, options), self.started_at)
        if isinstance(result, GradingError):
            raise result.copy_without_traceback()
        return result

    async def grade_batch(
        self, photos: Iterable[PhotoInput | GradingError], options: GradingOptions
    ) -> list[Result]:
        remaining, results = deque(photos), []
        del photos  # It may hold the parsed request, which has a copy of every photo.
        if not remaining:
            raise GradingError(Reason.REQUEST_INVALID, "The batch is empty. Add a photo.")
        if len(remaining) > self._admission.limits.max_batch_photos:
            raise make_batch_size_error(self._admission.limits)
        self._acquire_call_slot()

        async def read_item() -> StreamItem | None:
            return StreamItem("", remaining.popleft(), options) if remaining else None

        async def write_result(_: _PendingPhoto, result: Result) -> None:
            if isinstance(result, GradingError) and result.reason == Reason.ENGINE_FAILED:
                raise result.copy_without_traceback()  # Clients retry a call, but not an outcome.
            results.append(result)

        await self._process_in_order(read_item, write_result, is_stream=False)
        return results

    async def grade_stream(
        self,
        read: Callable[[], Awaitable[StreamItem | None]],
        write: Callable[[str, Result], Awaitable[None]],
    ) -> None:
        """Writes each photo's id and result, in order, until `read` returns None.

        If reading is aborted, as at shutdown, the photos already read are still written.
        """
        admission, expected_size = self._admission, UNKNOWN_SIZE

        async def read_item() -> StreamItem | None:
            nonlocal expected_size
            admission.check_open()
            is_first = not self._photo_count
            item, self._request_bytes = await self._uploads.receive(
                admission.stream_bytes, read, expected_size, is_first=is_first
            )
            if item and is_first:
                admission.register_stream(self)
            # A camera's next photo is about the size of its last.
            photo = item.photo if item else None
            expected_size = photo.byte_count if isinstance(photo, PhotoInput) else 0
            self._request_bytes.resize(expected_size)
            return item

        async def write_result(photo: _PendingPhoto, result: Result) -> None:
            code = get_status_name(result.reason) if isinstance(result, GradingError) else "OK"
            seconds = time.perf_counter() - photo.received_at
            metrics.REQUEST_DURATION.labels(self.method, code).observe(seconds)
            await write(photo.photo_id, result)

        admission.open_streams.local += 1
        try:
            async with asyncio.timeout(None) as self._cancel_scope:
                await self._process_in_order(read_item, write_result, is_stream=True)
        except TimeoutError:
            if self._abort_error:
                raise self._abort_error.copy_without_traceback() from None
            raise
        finally:
            admission.open_streams.local -= 1
            admission.unregister_stream(self)

    def reserve_response(self, byte_count: int) -> Callable[[], None]:
        """Counts a serialized response as pending, or raises OVERLOADED or TOO_MANY_PHOTOS.

        The reservation outlives the call. Call the returned function once the response is sent.
        """
        return self._admission.responses.reserve(byte_count)

    @property
    def idle_since(self) -> float:
        return math.inf if self._pending_photo_count else self._last_active_at

    def abort(self, error: GradingError) -> None:
        """Makes `grade_stream` raise `error` at once."""
        assert self._cancel_scope is not None
        self._abort_error = error
        self._cancel_scope.reschedule(-math.inf)

    def close(self) -> None:
        if self._has_call_slot:
            self._admission.release_call_slot()
        if self._request_bytes:
            self._request_bytes.release()
        self._resize_buffer(-self._buffered_bytes)
        self.trace.end()

    def _acquire_call_slot(self) -> None:
        if not self._has_call_slot:
            self._admission.acquire_call_slot(self._seconds_left)
            self._has_call_slot = True

    async def _process_in_order(
        self,
        read_item: Callable[[], Awaitable[StreamItem | None]],
        write_result: Callable[[_PendingPhoto, Result], Awaitable[None]],
        *,
        is_stream: bool,
    ) -> None:
        """Reads ahead only enough to saturate the engine, so that other calls are served too."""
        pending: asyncio.Queue[_PendingPhoto | None] = asyncio.Queue()
        dequeued = asyncio.Event()

        async def grade_and_buffer(item: StreamItem, received_at: float) -> Result:
            result = await self._grade_photo(item, received_at)
            self._resize_buffer(_get_buffered_size(result))
            return result

        async def read_ahead() -> None:
            while item := await read_item():
                received_at, options = time.perf_counter(), item.options
                slot = await self._admission.bulk_photos.reserve(1).acquire()
                grading = grade_and_buffer(item, received_at)
                task = asyncio.Task(grading, loop=asyncio.get_running_loop(), eager_start=True)
                task.add_done_callback(slot.release)
                if is_stream and self._request_bytes:
                    task.add_done_callback(self._request_bytes.release)
                    self._request_bytes = None
                pending.put_nowait(_PendingPhoto(item.photo_id, task, received_at))
                del item
                # This also applies backpressure to a caller that doesn't read its responses.
                while pending.qsize() >= self._get_read_ahead_limit(options):
                    dequeued.clear()
                    await dequeued.wait()

        reader = asyncio.create_task(read_ahead())
        reader.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while photo := await pending.get():
                dequeued.set()
                await write_result(photo, result := await photo.task)
                if is_stream:
                    self._resize_buffer(-_get_buffered_size(result))
            reader.result()
        finally:
            _discard_task(reader)
            while not pending.empty():
                if photo := pending.get_nowait():
                    _discard_task(photo.task)

    def _resize_buffer(self, change: int) -> None:
        if change:
            old_size = self._buffered_bytes
            self._admission.responses.resize_buffer(old_size, old_size + change)
            self._buffered_bytes += change

    def _get_read_ahead_limit(self, options: GradingOptions) -> int:
        """The next photos probably need as many views as the last one did."""
        limit = 2 * self._pipeline.cpu_count
        if self._last_view_count and options.models:
            depth = max(model.engine_client.target_queue_depth for model in options.models)
            limit += depth // self._last_view_count
        return limit

    async def _grade_photo(self, item: StreamItem, received_at: float) -> Result:
        """Counts the photo exactly once in the metrics: as graded, failed or cancelled."""
        photo, options, index = item.photo, item.options, self._photo_count
        trace, admitted_at = self.trace.start_photo(index, received_at), time.perf_counter()
        trace.record_stage("admission", received_at, admitted_at)
        queue_length = self._admission.photo_count
        self._photo_count += 1
        self._pending_photo_count += 1
        try:
            if isinstance(photo, GradingError):
                raise photo.copy_without_traceback()
            check_byte_count(photo.byte_count, self._admission.limits.max_photo_bytes)
            assessments, self._last_view_count = await self._pipeline.grade_photo(
                photo, options, trace
            )
        except asyncio.CancelledError:
            for model in options.models:
                metrics.PHOTOS.labels(model.info.name, "cancelled").inc()
            raise
        except Exception as error:
            failure = _convert_error(error, self.request_id)
            names = [model.info.name for model in options.models] or [metrics.NO_MODEL]
            for name in names:
                metrics.count_failure(name, failure.reason)
            return trace.record_failure(failure, method=self.method, photo=index, models=names)
        else:
            for model, assessment in zip(options.models, assessments, strict=True):
                model.metrics.count_assessment(assessment)
            self._admission.record_latency(time.perf_counter() - admitted_at, queue_length)
            return assessments
        finally:
            self._pending_photo_count -= 1
            self._last_active_at = self._admission.clock()
            trace.end()


def make_batch_size_error(limits: Limits) -> GradingError:
    return GradingError(
        Reason.TOO_MANY_PHOTOS,
        f"The batch has more than the limit of {limits.max_batch_photos:,} photos "
        "(max_batch_photos). Split it, or use GradeStream.",
    )


def _get_buffered_size(result: Result) -> int:
    """0 for a small result. Their number is bounded, by `max_batch_photos` and the read-ahead."""
    if isinstance(result, GradingError):
        return 0
    size = sum(assessment.estimate_bytes() for assessment in result)
    return size if size >= _MIN_BUFFERED_BYTES else 0


def _discard_task(task: asyncio.Task[object]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()  # Otherwise asyncio logs it as never retrieved.


def _convert_error(error: Exception, request_id: str) -> GradingError:
    if isinstance(error, GradingError):
        return error.copy_without_traceback()
    log.error("A photo failed unexpectedly.", exc_info=error, extra={"request_id": request_id})
    return GradingError(Reason.INTERNAL, "The photo could not be graded.")
