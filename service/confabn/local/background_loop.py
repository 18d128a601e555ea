"""An event loop in a thread, so that callers need none, and may be inside another."""

import asyncio
import concurrent.futures.thread  # noqa: F401  Its exit hook must be registered before ours.
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any
from weakref import WeakSet

from confabn.errors import ConfabnError, GradingError, Reason

_loops: WeakSet["BackgroundLoop"] = WeakSet()


class BackgroundLoop:
    """Thread-safe. Its thread starts with the first `submit`, and stops at exit at the latest."""

    def __init__(self, on_stop: Callable[[], None]) -> None:
        """`on_stop` runs on the loop's thread, after its tasks were cancelled."""
        self._on_stop = on_stop
        self._lock = threading.RLock()  # A finalizer may call `stop` on a thread that holds it.
        self._thread = threading.Thread(target=self._run, name="confabn-grader", daemon=True)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopped = asyncio.Event()
        self._is_stopping = False
        self._pid = 0
        _loops.add(self)

    def check_running(self) -> None:
        if self._is_stopping:
            raise ValueError(
                "The Grader is closed: close() was called, or the main thread has ended."
            )
        if self._pid not in (0, os.getpid()):
            raise ConfabnError(
                f"The Grader was started in process {self._pid}, and its threads don't survive a "
                "fork. Create a Grader in each process."
            )

    def submit[*Ts, T](
        self, function: Callable[[*Ts], Coroutine[Any, Any, T]], *arguments: *Ts
    ) -> Future[T]:
        with self._lock:
            self.check_running()
            if not self._loop:
                self._loop, self._pid = self._runner.get_loop(), os.getpid()
                self._thread.start()
            return asyncio.run_coroutine_threadsafe(function(*arguments), self._loop)

    def stop(self) -> None:
        """Cancels every task, and returns without waiting for them."""
        with self._lock:
            if self._loop and not self._is_stopping:
                self._loop.call_soon_threadsafe(self._stopped.set)
            self._is_stopping = True

    def close(self) -> None:
        self.stop()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        with self._runner:
            self._runner.run(self._wait_until_stopped())

    async def _wait_until_stopped(self) -> None:
        await self._stopped.wait()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._on_stop()


def wait_for_result[T](future: Future[T]) -> T:
    """Cancels `future` if the wait is interrupted, as by Ctrl-C."""
    try:
        return future.result()
    except CancelledError:
        message = "The Grader was closed during the call."
        raise GradingError(Reason.SHUTTING_DOWN, message) from None
    finally:
        future.cancel()


def _close_loops() -> None:
    for loop in list(_loops):
        loop.close()


# `atexit` is too late: thread pools reject tasks by then, so each pending photo would log an error.
threading._register_atexit(_close_loops)  # type: ignore[attr-defined]
