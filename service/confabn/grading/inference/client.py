"""The interface between the grading pipeline and an engine, in this process or another."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs


class ScanStage(NamedTuple):
    """Where a request lies in its photo's scan, which sets its position in the queue."""

    max_later_view_count: int = 0
    is_continuation: bool = False


ONLY_STAGE = ScanStage()
"""The request has all of its photo's views."""
ZOOM_STAGE = ScanStage(is_continuation=True)


def is_single_view_photo(view_count: int, stage: ScanStage) -> bool:
    return view_count == 1 and stage == ONLY_STAGE


class InferenceResult(NamedTuple):
    outputs: Outputs
    """One row per view, in the order of the request."""
    started_at: float
    """The `time.perf_counter` at which the first view left the queue."""


class EngineClient(Protocol):
    """Runs one model."""

    target_queue_depth: int
    """The number of queued and running views that keeps the engine saturated."""

    async def infer(self, views: Sequence[Pixels], stage: ScanStage) -> InferenceResult:
        """Raises a `GradingError` on failure. Cancelling it removes the views from the queue."""
