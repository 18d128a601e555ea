"""Runs the pipeline's blocking steps: on a thread pool, or on the event loop if they are short."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

from confabn.grading.admission.semaphore import WeightedSemaphore

_MAX_BURST_TASKS = 8
_PAUSE_SECONDS, _MAX_PAUSES = 0.001, 8
"""After a burst, the loop is left to I/O until a pause brings no new task."""


class Executor(Protocol):
    async def run[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T: ...


class InlineExecutor:
    """Blocks the event loop, which for a short step costs less than a thread switch."""

    async def run[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        return function(*arguments)


class BurstExecutor:
    """Runs tasks on the event loop in bursts, and leaves it to I/O between them.

    gRPC accepts one call per iteration of the loop. If each were decoded at once, the backlog would
    stay inside gRPC, where admission can't reject it, and each decode would evict the request
    handling code from the CPU's caches.
    """

    def __init__(self) -> None:
        self._queue: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._runner: asyncio.Task[None] | None = None

    async def run[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((partial(function, *arguments), future))
        if self._runner is None:
            self._runner = asyncio.create_task(self._run_bursts())
        return await future

    async def _run_bursts(self) -> None:
        while self._queue:
            for _ in range(min(len(self._queue), _MAX_BURST_TASKS)):
                task, future = self._queue.popleft()
                if not future.cancelled():
                    try:
                        future.set_result(task())
                    except Exception as error:
                        future.set_exception(error)
            for _ in range(_MAX_PAUSES):
                length = len(self._queue)
                await asyncio.sleep(_PAUSE_SECONDS)
                if len(self._queue) == length:
                    break
        self._runner = None


class ThreadExecutor:
    """A thread pool that tracks how long each thread has been on its task."""

    def __init__(self, name: str, thread_count: int) -> None:
        self._threads, self._thread_count = ThreadPoolExecutor(thread_count, name), thread_count
        self._task_start_times: dict[int, float] = {}

    async def run[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """If cancelled while `function` runs, it waits, so that reservations outlast the work."""
        future = self._threads.submit(self._run_task, partial(function, *arguments))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if not future.cancel():
                await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
            raise
        finally:
            del future  # Its exception refers to this frame, and the cycle would retain the photo.

    def get_stuck_fraction(self, seconds: float) -> float:
        """The fraction of the threads that have been on one task for longer than `seconds`."""
        threshold = time.perf_counter() - seconds
        start_times = self._task_start_times.copy().values()
        return sum(started_at < threshold for started_at in start_times) / self._thread_count

    def _run_task[T](self, task: Callable[[], T]) -> T:
        self._task_start_times[threading.get_ident()] = time.perf_counter()
        try:
            return task()
        finally:
            del self._task_start_times[threading.get_ident()]


class LimitedExecutor:
    """Runs each task under one unit of a semaphore, which also sets the order of the tasks."""

    def __init__(self, executor: Executor, semaphore: WeightedSemaphore) -> None:
        self._executor, self._semaphore = executor, semaphore

    async def run[*Ts, T](self, function: Callable[[*Ts], T], *arguments: *Ts) -> T:
        async with self._semaphore.reserve(1):
            return await self._executor.run(function, *arguments)
