"""Chooses the number of worker and engine processes for this machine."""

import sys

from confabn.engines.cuda import driver
from confabn.engines.options import EngineChoice
from confabn.errors import ConfabnError
from confabn.system.cpu import get_cpu_count

_CPUS_PER_WORKER = 8
"""On a CPU engine, inference takes about nine tenths of a photo's time."""
_MAX_WORKERS_PER_GPU = 24
"""At about 500 photos/s each, more would add only memory."""


def list_gpu_ids(engine: EngineChoice) -> list[str]:
    """The value of CUDA_VISIBLE_DEVICES for each engine process. Empty for a CPU engine."""
    return driver.list_device_ids() if engine in ("auto", "cuda") else []


def resolve_worker_count(requested_count: int | None, gpu_count: int) -> int:
    """1 means a single process, with the engine in it."""
    if sys.platform != "linux":
        if requested_count not in (None, 1):
            raise ConfabnError(
                f"workers is {requested_count}, and several workers need Linux. Omit the option."
            )
        return 1
    return requested_count or get_default_worker_count(get_cpu_count(), gpu_count)


def get_default_worker_count(cpu_count: int, gpu_count: int) -> int:
    if not gpu_count:
        return max(1, cpu_count // _CPUS_PER_WORKER)
    if cpu_count <= 2 and gpu_count == 1:
        return 1
    return max(2, min(cpu_count - gpu_count, _MAX_WORKERS_PER_GPU * gpu_count))
