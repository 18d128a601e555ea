"""Exponential backoff with jitter and an overall timeout."""

import math
import random

INITIAL_DELAY = 0.05
MAX_DELAY = 2.0


class Backoff:
    """Tracks a sequence of consecutive failures. The caller supplies the time, in seconds."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._delay = INITIAL_DELAY
        self._deadline = math.inf
        self.retry_time = -math.inf
        """The earliest time of the next attempt."""

    def record_failure(self, now: float) -> None:
        self._deadline = min(self._deadline, now + self._timeout)
        self.retry_time = now + self._delay * random.uniform(0.5, 1.5)
        self._delay = min(2 * self._delay, MAX_DELAY)

    def record_success(self) -> None:
        self._delay, self._deadline = INITIAL_DELAY, math.inf

    def is_expired(self, now: float) -> bool:
        """Whether more than `timeout` seconds have passed since the sequence's first failure."""
        return now > self._deadline
