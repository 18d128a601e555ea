"""Counters of admitted work, shared by all the workers so that each limit is the server's."""

import ctypes
from multiprocessing.sharedctypes import RawArray
from typing import Literal, Self, get_args

SemaphoreName = Literal[
    "call_bytes", "stream_bytes", "bulk_photos", "small_photo_bytes", "large_photo_bytes", "decodes"
]
CounterName = Literal[
    "calls",
    "extra_views",
    "open_streams",
    "active_streams",
    "idle_streams",
    "first_reads",
    "response_bytes",
    "upload_reserved_bytes",
    "upload_heap_bytes",
]

_SEMAPHORE_ROWS = ("", ".claim_amount", ".claim_time")
_ROWS = [
    *get_args(CounterName),
    *(name + suffix for name in get_args(SemaphoreName) for suffix in _SEMAPHORE_ROWS),
]


class SharedCounter:
    """One integer per worker. Each worker writes only its own, so there is no lock."""

    __slots__ = ("_index", "values")

    def __init__(self, values: memoryview, index: int) -> None:
        self.values, self._index = values, index

    @property
    def local(self) -> int:
        return self.values[self._index]

    @local.setter
    def local(self, value: int) -> None:
        self.values[self._index] = value

    @property
    def total(self) -> int:
        return sum(self.values)


def create_local_counter() -> SharedCounter:
    """For a semaphore that is private to this process."""
    return SharedCounter(memoryview(bytearray(8)).cast("q"), 0)


class LoadTable:
    """A row per counter and a column per worker. It can be passed to a spawned process."""

    def __init__(self, worker_count: int = 1) -> None:
        self.worker_count, self.worker_index = worker_count, 0
        size = len(_ROWS) * worker_count
        self._cells = RawArray("q", size) if worker_count > 1 else (ctypes.c_int64 * size)()

    def bind_worker(self, worker_index: int) -> Self:
        """Selects the column that this process writes."""
        self.worker_index = worker_index
        return self

    def get_counter(self, name: CounterName | SemaphoreName) -> SharedCounter:
        return self._get_row(name)

    def get_semaphore_counters(self, name: SemaphoreName) -> list[SharedCounter]:
        """The amount in use, and the amount and arrival time of each worker's next waiter."""
        return [self._get_row(name + suffix) for suffix in _SEMAPHORE_ROWS]

    def clear_worker(self, worker_index: int) -> None:
        """Releases everything that a dead worker held."""
        self._cells[worker_index :: self.worker_count] = [0] * len(_ROWS)

    def _get_row(self, name: str) -> SharedCounter:
        start = _ROWS.index(name) * self.worker_count
        cells = memoryview(self._cells).cast("B").cast("q")
        return SharedCounter(cells[start : start + self.worker_count], self.worker_index)
