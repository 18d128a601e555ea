"""Reads a stream's photos ahead of its consumer, and returns their outcomes in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from confabn.assessment import Outcome, Result
from confabn.client.inputs import NamedInput
from confabn.errors import GradingError
from confabn.local.background_loop import wait_for_result
from confabn.photo import MIB, PhotoInput

_MAX_PENDING_BYTES = 128 * MIB


class _PendingPhoto(NamedTuple):
    id: str
    result: Future[Result]
    byte_count: int


class OrderedStream:
    """A thread reads `inputs`, which may block on a camera."""

    def __init__(
        self,
        inputs: Iterable[NamedInput],
        submit_photo: Callable[[PhotoInput | GradingError], Future[Result]],
        get_read_ahead_count: Callable[[], int],
    ) -> None:
        self._submit_photo, self._get_read_ahead_count = submit_photo, get_read_ahead_count
        self._changed = threading.Condition()
        self._pending: deque[_PendingPhoto] = deque()
        self._pending_bytes = 0
        self._source_error: BaseException | None = None
        self._has_ended = self._is_closed = False
        threading.Thread(
            target=self._read_source, args=[inputs], name="confabn-source", daemon=True
        ).start()

    def wait_for_outcome(self) -> Outcome | None:
        """Returns the next outcome, or None at the end of the stream."""
        with self._changed:
            self._changed.wait_for(lambda: self._pending or self._has_ended or self._is_closed)
            if self._is_closed:
                return None
            if not self._pending:
                if self._source_error:
                    raise self._source_error
                return None
            photo = self._pending[0]
        try:
            result = wait_for_result(photo.result)
        except GradingError:
            if self._is_closed:
                return None
            raise
        with self._changed:
            self._pending.popleft()
            self._pending_bytes -= photo.byte_count
            self._changed.notify_all()
        return Outcome.from_result(photo.id, result)

    def close(self) -> None:
        """Cancels the pending photos. May be called from any thread."""
        with self._changed:
            self._is_closed = True
            for photo in self._pending:
                photo.result.cancel()
            self._changed.notify_all()

    def _read_source(self, inputs: Iterable[NamedInput]) -> None:
        try:
            for photo_id, photo in inputs:
                byte_count = photo.byte_count if isinstance(photo, PhotoInput) else 0
                with self._changed:
                    if self._is_closed:
                        return
                    result = self._submit_photo(photo)
                    self._pending.append(_PendingPhoto(photo_id, result, byte_count))
                    self._pending_bytes += byte_count
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._is_closed or self._has_capacity())
                    if self._is_closed:
                        return
        except BaseException as error:  # Raised to the consumer after the earlier outcomes.
            self._source_error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _has_capacity(self) -> bool:
        return (
            len(self._pending) < self._get_read_ahead_count()
            and self._pending_bytes < _MAX_PENDING_BYTES
        )
