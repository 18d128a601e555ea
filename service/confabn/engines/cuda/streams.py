"""Leases exclusive CUDA streams to each live engine.

`torch.cuda.Stream()` cycles through a pool of 32, so after some reloads a graph would be captured
on a stream that another model is serving on. Nor can engines share one capture stream: their
graphs would share cuBLAS's workspace, and freeing one graph frees it (PyTorch issue 193402).
"""

import ctypes
import weakref
from collections import deque
from typing import Any

import torch

from confabn.engines.cuda import driver

_NON_BLOCKING = 1

# Streams are reused and never destroyed, because torch caches memory by stream address.
_free_streams: list[torch.cuda.Stream] = []
_expired_leases: deque[tuple[list[torch.cuda.Stream], dict[str, Any]]] = deque()


def lease_streams(engine: object, count: int) -> list[torch.cuda.Stream]:
    """Leases `count` streams for the lifetime of `engine`. Must not be called during a capture.

    Also frees the attributes of finalized engines. Their graphs are thus destroyed before their
    streams are reused, and never during a capture, as they could be by the garbage collector.
    """
    while _expired_leases:
        streams, attributes = _expired_leases.pop()
        attributes.clear()
        _free_streams.extend(streams)
    streams = [_free_streams.pop() if _free_streams else _create_stream() for _ in range(count)]
    weakref.finalize(engine, _expired_leases.append, (streams, vars(engine)))
    return streams


def _create_stream() -> torch.cuda.Stream:
    torch.cuda.synchronize()  # This binds the device to the thread, which the driver relies on.
    stream = ctypes.c_void_p()
    if status := driver.load_library().cuStreamCreate(ctypes.byref(stream), _NON_BLOCKING):
        raise RuntimeError(f"cuStreamCreate failed with CUDA error {status}")
    return torch.cuda.ExternalStream(stream.value)
