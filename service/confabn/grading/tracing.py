"""Lets an operator follow one request: its id, a log line for each failure, and its spans."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from confabn.errors import GradingError
from confabn.serialization import get_status_name

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_REQUEST_ID_PREFIX = secrets.token_hex(6)
_REQUEST_NUMBERS = itertools.count(1)
_VALID_REQUEST_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_MAX_RECORDS_PER_SECOND = 10


class RateLimit(logging.Filter):
    """Limits the records per second for each message and reason.

    The next record to pass has the number of dropped ones in the field `left_out`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[object, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        key, now = (record.msg, getattr(record, "reason", None)), time.monotonic()
        window_start, count = self._windows.get(key, (now, 0))
        if now - window_start >= 1:
            if count > _MAX_RECORDS_PER_SECOND:
                record.left_out = count - _MAX_RECORDS_PER_SECOND
            window_start, count = now, 0
        self._windows[key] = (window_start, count + 1)
        return count < _MAX_RECORDS_PER_SECOND


log = logging.getLogger(__name__)
log.addFilter(RateLimit())


class Trace:
    """The trace of one call, or of one of its photos. Without a tracer it creates no spans.

    Spans are created retroactively, from the `time.perf_counter` values that the metrics use.
    """

    tracer: ClassVar["Tracer | None"] = None

    def __init__(self, request_id: str, span: "Span | None" = None) -> None:
        self.request_id, self._span = request_id, span

    @classmethod
    def from_call(cls, method: str, headers: Mapping[str, str]) -> "Trace":
        """The request id is `x-request-id`, else the trace id in `traceparent`, else a new one."""
        request_id = headers.get("x-request-id", "")
        if not _VALID_REQUEST_ID.fullmatch(request_id):
            parent = _TRACEPARENT.match(headers.get("traceparent", ""))
            request_id = parent[1] if parent else f"{_REQUEST_ID_PREFIX}-{next(_REQUEST_NUMBERS)}"
        if cls.tracer is None:
            return cls(request_id)
        from opentelemetry import propagate
        from opentelemetry.trace import SpanKind

        attributes = {"confabn.request_id": request_id}
        span = cls.tracer.start_span(
            method, propagate.extract(headers), SpanKind.SERVER, attributes
        )
        return cls(request_id, span if span.is_recording() else None)

    def start_photo(self, index: int, start: float) -> "Trace":
        span = self._span and self._start_child("photo", start, {"confabn.photo": index})
        return Trace(self.request_id, span)

    def record_stage(self, name: str, start: float, end: float, model: str = "") -> None:
        if self._span:
            attributes = {"confabn.model": model} if model else {}
            self._start_child(name, start, attributes).end(_to_epoch_ns(end))

    def record_failure(self, error: GradingError, **log_fields: object) -> GradingError:
        """Logs `error`, and returns a copy that carries the request id."""
        is_internal = get_status_name(error.reason) == "INTERNAL"
        fields = {"reason": error.reason, "request_id": self.request_id, **log_fields}
        log.log(logging.WARNING if is_internal else logging.INFO, "Request failed.", extra=fields)
        if self._span:
            from opentelemetry.trace import StatusCode

            self._span.set_status(StatusCode.ERROR, error.reason.value)
            self._span.set_attribute("error.type", error.reason.value)
        return error.copy_without_traceback(self.request_id)

    def end(self) -> None:
        if self._span:
            self._span.end()

    def _start_child(self, name: str, start: float, attributes: Mapping[str, str | int]) -> "Span":
        from opentelemetry.trace import set_span_in_context

        assert self.tracer is not None
        assert self._span is not None
        parent = set_span_in_context(self._span)
        return self.tracer.start_span(
            name, parent, attributes=attributes, start_time=_to_epoch_ns(start)
        )


def _to_epoch_ns(perf_counter_time: float) -> int:
    return time.time_ns() - round(1e9 * (time.perf_counter() - perf_counter_time))
