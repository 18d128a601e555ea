"""Measures the heap, and tunes glibc's allocator for large buffers."""

import ctypes
import platform

from confabn.system.cpu import get_cpu_count

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_allocator(limit: int = 32 * 1024 * 1024) -> None:
    """Retain up to `limit` free bytes per CPU, so that large buffers cause no new page faults.

    Call it before starting threads. Otherwise each thread gets its own arena, and the process
    grows to the sum of their peaks.
    """
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, limit)
        _GLIBC.mallopt(_MMAP_THRESHOLD, limit)
        _GLIBC.mallopt(_ARENA_MAX, get_cpu_count())


def trim_heap() -> None:
    """Return free memory to the kernel, such as the copies of weights left by loading a model."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def get_heap_size() -> int:
    """Return the bytes currently allocated by this process, including its C libraries."""
    import psutil  # Imported lazily: it is slow, and only the server needs it.

    heap = psutil.heap_info()
    return heap.heap_used + heap.mmap_used
