"""Queries the NVIDIA driver for GPUs, and diagnoses why torch can't use one."""

import ctypes
import os
import sys
from functools import cache

_NO_DEVICE, _STUB_LIBRARY = 100, 34
_MIN_DRIVER_VERSIONS = {12: 525, 13: 580}
"""Keyed by CUDA major version."""


@cache
def load_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def has_gpu() -> bool:
    """Whether a GPU is present, usable or not. Avoids importing torch, which takes seconds."""
    try:
        return load_library().cuInit(0) not in (_NO_DEVICE, _STUB_LIBRARY)
    except OSError:
        return False


def list_device_ids() -> list[str]:
    """For each visible GPU, the value of CUDA_VISIBLE_DEVICES that selects it alone."""
    count = ctypes.c_int()
    if not has_gpu() or load_library().cuDeviceGetCount(ctypes.byref(count)):
        return []
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [device_id.strip() for device_id in visible.split(",")][: count.value]
    return [str(index) for index in range(count.value)]


def get_unavailable_reason() -> str | None:
    """Why torch can't use the GPU that `has_gpu` found, with the remedy. None if it can."""
    import torch

    if not torch.version.cuda:
        return "This build of torch has no CUDA. Install one that has, from pytorch.org."
    version = ctypes.c_int()
    load_library().cuDriverGetVersion(ctypes.byref(version))
    required_major = int(torch.version.cuda.split(".")[0])
    major, minor = divmod(version.value, 1000)
    if major < required_major:
        min_driver = _MIN_DRIVER_VERSIONS.get(required_major, "of that release")
        return (
            f"The NVIDIA driver supports CUDA {major}.{minor // 10}, and this build of torch needs "
            f"CUDA {required_major}. Install driver {min_driver} or "
            f"later, or a build of torch for CUDA {major}."
        )
    if status := load_library().cuInit(0):
        return (
            f"The NVIDIA driver fails to start, with CUDA error {status}. "
            "Check it with nvidia-smi, and restart the machine if it was just upgraded."
        )
    if not torch.cuda.is_available():
        return "torch finds no CUDA device. Check CUDA_VISIBLE_DEVICES."
    min_capability = min(
        int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list()
    )
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor < min_capability:
        return (
            f"The {torch.cuda.get_device_name()} has compute capability {major}.{minor}, and this "
            f"build of torch needs {min_capability / 10:.1f}. Use a newer GPU, or a build that "
            "supports this one."
        )
    return None
