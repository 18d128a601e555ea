"""Runs a generator on its own thread, a bounded number of items ahead of its consumer."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import Generic, TypeVar

T = TypeVar("T")


class Prefetcher(Generic[T]):
    """An exception of the generator is raised to the consumer, after the items before it."""

    def __init__(self, items: Generator[T, None, None], capacity: int, thread_name: str) -> None:
        self._capacity = capacity
        self._queue: deque[T] = deque()
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._has_ended = False
        self.is_closed = False
        self.thread = threading.Thread(
            target=self._read_items, args=[items], name=thread_name, daemon=True
        )
        self.thread.start()

    def __iter__(self) -> "Prefetcher[T]":
        return self

    def __next__(self) -> T:
        self.wait_for_item(None)
        with self._changed:
            if not self._queue:
                raise self._error or StopIteration
            self._changed.notify_all()
            return self._queue.popleft()

    def wait_for_item(self, timeout: float | None) -> bool:
        """Returns whether `next` would return or raise without blocking."""
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._queue) or self._has_ended or self.is_closed, timeout
            )

    def close(self) -> None:
        """The thread ends when the generator next yields."""
        with self._changed:
            self.is_closed = True
            self._queue.clear()
            self._changed.notify_all()

    def _read_items(self, items: Generator[T, None, None]) -> None:
        try:
            with closing(items):
                for item in items:
                    with self._changed:
                        if self.is_closed:
                            return
                        self._queue.append(item)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: len(self._queue) < self._capacity)
                        if self.is_closed:
                            return
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()
