"""A weighted semaphore for bytes and photo slots, whose capacity all the workers share."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

from confabn.grading.admission.load_table import SharedCounter, create_local_counter

_POLL_SECONDS = 0.002
"""A release in another worker sends no notification, so a worker with waiters polls."""


class _Waiter(NamedTuple):
    future: asyncio.Future[None]
    amount: int
    arrival_ns: int


class WeightedSemaphore:
    """Serves the oldest and the newest waiter alternately.

    No waiter starves, and a backlog delays a new request by one grant only. Between workers the
    order is first in, first out: each publishes a claim for its next waiter, and a later request
    must leave that much capacity free.
    """

    def __init__(
        self,
        capacity: int,
        counters: Sequence[SharedCounter] = (),
        *,
        overcommit: bool = False,
        bypass_threshold: int = 0,
    ) -> None:
        """
        Args:
            capacity: The limit on the sum of all reservations.
            counters: From `LoadTable.get_semaphore_counters`. Without them it is process-local.
            overcommit: Grant any amount while `used.total < capacity`, so that none is too large.
            bypass_threshold: An amount up to this is granted at once, even with no capacity left.
        """
        self.capacity = capacity
        counters = counters or [create_local_counter() for _ in range(3)]
        self.used, self._claim_amount, self._claim_time = counters
        self._overcommit, self._bypass_threshold = overcommit, bypass_threshold
        self._waiters: deque[_Waiter] = deque()
        self._next_index = 0  # Into `_waiters`: 0 for the oldest, or -1 for the newest.
        self._needs_polling = len(self.used.values) > 1
        self._poll_timer: asyncio.TimerHandle | None = None

    def reserve(self, amount: int) -> "Reservation":
        """For `async with`, or for `Reservation.acquire` where the release is elsewhere."""
        return Reservation(self, amount)

    def has_capacity(self, amount: int) -> bool:
        return not self._waiters and self._is_within_capacity(self.used.total, amount, None)

    async def acquire(self, amount: int) -> None:
        if amount <= self._bypass_threshold:
            self.used.local += amount
            return
        if not self._waiters and self._try_acquire(amount, None):
            return
        waiter = _Waiter(asyncio.get_running_loop().create_future(), amount, time.monotonic_ns())
        self._waiters.append(waiter)
        self._grant_waiters()
        try:
            await waiter.future
        except asyncio.CancelledError:
            if not waiter.future.cancelled():
                self.adjust(-amount)
            elif waiter in self._waiters:
                self._waiters.remove(waiter)
                self._grant_waiters()
            raise

    def adjust(self, change: int) -> None:
        """Changes the amount in use without waiting. A negative `change` is a release."""
        self.used.local += change
        if self._waiters:
            self._grant_waiters()

    def _grant_waiters(self) -> None:
        while self._waiters:
            waiter, arrival_ns = self._waiters[self._next_index], self._waiters[0].arrival_ns
            if waiter.future.cancelled():
                del self._waiters[self._next_index]
            elif self._try_acquire(waiter.amount, arrival_ns):
                del self._waiters[self._next_index]
                self._next_index = ~self._next_index
                waiter.future.set_result(None)
            else:
                self._claim_time.local, self._claim_amount.local = arrival_ns, waiter.amount
                if self._needs_polling and not self._poll_timer:
                    loop = waiter.future.get_loop()
                    self._poll_timer = loop.call_later(_POLL_SECONDS, self._poll)
                return
        self._claim_amount.local = 0

    def _poll(self) -> None:
        self._poll_timer = None
        self._grant_waiters()

    def _try_acquire(self, amount: int, arrival_ns: int | None) -> bool:
        if not self._is_within_capacity(self.used.total, amount, arrival_ns):
            return False
        # Write and then read again: of two workers that race, at least one sees the other's amount.
        self.used.local += amount
        if self._is_within_capacity(self.used.total - amount, amount, arrival_ns):
            return True
        self.used.local -= amount
        return False

    def _is_within_capacity(self, used: int, amount: int, arrival_ns: int | None) -> bool:
        """`arrival_ns` is None for a new request, which is later than every claim."""
        claimed = self._claim_amount.total - self._claim_amount.local
        if claimed and arrival_ns is not None:
            claims = zip(self._claim_amount.values, self._claim_time.values, strict=True)
            claimed = sum(claim for claim, claim_ns in claims if claim_ns < arrival_ns)
            claimed -= self._claim_amount.local * (self._claim_time.local < arrival_ns)
        return used + claimed + (1 if self._overcommit else amount) <= self.capacity


class Reservation:
    """An amount held in a `WeightedSemaphore`. `release` is idempotent."""

    __slots__ = ("_requested", "_semaphore", "amount")

    def __init__(self, semaphore: WeightedSemaphore, amount: int) -> None:
        self._semaphore, self._requested = semaphore, amount
        self.amount = 0

    async def acquire(self) -> Self:
        await self._semaphore.acquire(self._requested)
        self.amount = self._requested
        return self

    def resize(self, amount: int) -> None:
        """Never waits, even if `amount` is larger than the present one."""
        change, self.amount = amount - self.amount, amount
        self._semaphore.adjust(change)

    def release(self, _: object = None) -> None:
        """The unused parameter lets it be a future's done callback."""
        self.resize(0)

    __aenter__ = acquire

    async def __aexit__(self, *_: object) -> None:
        self.resize(0)
