"""The host CPU time that would limit a GPU: python -m benchmarks.front_end PHOTOS

The real server runs with two workers and the fake engine, on the 512×512 JPEGs in PHOTOS. A
worker's overhead is its CPU time, minus decoding alone, minus that of a gRPC server that does
nothing. The goals are 0.5 ms of overhead per photo, and 0.05 ms per view in the engine process.
The latter falls as batches grow. A few cores can't fill a batch in 10 ms, as a GPU host does, so
also try --batch-seconds 0.1. Each figure is a median of rounds.
"""

import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path
from statistics import median

import grpc
import typer

from benchmarks.harness.fake_engine import record_outputs, start_fake_server
from benchmarks.harness.load_generator import LoadGenerator, Measurement, Workload
from benchmarks.harness.photos import load_jpegs
from benchmarks.harness.server_counters import read_server_counters
from confabn.checkpoints.loader import find_checkpoint, read_checkpoint
from confabn.imaging.decoding import decode_photo
from confabn.photo import PhotoInput
from confabn.system.memory import tune_allocator
from confabn.v1 import grading_pb2 as pb
from tests.support.load import GRADE, serialize_grade_request
from tests.support.server_process import ServerProcess

BATCH_SIZE = 32
RPCS = ("Grade", "GradeBatch", "GradeStream")


def measure_rpc(
    generator: LoadGenerator, server: ServerProcess, rpc: str, photos: list[bytes], seconds: float
) -> Measurement:
    """Its `response_count` is in photos."""
    read_counters = partial(read_server_counters, server)
    if rpc == "GradeStream":
        return measure_raw_stream(server, photos, seconds)
    if rpc == "Grade":
        workload = Workload(server.port, [*map(serialize_grade_request, photos)], GRADE)
        return generator.measure_closed_loop(workload, 64, seconds, read_counters)
    batch = pb.GradeBatchRequest(
        photos=[{"encoded": photos[index % len(photos)]} for index in range(BATCH_SIZE)]
    )
    workload = Workload(server.port, [batch.SerializeToString()], f"{GRADE}Batch")
    measurement = generator.measure_closed_loop(workload, 8, seconds, read_counters)
    # The server's count is exact at the window's edges, but the no-op handlers keep none.
    photo_count = measurement.counters["photos"] or BATCH_SIZE * measurement.response_count
    return measurement._replace(response_count=photo_count)


def measure_raw_stream(server: ServerProcess, photos: list[bytes], seconds: float) -> Measurement:
    """It bypasses `Client`, which would reject the no-op handler's responses."""
    requests = [
        pb.GradeStreamRequest(photo={"encoded": photo}).SerializeToString() for photo in photos
    ]
    before, start_time = read_server_counters(server), time.monotonic()
    inputs = takewhile(lambda _: time.monotonic() < start_time + seconds, cycle(requests))
    with grpc.insecure_channel(server.address) as channel:
        response_count = sum(1 for _ in channel.stream_stream(f"{GRADE}Stream")(inputs))
    counters = Counter(read_server_counters(server))
    counters.subtract(before)
    return Measurement(time.monotonic() - start_time, response_count, counters, Counter())


def measure_decode_ms(photos: list[bytes], input_size: int) -> float:
    start_time, inputs = time.thread_time(), photos * 4
    for photo in inputs:
        decode_photo(PhotoInput(photo), input_size)
    return 1000 * (time.thread_time() - start_time) / len(inputs)


def get_worker_ms(measurement: Measurement) -> float:
    return 1000 * measurement.counters["worker_cpu"] / measurement.check().response_count


def main(
    photos: Path,
    model: str = "corrosion",
    rounds: int = 5,
    seconds: float = 3,
    batch_seconds: float = 0.01,
) -> None:
    tune_allocator()  # As the server does.
    jpegs, checkpoint = load_jpegs(photos, (512, 512), 2 * BATCH_SIZE), find_checkpoint(model)
    input_size = read_checkpoint(checkpoint).card.input_size
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, LoadGenerator() as generator:
        recording = record_outputs(checkpoint, jpegs, Path(directory), batch_seconds)
        with (
            start_fake_server("replay", recording, workers=2) as server,
            start_fake_server("rpcs", recording, workers=2) as noop_server,
        ):
            for rpc in RPCS * rounds:
                measurement = measure_rpc(generator, server, rpc, jpegs, seconds)
                worker_ms, counters = get_worker_ms(measurement), measurement.counters
                grpc_ms = get_worker_ms(measure_rpc(generator, noop_server, rpc, jpegs, seconds))
                decode_ms = measure_decode_ms(jpegs, input_size)
                worker_cells = worker_ms, decode_ms, grpc_ms, worker_ms - decode_ms - grpc_ms
                engine_ms = 1000 * counters["engine_cpu"] / counters["views"]
                batch_size = counters["views"] / counters["batches"]
                rows[rpc].append((*worker_cells, engine_ms, batch_size))

    print(
        "| RPC | workers' ms/photo | decoding | gRPC | overhead | engine's ms/view | views/batch |"
    )
    print("| --- " * 7 + "|")
    for rpc, samples in rows.items():
        cells = (
            f"{median(column):.{digits}f}"
            for column, digits in zip(zip(*samples, strict=True), (2, 2, 2, 2, 3, 1), strict=True)
        )
        print(f"| `{rpc}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
