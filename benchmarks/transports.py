"""Each transport's rate against the native API's: python -m benchmarks.transports PHOTOS

Each call has one 512×512 JPEG. With the bundled model, a CPU engine is the bottleneck. With the
fake engine, the transport is. Each figure is the median of interleaved rounds.
"""

import json
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks.harness.fake_engine import record_outputs, start_fake_server
from benchmarks.harness.load_generator import LoadGenerator, Workload, serialize_http_request
from benchmarks.harness.photos import load_jpegs
from benchmarks.harness.server_counters import read_server_counters
from confabn.checkpoints.loader import find_checkpoint
from confabn.server.open_inference.messages_pb2 import ModelInferRequest
from confabn.system.cpu import get_cpu_count
from tests.support.load import GRADE, MODEL_INFER, serialize_grade_request
from tests.support.server_process import ServerProcess

INPUT = {"name": "photo", "datatype": "BYTES", "shape": [1]}
MODEL = "corrosion"


def build_workloads(server: ServerProcess, photos: list[bytes]) -> dict[str, Workload]:
    tensors = [len(photo).to_bytes(4, "little") + photo for photo in photos]

    def serialize_grpc(tensor: bytes) -> bytes:
        request = ModelInferRequest(model_name=MODEL, inputs=[INPUT], raw_input_contents=[tensor])
        return request.SerializeToString()

    def serialize_rest(tensor: bytes) -> bytes:
        inputs = [INPUT | {"parameters": {"binary_data_size": len(tensor)}}]
        header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        return serialize_http_request(
            f"/v2/models/{MODEL}/infer",
            header + tensor,
            inference_header_content_length=len(header),
        )

    uploads = [serialize_http_request("/v1/grade", photo) for photo in photos]
    return {
        "`Grade`": Workload(server.port, [*map(serialize_grade_request, photos)], GRADE),
        "Open Inference, gRPC": Workload(server.port, [*map(serialize_grpc, tensors)], MODEL_INFER),
        "Open Inference, REST": Workload(server.http_port, [*map(serialize_rest, tensors)]),
        "`/v1/grade`": Workload(server.http_port, uploads),
    }


def main(photos: Path, rounds: int = 3, seconds: float = 5) -> None:
    jpegs, checkpoint = load_jpegs(photos, (512, 512), 16), find_checkpoint(MODEL)

    def compare_transports(engine: str, server: ServerProcess, caller_count: int) -> None:
        workloads = build_workloads(server, jpegs)
        read_counters = partial(read_server_counters, server)
        rates, cpu_ms = ({name: [] for name in workloads} for _ in range(2))
        for _ in range(rounds):
            for name, workload in workloads.items():
                measurement = generator.measure_closed_loop(
                    workload, caller_count, seconds, read_counters
                ).check()
                rates[name].append(measurement.rate)
                cpu_ms[name].append(1000 * measurement.counters["cpu"] / measurement.response_count)
        for name in workloads:
            rate = median(rates[name])
            ratio = rate / median(rates["`Grade`"])
            print(f"| {engine} | {name} | {rate:,.1f} | {ratio:.0%} | {median(cpu_ms[name]):.2f} |")

    print("| engine | transport | photos/s | of `Grade`'s | server's CPU ms/photo |")
    print("| --- " * 5 + "|")
    with LoadGenerator() as generator, tempfile.TemporaryDirectory() as directory:
        with ServerProcess(http_port=0) as server:
            compare_transports("bundled model", server, 8 * get_cpu_count())
        recording = record_outputs(checkpoint, jpegs, Path(directory))
        with start_fake_server("replay", recording, http_port=0) as server:
            compare_transports("fake", server, 64)


if __name__ == "__main__":
    typer.run(main)
