"""Builds large responses off the event loop, which must keep serving probes and other clients."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from confabn.assessment import Result
from confabn.errors import GradingError
from confabn.grading.admission.responses import check_response_size

_MAX_INLINE_BYTES = 256 * 1024
_SCALAR_FIELDS_BYTES = 1024

# A single thread, so that the temporary copies of only one large response exist at a time.
_EXECUTOR = ThreadPoolExecutor(1, "serializer")


def estimate_response_bytes(results: Iterable[Result]) -> int:
    """Estimate the size of `results` in a binary format."""
    return sum(
        _SCALAR_FIELDS_BYTES + assessment.estimate_bytes()
        for result in results
        if not isinstance(result, GradingError)
        for assessment in result
    )


async def run_serializer[T](serialize: Callable[[], T], estimated_bytes: int) -> T:
    """Call `serialize` inline for a small response, and on the serializer thread otherwise."""
    if estimated_bytes <= _MAX_INLINE_BYTES:
        return serialize()
    check_response_size(estimated_bytes)
    return await asyncio.get_running_loop().run_in_executor(_EXECUTOR, serialize)
