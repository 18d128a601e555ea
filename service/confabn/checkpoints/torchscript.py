"""Every call to `torch.jit`, and the filter for its deprecation warnings.

torch 2.16 exports `load`, `save`, `trace`, `script` and `freeze` only from private modules. Those
modules have the same names back to torch 2.11, which benchmarks/gpu.sh may run on.
"""

import io
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import _freeze, _fuser, _script, _serialization, _trace

ScriptModule = _script.ScriptModule

warnings.filterwarnings("ignore", message=r".*torch\.jit\..*(deprecated|not supported)")


class _Checkpoint(nn.Module):
    """A checkpoint's public interface. The engines run `network`, which returns all `Outputs`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        p_per, p_att, t, attention_map, _ = self.network(photos)
        return p_per, p_att, t, attention_map[:, :1]


def trace(network: nn.Module, input_size: int) -> ScriptModule:
    """Traces a network that maps uint8 B×3×H×W to (p_per, p_att, t, M, checks)."""
    photos = torch.zeros(2, 3, input_size, input_size, dtype=torch.uint8)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", _trace.TracerWarning)  # The input size is fixed.
        return _trace.trace(network.eval(), photos, check_trace=False)


def script(module: nn.Module) -> ScriptModule:
    """Compiles a module, so that tracing preserves its control flow."""
    return _script.script(module)


def serialize(network: ScriptModule, extra_files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    _serialization.save(script(_Checkpoint(network).eval()), buffer, dict(extra_files))
    stripped = io.BytesIO()
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(stripped, "w") as archive:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):  # These contain the training host's file paths.
                archive.writestr(zipfile.ZipInfo(name), source.read(name))
    return stripped.getvalue()


def deserialize(data: bytes, *, int8: bool = False) -> ScriptModule:
    """Loads a checkpoint's network on the CPU. `int8` enables fake quantization of its inputs."""
    network = _serialization.load(io.BytesIO(data), map_location="cpu").network.eval()
    for module in network.modules():
        if hasattr(module, "int8"):
            module.int8 = int8
    return network


def freeze(network: ScriptModule) -> ScriptModule:
    """Folds constants, which also dequantizes the 8-bit weights once instead of on every call."""
    return _freeze.freeze(network)


def save_frozen(network: ScriptModule) -> bytes:
    buffer = io.BytesIO()
    _serialization.save(network, buffer)
    return buffer.getvalue()


def load_frozen(data: bytes) -> ScriptModule:
    return _serialization.load(io.BytesIO(data))


def replace_weights(network: ScriptModule, replace: Callable[[Tensor], Tensor]) -> None:
    """Applies `replace` to each constant tensor of a frozen network. Call before its first run.

    Tensors with `ndim == 0` are skipped, since every device accepts them as scalars.
    """
    graph: Any = network.graph
    for node in graph.findAllNodes("prim::Constant"):
        if node.hasAttribute("value") and node.kindOf("value") == "t" and node.t("value").ndim:
            node.t_("value", replace(node.t("value")))
            node.output().inferTypeFrom(node.t("value"))


def set_cudnn_flags(network: ScriptModule, *, benchmark: bool, allow_tf32: bool) -> None:
    """Rewrites the flags in a frozen network, before its first run.

    Tracing copies `torch.backends.cudnn`'s flags into every convolution, so a checkpoint holds
    those of the process that trained it, and setting the global ones has no effect on it.
    """
    flags = {
        "benchmark": benchmark,
        "deterministic": False,
        "cudnn_enabled": True,
        "allow_tf32": allow_tf32,
    }
    names = [argument.name for argument in torch.ops.aten._convolution.default._schema.arguments]
    graph: Any = network.graph
    for node in graph.findAllNodes("aten::_convolution"):
        with graph.insert_point_guard(node):
            for name, value in flags.items():
                node.replaceInput(names.index(name), graph.insertConstant(value))


def disable_optimizer() -> AbstractContextManager[None]:
    """Disables the graph optimizer, whose fuser recompiles for each new batch size."""
    return _fuser.optimized_execution(False)
