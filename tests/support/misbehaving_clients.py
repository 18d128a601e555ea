"""Clients that stall or send too much, as real ones do on bad links and with bugs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from tests.support.load import GRADE

_EMPTY_PHOTO_FIELD = b"\x12\x00"
"""One empty photo of a GradeBatchRequest, on the wire."""


@contextmanager
def open_stalled_calls(
    address: str, count: int, method: str = "Grade"
) -> Iterator[list[grpc.Call]]:
    """Opens calls that never send their request."""
    release = threading.Event()
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        open_call = channel.stream_stream(GRADE.removesuffix("Grade") + method)
        try:
            yield [open_call(iter(release.wait, True)) for _ in range(count)]
        finally:
            channel.close()  # First, or the calls would half-close with no request.
            release.set()


def send_oversized_batch(address: str, byte_count: int) -> str:
    """Sends a batch of `byte_count` bytes of empty photos, and returns the rejection's reason."""
    with grpc.insecure_channel(address) as channel:
        call = channel.unary_unary(f"{GRADE}Batch").future(_EMPTY_PHOTO_FIELD * (byte_count // 2))
        return call.details().partition(":")[0]
