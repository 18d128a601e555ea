"""`newest_only`: bounds a live stream's lag by dropping the frames that would have to queue."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator

from confabn.assessment import Outcome
from confabn.client.inputs import NamedInput
from confabn.errors import GradingError, Reason

_MIN_WINDOW, _MAX_WINDOW = 2, 32
_MIN_QUEUED, _MAX_QUEUED = 0.5, 1.5


class CongestionWindow:
    """The limit on frames in flight, adjusted as in TCP Vegas.

    It grows while more frames add no latency, so a long link or a server with many cores loses
    no frame. It shrinks when they queue.
    """

    def __init__(self) -> None:
        self.size = _MIN_WINDOW
        self._min_latency = math.inf

    def record_latency(self, latency: float, in_flight_count: int) -> None:
        """`in_flight_count` is the number when the frame was sent, with that frame."""
        self._min_latency = min(self._min_latency, latency)
        queued_count = in_flight_count * (1 - self._min_latency / latency) if latency else 0
        if queued_count > _MAX_QUEUED:
            self.size = max(self.size - 1, _MIN_WINDOW)
        elif queued_count < _MIN_QUEUED and in_flight_count >= self.size:
            self.size = min(self.size + 1, _MAX_WINDOW)


class FrameDropper:
    """Reads `frames` on its own thread, and keeps only the newest while the window is full.

    One thread iterates over it for the frames to grade. Another passes each of their outcomes to
    `merge_outcome`.
    """

    def __init__(self, frames: Iterable[NamedInput]) -> None:
        self._changed = threading.Condition()
        self._window = CongestionWindow()
        self._waiting: NamedInput | None = None
        self._admitted: deque[NamedInput] = deque()
        self._in_flight: deque[tuple[float, int]] = deque()
        """Each admitted frame's time, and the number in flight with it."""
        self._outcomes: deque[Outcome | None] = deque()
        """In input order. None stands for an admitted frame."""
        self._source_error: BaseException | None = None
        self._has_ended = self._is_closed = False
        threading.Thread(
            target=self._read_frames, args=[frames], name="confabn-camera", daemon=True
        ).start()

    def __iter__(self) -> Iterator[NamedInput]:
        while frame := self._take_admitted():
            yield frame
        if self._source_error:
            raise self._source_error

    def merge_outcome(self, outcome: Outcome) -> list[Outcome]:
        """Returns `outcome`, then those of the frames that were dropped right after it."""
        with self._changed:
            admitted_at, in_flight_count = self._in_flight.popleft()
            if not outcome.error:  # An error may be immediate.
                self._window.record_latency(time.monotonic() - admitted_at, in_flight_count)
            # A frame waits only behind a full window, so an admitted one is always first.
            self._outcomes.popleft()
            outcomes = [outcome]
            while self._outcomes and (dropped := self._outcomes[0]):
                outcomes.append(dropped)
                self._outcomes.popleft()
            self._admit_waiting()
        return outcomes

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _take_admitted(self) -> NamedInput | None:
        with self._changed:
            while not self._is_closed:
                if self._admitted:
                    return self._admitted.popleft()
                if self._has_ended and not self._waiting:
                    break
                self._changed.wait()
        return None

    def _admit_waiting(self) -> None:
        if self._waiting and len(self._in_flight) < self._window.size:
            self._admitted.append(self._waiting)
            self._in_flight.append((time.monotonic(), len(self._in_flight) + 1))
            self._outcomes.append(None)
            self._waiting = None
            self._changed.notify()

    def _read_frames(self, frames: Iterable[NamedInput]) -> None:
        try:
            for frame in frames:
                with self._changed:
                    if self._is_closed:
                        return
                    if self._waiting:
                        self._outcomes.append(_build_dropped_outcome(self._waiting))
                    self._waiting = frame
                    self._admit_waiting()
        except BaseException as error:  # Raised to the consumer after the earlier outcomes.
            self._source_error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()


def _build_dropped_outcome(frame: NamedInput) -> Outcome:
    if isinstance(frame.photo, GradingError):
        return Outcome(frame.id, error=frame.photo)
    message = "The frame was not graded: a newer one replaced it while it waited (newest_only)."
    return Outcome(frame.id, error=GradingError(Reason.DROPPED, message))
