"""Times the decoder and the engine in isolation on one core, to show the server's overhead."""

import time
from collections.abc import Callable, Sequence

from confabn.checkpoints.loader import Checkpoint
from confabn.engines.openvino.engine import OpenVinoEngine
from confabn.imaging.decoding import decode_photo
from confabn.photo import PhotoInput
from confabn.system.cpu import get_cpu_count


def describe_components(checkpoint: Checkpoint, photos: Sequence[bytes]) -> str:
    card, size = checkpoint.card, checkpoint.card.input_size
    engine = OpenVinoEngine(checkpoint.data, size, 1, "auto", card.allows_int8)
    decode_seconds = _time_per_item(lambda photo: decode_photo(PhotoInput(photo), size), photos)
    batches = [[decode_photo(PhotoInput(photo), size)] for photo in photos[:16]]
    inference_seconds = _time_per_item(engine.run, batches)
    return (
        f"The decoder and engine alone, without the scan: {get_cpu_count()} cores ÷ "
        f"({1000 * decode_seconds:.1f} ms to decode + "
        f"{1000 * inference_seconds:.1f} ms in {engine.name}) = "
        f"{get_cpu_count() / (decode_seconds + inference_seconds):.1f} photos/s"
    )


def _time_per_item(function: Callable[[object], object], items: Sequence[object]) -> float:
    """The mean seconds per item, in the fastest of three passes."""
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        for item in items:
            function(item)
        durations.append((time.perf_counter() - start_time) / len(items))
    return min(durations)
