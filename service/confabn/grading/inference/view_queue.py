"""The order in which queued views are taken into batches."""

import itertools
from collections import deque
from collections.abc import Callable, MutableSequence, Sequence

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs
from confabn.errors import Reason
from confabn.grading.inference.client import ScanStage, is_single_view_photo


class InferenceRequest:
    """The views of one photo. They may be spread over several batches."""

    __slots__ = (
        "failure",
        "on_done",
        "pending_count",
        "queued_count",
        "rows",
        "stage",
        "started_at",
        "views",
    )

    def __init__(
        self,
        views: Sequence[Pixels],
        stage: ScanStage,
        on_done: Callable[["InferenceRequest"], None],
    ) -> None:
        self.views, self.stage, self.on_done = views, stage, on_done
        self.queued_count = self.pending_count = len(views)
        """`pending_count` includes the views that are running."""
        self.rows: dict[int, tuple[Outputs, int]] = {}
        """By view index: the outputs of the view's batch, and its row in them."""
        self.failure: Reason | None = None
        self.started_at = 0.0


class ViewQueue:
    """Single-view photos and scans have separate queues, served round-robin.

    So a small photo never waits for a whole scan, nor a scan for every small photo. Among scans,
    the oldest and the shortest alternate: long scans finish in order, and delay no short one.
    Zooms go first, so that a backlog completes photos instead of starting more of them.
    """

    def __init__(self) -> None:
        self._single_view_requests: deque[InferenceRequest] = deque()
        self._scan_requests: list[InferenceRequest] = []
        self._is_scan_next = False
        self._selects_shortest = itertools.cycle((False, True))

    def __bool__(self) -> bool:
        return bool(self._single_view_requests or self._scan_requests)

    def add_request(self, request: InferenceRequest) -> None:
        if request.stage.is_continuation:
            self._scan_requests.insert(0, request)
        else:
            self._select_queue(request).append(request)

    def remove_request(self, request: InferenceRequest) -> int:
        """Returns the number of its views that were still queued."""
        count, request.queued_count = request.queued_count, 0
        if count:
            self._select_queue(request).remove(request)
        return count

    def pop_view(self) -> tuple[InferenceRequest, int]:
        """The next view, as its request and its index in `request.views`."""
        if self._single_view_requests and not (self._scan_requests and self._is_scan_next):
            self._is_scan_next = True
            request = self._single_view_requests.popleft()
            request.queued_count = 0
            return request, 0
        self._is_scan_next = False
        request = self._scan_requests[0]
        if next(self._selects_shortest):
            request = min(self._scan_requests, key=_count_remaining_views)
        request.queued_count -= 1
        if not request.queued_count:
            self._scan_requests.remove(request)
        return request, len(request.views) - request.queued_count - 1

    def _select_queue(self, request: InferenceRequest) -> MutableSequence[InferenceRequest]:
        is_single = is_single_view_photo(len(request.views), request.stage)
        return self._single_view_requests if is_single else self._scan_requests


def _count_remaining_views(request: InferenceRequest) -> int:
    return request.queued_count + request.stage.max_later_view_count
