"""Runs a coroutine on uvloop, or on asyncio's own loop where uvloop has no build."""

from collections.abc import Coroutine
from typing import Any


def run_event_loop[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        from uvloop import run
    except ImportError:  # On Windows.
        from asyncio import run
    return run(coroutine)
