"""The only import of OpenVINO, and the CPU features that it can use."""

import sys

from numpy._core._multiarray_umath import __cpu_features__ as CPU_FEATURES

# OpenVINO sends usage telemetry unless this package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

__all__ = ["CPU_FEATURES", "has_bf16", "has_vnni", "ov"]


def has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def has_vnni() -> bool:
    """Without VNNI, int8 sums saturate at 16 bits, and the card's parity would not hold."""
    return CPU_FEATURES.get("AVX512VNNI", False)
