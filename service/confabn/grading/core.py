"""The grading core's interface to its adapters: gRPC, HTTP and the command line.

async with grader.open_request("Grade", headers) as request:
    photo = parse(await request.receive(read))
    assessments = await request.grade(photo, grader.make_options(["corrosion"]))
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from confabn.errors import GradingError, Reason
from confabn.grading import metrics
from confabn.grading.admission.controller import AdmissionController
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable
from confabn.grading.admission.upload_limiter import UploadLimiter
from confabn.grading.models.registry import ModelRegistry
from confabn.grading.pipeline import GradingOptions, Pipeline
from confabn.grading.request_context import RequestContext
from confabn.grading.tracing import RateLimit
from confabn.photo import WidthLimits, parse_width_limits
from confabn.serialization import get_status_name

log = logging.getLogger(__name__)
log.addFilter(RateLimit())

_UPLOAD_GRACE_SECONDS = 5


class GradingCore:
    """All its methods must be called on one event loop."""

    def __init__(self, limits: Limits | None = None, load: LoadTable | None = None) -> None:
        """`load` is shared with the other workers, if there are any."""
        self.limits, self.registry = limits or Limits(), ModelRegistry()
        self.admission = AdmissionController(self.limits, load or LoadTable())
        self.pipeline = pipeline = Pipeline(self.admission)
        self.uploads = UploadLimiter(self.admission, lambda: pipeline.reserved_bytes)
        self.open_request_count = 0

    def make_options(
        self,
        model_names: Sequence[str],
        *,
        overlay: bool = False,
        scan: bool = True,
        width_limits: Iterable[float] | None = None,
    ) -> GradingOptions:
        """Empty `model_names` selects the default model."""
        limits = WidthLimits() if width_limits is None else parse_width_limits(width_limits)
        return GradingOptions(self.registry.find_models(model_names), overlay, scan, limits)

    @asynccontextmanager
    async def open_request(
        self,
        method: str,
        headers: Mapping[str, str],
        seconds_left: float | None = None,
        *,
        stream: bool = False,
    ) -> AsyncIterator[RequestContext]:
        """Admits, times and traces a call. Every failure is raised as a `GradingError`.

        Args:
            method: The call's name in metrics, spans and the log.
            headers: The caller's, with lower-case names.
            seconds_left: Until the caller's deadline.
            stream: Whether it is a stream, which waits where a call would be rejected.
        """
        request = RequestContext(
            self.admission, self.uploads, self.pipeline, method, headers, seconds_left
        )
        code = "CANCELLED"
        self.open_request_count += 1
        try:
            self.admission.check_open()
            if not stream:
                self.admission.check_capacity(seconds_left)
            yield request
            code = "OK"
        except Exception as error:
            failure = _report_failure(error, request)
            code = get_status_name(failure.reason)
            raise failure.copy_without_traceback() from None
        finally:
            self.open_request_count -= 1
            request.close()
            if not stream:
                seconds = time.perf_counter() - request.started_at
                metrics.REQUEST_DURATION.labels(method, code).observe(seconds)

    def find_fault(self, decode_timeout: float) -> str | None:
        return "hung decoder" if self.pipeline.get_stuck_fraction(decode_timeout) else None

    def is_stalled(self, decode_timeout: float) -> bool:
        """Whether a whole pool of decoders is stuck. This precedes a fault in `find_fault`."""
        return self.pipeline.get_stuck_fraction(decode_timeout / 8) == 1

    def close(self) -> None:
        """Rejects new photos. Those already admitted are still graded."""
        error = GradingError(Reason.SHUTTING_DOWN, "The server is shutting down. Retry.")
        self.admission.close(error)
        self.uploads.abort_uploads(self.admission.stream_bytes, error)
        asyncio.get_running_loop().call_later(
            _UPLOAD_GRACE_SECONDS, self.uploads.abort_uploads, self.admission.call_bytes, error
        )


def _report_failure(error: Exception, request: RequestContext) -> GradingError:
    if not isinstance(error, GradingError):
        fields = {"request_id": request.request_id}
        log.error("A call failed unexpectedly.", exc_info=error, extra=fields)
        error = GradingError(Reason.INTERNAL, "The server failed.")
    if error.request_id:  # A photo's own failure was reported when it occurred.
        return error
    metrics.count_failure(metrics.NO_MODEL, error.reason)
    return request.trace.record_failure(error, method=request.method)
