"""Bounds the memory of results and responses that have not been sent."""

from collections.abc import Callable

from confabn.errors import GradingError, Reason
from confabn.grading.admission.load_table import SharedCounter
from confabn.grading.admission.semaphore import WeightedSemaphore
from confabn.photo import MIB

MAX_RESPONSE_BYTES = 128 * MIB
_SMALL_RESPONSE_BYTES = MIB
_MIN_LIMIT_BYTES = 8 * MIB


class ResponseLimiter:
    """Charges unsent responses to `semaphore`, and rejects new ones above half its capacity.

    gRPC can't cancel a write that its client doesn't read, so responses are never evicted. Small
    responses may fill twice that, so that slow readers of large ones don't block them.
    """

    def __init__(self, semaphore: WeightedSemaphore, unsent_bytes: SharedCounter) -> None:
        self.unsent_count = 0
        """In this process."""
        self._semaphore, self._unsent_bytes = semaphore, unsent_bytes
        self._limit_bytes = max(semaphore.capacity // 2, _MIN_LIMIT_BYTES)

    def reserve(self, byte_count: int) -> Callable[[], None]:
        """Return the function that releases the reservation. Call it exactly once."""
        check_response_size(byte_count)
        limit_bytes = self._limit_bytes * (2 if byte_count <= _SMALL_RESPONSE_BYTES else 1)
        self._check_capacity(byte_count, limit_bytes)
        self._add_usage(1, byte_count)
        return lambda: self._add_usage(-1, -byte_count)

    def resize_buffer(self, old_byte_count: int, new_byte_count: int) -> None:
        """Accounts for the results that one batch or stream holds and has not yet serialized."""
        if (increase := new_byte_count - old_byte_count) > 0:
            check_response_size(new_byte_count)
            self._check_capacity(increase, self._limit_bytes, own_bytes=old_byte_count)
        self._add_usage(0, increase)

    def _check_capacity(self, byte_count: int, limit_bytes: int, own_bytes: int = 0) -> None:
        unsent_bytes = self._unsent_bytes.total
        if unsent_bytes > own_bytes and unsent_bytes + byte_count > limit_bytes:
            raise GradingError(
                Reason.OVERLOADED,
                f"A response of {byte_count:,} bytes doesn't fit beside {unsent_bytes:,} bytes of "
                "unsent responses (max_pending_bytes). Retry shortly.",
            )

    def _add_usage(self, response_count: int, byte_count: int) -> None:
        self.unsent_count += response_count
        self._unsent_bytes.local += byte_count
        self._semaphore.adjust(byte_count)


def check_response_size(byte_count: int) -> None:
    if byte_count > MAX_RESPONSE_BYTES:
        raise GradingError(
            Reason.TOO_MANY_PHOTOS,
            f"The response needs {byte_count:,} bytes, above the limit of {MAX_RESPONSE_BYTES:,}. "
            "Split the batch, omit the overlays, or use GradeStream.",
        )
