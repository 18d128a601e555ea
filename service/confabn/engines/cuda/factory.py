"""Creates the CUDA engine in the fastest configuration that matches the reference outputs."""

import logging

from confabn.engines.cuda.conversion import ConvertedNetwork, convert_checkpoint
from confabn.engines.cuda.engine import CudaEngine
from confabn.engines.cuda.validation import validate_outputs
from confabn.engines.options import Precision
from confabn.errors import ConfabnError

log = logging.getLogger(__name__)


def create_validated_engine(checkpoint: bytes, input_size: int, precision: Precision) -> CudaEngine:
    """Tries fp16 and then fp32, each with graphs and then without."""
    for use_fp32 in [True] if precision == "fp32" else [False, True]:
        network = convert_checkpoint(checkpoint, input_size, use_fp32)
        for use_graphs in (True, False):
            try:
                return _create_and_validate(network, use_graphs)
            except Exception as error:
                cause = _extract_cause(error)
            log.warning(
                "The model failed validation on the GPU in %s %s graphs: %s",
                "fp32" if use_fp32 else "fp16",
                "with" if use_graphs else "without",
                cause,
            )
    raise ConfabnError(
        f"The GPU can't run this model: {cause}. To grade on the CPU, hide the GPU by setting "
        "CUDA_VISIBLE_DEVICES to -1."
    )


def _create_and_validate(network: ConvertedNetwork, use_graphs: bool) -> CudaEngine:
    engine = CudaEngine(network, use_graphs=use_graphs)
    validate_outputs(engine, network.input_size, network.expected, use_fp32=network.use_fp32)
    return engine


def _extract_cause(error: Exception) -> str:
    """TorchScript puts a traceback before the cause, and CUDA puts general advice after it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = next((line for line in lines if line.startswith("RuntimeError: ")), lines[0])
    return cause.removeprefix("RuntimeError: ").rstrip(".")
