"""The CUDA engine against TorchScript in fp32: python -m benchmarks.gpu [CHECKPOINT...]

It needs only torch, NumPy, Pillow and joblib, and defaults to the bundled models. Both are timed
from host memory to host memory.
"""

import json
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import confabn
from benchmarks.baselines.torchscript_fp32 import load_network
from confabn.engines.factory import create_engine
from confabn.engines.interface import Engine

SECONDS = 0.7


def measure_rate(run: Callable[[list], object], photos: list, thread_count: int = 1) -> float:
    def count_calls(end_time: float) -> int:
        call_count = 0
        while time.perf_counter() < end_time:
            run(photos)
            call_count += 1
        return call_count

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(run, [photos] * 4))
        start_time = time.perf_counter()
        call_count = sum(pool.map(count_calls, [start_time + SECONDS] * thread_count))
    return call_count * len(photos) / (time.perf_counter() - start_time)


def measure_reload(engine: Engine, checkpoint: bytes, photo: np.ndarray) -> str:
    """Loads `checkpoint` while `engine` keeps running."""
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(create_engine, checkpoint, len(photo), "cuda")
        completion_times = [time.perf_counter()]
        while not loading.done():
            engine.run([photo])
            completion_times.append(time.perf_counter())
        loading.result()
    return (
        f"a reload takes {completion_times[-1] - completion_times[0]:.1f} s, and the maximum "
        f"latency during it is {1000 * np.diff(completion_times).max():.0f} ms"
    )


def measure_checkpoint(checkpoint: Path) -> None:
    size = json.loads(zipfile.ZipFile(checkpoint).read("archive/extra/card.json"))["input_size"]
    photos = list(np.random.default_rng(0).integers(0, 256, (64, size, size, 3), np.uint8))
    start_time = time.perf_counter()
    engine = create_engine(checkpoint.read_bytes(), size, "cuda")
    print(
        f"{checkpoint.stem} at {size} px: {engine.name} starts in "
        f"{time.perf_counter() - start_time:.1f} s; torch holds "
        f"{torch.cuda.memory_reserved() / 2**30:.1f} GiB"
    )
    network = load_network(str(checkpoint), "cuda")

    @torch.inference_mode()
    def run_baseline(batch: list) -> list:
        pixels = torch.from_numpy(np.stack(batch)).cuda().permute(0, 3, 1, 2).contiguous()
        return [output.cpu() for output in network(pixels)]

    for batch_size in (1, 8, 64):
        thread_count = 1 if batch_size == 1 else engine.max_concurrency
        baseline_rate = measure_rate(run_baseline, photos[:batch_size])
        rate = measure_rate(engine.run, photos[:batch_size], thread_count)
        print(
            f"  batch {batch_size}: {rate:,.0f} photos/s, TorchScript {baseline_rate:,.0f} "
            f"({rate / baseline_rate:.1f}x)"
        )
    print(f"  {measure_reload(engine, checkpoint.read_bytes(), photos[0])}", flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("No CUDA device is available.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    bundled_directory = Path(confabn.__file__).parent / "checkpoints/bundled"
    for path in map(Path, sys.argv[1:] or sorted(bundled_directory.glob("*.pt"))):
        measure_checkpoint(path)
