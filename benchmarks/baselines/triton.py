"""Runs the real Triton server, from NVIDIA's wheel, on loopback.

docs/performance.md installs it, with its own Python 3.12: its backend reads tensors incorrectly
with NumPy 2, and NumPy 1 runs on no later Python.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from confabn.server.open_inference.messages_pb2 import ModelInferRequest
from tests.support.replay_engine import ReplayEngine
from tests.support.server_process import find_free_port, stop_process_tree, wait_until

SOURCE_DIRECTORY = Path(__file__).parent

_OUTPUT_NAMES = ("p_per", "p_att", "t", "attention_map")
_PHOTO_TENSOR = '{ name: "photo", data_type: TYPE_STRING, dims: [1] }'
_OUTPUT_TENSORS = ", ".join(
    f'{{ name: "{name}", data_type: TYPE_FP32, dims: [-1] }}' for name in _OUTPUT_NAMES
)


class TritonModel(NamedTuple):
    name: str
    config: str
    """The text of config.pbtxt."""
    source_file: str | None = None
    """The file in this directory to use as model.py."""
    options: dict | None = None


class EnsembleConfig(NamedTuple):
    decoder: str
    decoder_count: int
    decoder_batch_size: int
    engine_count: int
    engine_batch_size: int = ReplayEngine.max_batch_size
    queue_delay_us: int = 0
    """How long the engine's batcher waits for a fuller batch."""


def serialize_infer_request(photo: bytes) -> bytes:
    message = ModelInferRequest(
        model_name="grader",
        inputs=[{"name": "photo", "datatype": "BYTES", "shape": [1, 1]}],
        raw_input_contents=[struct.pack("<I", len(photo)) + photo],
    )
    return message.SerializeToString()


def build_openvino_model(
    graph: Path, size: int, decoder: str, instance_count: int, thread_count: int
) -> list[TritonModel]:
    """On a CPU, batching gains nothing, so an ensemble would only add a hop."""
    config = _format_config(_PHOTO_TENSOR, _OUTPUT_TENSORS, instance_count, batch_size=1)
    options = {"graph": str(graph), "size": size, "decoder": decoder, "thread_count": thread_count}
    return [TritonModel("grader", config, "triton_openvino_model.py", options)]


def build_ensemble(recording: Path, size: int, config: EnsembleConfig) -> list[TritonModel]:
    """Decoder instances, followed by one dynamically batched model on the fake engine."""
    pixels = f'{{ name: "pixels", data_type: TYPE_UINT8, dims: [{size}, {size}, 3] }}'

    def format_step(model: str, input_name: str, output_names: Sequence[str]) -> str:
        maps = [("input", input_name), *(("output", name) for name in output_names)]
        fields = " ".join(f'{kind}_map {{ key: "{name}" value: "{name}" }}' for kind, name in maps)
        return f'step {{ model_name: "{model}" model_version: -1 {fields} }}'

    ensemble = f"""
        platform: "ensemble"
        max_batch_size: 1
        input [{_PHOTO_TENSOR}]
        output [{_OUTPUT_TENSORS}]
        ensemble_scheduling {{
            {format_step("decoder", "photo", ["pixels"])}
            {format_step("engine", "pixels", _OUTPUT_NAMES)}
        }}
    """
    decoder = _format_config(_PHOTO_TENSOR, pixels, config.decoder_count, config.decoder_batch_size)
    engine = _format_config(
        pixels,
        _OUTPUT_TENSORS,
        config.engine_count,
        config.engine_batch_size,
        config.queue_delay_us,
    )
    decoder_options = {"decoder": config.decoder, "size": size}
    return [
        TritonModel("grader", ensemble),
        TritonModel("decoder", decoder, "triton_decoder_model.py", decoder_options),
        TritonModel("engine", engine, "triton_replay_model.py", {"recording": str(recording)}),
    ]


class TritonProcess(NamedTuple):
    process: subprocess.Popen
    port: int


@contextmanager
def run_triton(prefix: Path, models: Sequence[TritonModel]) -> Iterator[TritonProcess]:
    """`prefix` is the Python environment that has Triton's wheel."""
    with tempfile.TemporaryDirectory() as directory:
        repository, log_path = Path(directory, "repository"), Path(directory, "log")
        for model in models:
            _write_model(model, repository / model.name)
        port = find_free_port()
        process = _start_process(prefix, repository, port, log_path)
        try:
            wait_until(
                lambda: "Started GRPC" in log_path.read_text() or process.poll() is not None, 300
            )
            if process.poll() is not None:
                raise RuntimeError(f"Triton didn't start:\n{log_path.read_text()}")
            yield TritonProcess(process, port)
        finally:
            stop_process_tree(process, signal.SIGTERM, timeout=30)


def _format_config(
    inputs: str, outputs: str, instance_count: int, batch_size: int, queue_delay_us: int = 0
) -> str:
    return f"""
        backend: "python"
        max_batch_size: {batch_size}
        dynamic_batching {{ max_queue_delay_microseconds: {queue_delay_us} }}
        instance_group [{{ count: {instance_count}, kind: KIND_CPU }}]
        input [{inputs}]
        output [{outputs}]
    """


def _write_model(model: TritonModel, directory: Path) -> None:
    (directory / "1").mkdir(parents=True)
    (directory / "config.pbtxt").write_text(model.config)
    if model.source_file:
        shutil.copy(SOURCE_DIRECTORY / model.source_file, directory / "1/model.py")
        (directory / "options.json").write_text(json.dumps(model.options))


def _start_process(prefix: Path, repository: Path, port: int, log_path: Path) -> subprocess.Popen:
    packages = prefix / "lib/python3.12/site-packages"
    home = packages / "pytriton/tritonserver"
    stub = home / "python_backend_stubs/3.12/triton_python_backend_stub"
    if not (home / "backends/python" / stub.name).exists():
        shutil.copy(stub, home / "backends/python")
    search_paths = {
        "PATH": [prefix / "bin", os.environ["PATH"]],  # The backend uses the first Python here.
        "PYTHONPATH": [SOURCE_DIRECTORY.parents[1]],
        "LD_LIBRARY_PATH": [prefix / "lib", packages / "nvidia_pytriton.libs"],
    }
    command = [
        home / "bin/tritonserver",
        f"--model-repository={repository}",
        f"--backend-directory={home / 'backends'}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--grpc-infer-allocation-pool-size=256",  # At the default of 8, busy calls reallocate.
        "--allow-http=false",
        "--allow-metrics=false",
        "--exit-timeout-secs=1",
    ]
    variables = {name: ":".join(map(str, paths)) for name, paths in search_paths.items()}
    with log_path.open("w") as log:
        return subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
