"""Selects the fastest engine that the host and the checkpoint support."""

import logging

from confabn.engines.cuda import driver
from confabn.engines.interface import Engine
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import ConfabnError
from confabn.system.cpu import get_cpu_count

log = logging.getLogger(__name__)


def create_engine(
    checkpoint: bytes,
    input_size: int,
    choice: EngineChoice = "auto",
    precision: Precision = "auto",
    *,
    int8: bool = False,
) -> Engine:
    """Only `choice="auto"` falls back to a slower one.

    `int8` means that the checkpoint passed its int8 parity check.
    """
    if choice in ("auto", "cuda") and _can_use_gpu(required=choice == "cuda"):
        from confabn.engines.cuda.factory import create_validated_engine

        return create_validated_engine(checkpoint, input_size, precision)
    if choice != "reference":
        try:
            from confabn.engines.openvino.engine import OpenVinoEngine

            return OpenVinoEngine(checkpoint, input_size, get_cpu_count(), precision, int8)
        except Exception as error:
            cause = " ".join(str(error).split())[-300:].rstrip(".")
            if choice == "openvino":
                raise ConfabnError(
                    f"OpenVINO can't run this model: {cause}. The engine 'auto' would run it on "
                    "the slower reference engine."
                ) from error
            log.warning(
                "OpenVINO can't run this model, falling back to the reference engine: %s", cause
            )
    from confabn.engines.reference import ReferenceEngine

    return ReferenceEngine(checkpoint, input_size, get_cpu_count())


def _can_use_gpu(*, required: bool) -> bool:
    if not driver.has_gpu():
        if required:
            raise ConfabnError(
                "No CUDA device is visible. Check the driver, or use the engine 'auto'."
            )
        return False
    if cause := driver.get_unavailable_reason():
        if required:
            raise ConfabnError(cause)
        log.warning("The GPU can't be used, falling back to the CPU: %s", cause)
    return not cause
