"""A server's throughput with each bundled model, on all the cores and GPUs of this machine.

    python -m benchmarks.gpu_serving [--photos DIRECTORY] [--workers N] [--engine ENGINE]

The 512×512 JPEGs come from --photos, or else are synthetic. The 4000×3000 JPEGs are synthetic. The
goal is 5,000 photos/s at 512×512, on one H100 with 16 cores, which the callers share.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import typer

from benchmarks.harness.load_generator import LoadGenerator, Measurement, Workload
from benchmarks.harness.photos import generate_jpegs, load_jpegs
from benchmarks.harness.server_counters import read_server_counters
from confabn.client import Client
from confabn.v1 import grading_pb2 as pb
from tests.support.load import GRADE, serialize_grade_request
from tests.support.server_process import ServerProcess

BATCH_SIZE = 16
CONNECTIONS_PER_WORKER = 4
"""The minimum. With fewer, the kernel's hash leaves some workers without a connection."""
COLUMNS = (
    "model",
    "load",
    "photos/s",
    "views/photo",
    "views/batch",
    "engine busy",
    "cores used",
    "CPU ms/photo",
    "workers' ms/photo",
    "engine's ms/view",
    "failures",
)


def measure_model(
    server: ServerProcess,
    generator: LoadGenerator,
    model: str,
    small_photos: list[bytes],
    large_photos: list[bytes],
    seconds: float,
) -> Iterator[tuple[str, Measurement]]:
    read_counters = partial(read_server_counters, server)
    min_callers = CONNECTIONS_PER_WORKER * int(server.get_metric("confabn_workers"))

    def measure_calls(method: str, requests: list[bytes], caller_count: int) -> Measurement:
        workload = Workload(server.port, requests, method)
        return generator.measure_closed_loop(workload, caller_count, seconds, read_counters)

    def measure_unary(photos: list[bytes], caller_count: int, no_scan: bool) -> Measurement:
        requests = [serialize_grade_request(photo, model, no_scan=no_scan) for photo in photos]
        return measure_calls(GRADE, requests, caller_count)

    batches = [
        pb.GradeBatchRequest(
            model=model,
            photos=[{"encoded": photo} for photo in small_photos[start : start + BATCH_SIZE]],
        ).SerializeToString()
        for start in range(0, len(small_photos), BATCH_SIZE)
    ]
    yield "512×512, `Grade`", measure_unary(small_photos, 3 * min_callers, no_scan=False)
    yield (
        f"512×512, `GradeBatch` of {BATCH_SIZE}",
        measure_calls(f"{GRADE}Batch", batches, min_callers),
    )
    yield (
        "512×512, one `Client.grade_stream`",
        generator.measure_stream(server.address, small_photos, seconds, read_counters, model=model),
    )
    yield "4000×3000, `no_scan`", measure_unary(large_photos, min_callers, no_scan=True)
    yield "4000×3000, scanned", measure_unary(large_photos, min_callers, no_scan=False)


def format_cells(measurement: Measurement, engine_count: int) -> list[str]:
    counters, seconds = measurement.counters, measurement.seconds

    def format_ratio(numerator: str, denominator: str, scale: int = 1, digits: int = 1) -> str:
        if not (counters[numerator] and counters[denominator]):
            return "n/a"
        return f"{scale * counters[numerator] / counters[denominator]:.{digits}f}"

    return [
        f"{counters['photos'] / seconds:,.0f}",
        format_ratio("views", "photos"),
        format_ratio("views", "batches"),
        f"{counters['engine_busy'] / seconds / engine_count:.0%}",
        f"{counters['cpu'] / seconds:.1f}",
        format_ratio("cpu", "photos", 1000, 2),
        format_ratio("worker_cpu", "photos", 1000, 2),
        format_ratio("engine_cpu", "views", 1000, 3),
        str(dict(measurement.failures) or 0),
    ]


def main(
    photos: Path | None = None,
    workers: int | None = None,
    engine: str = "cuda",
    model: list[str] | None = None,
    seconds: float = 2,
    generator_processes: int | None = None,
    max_pending_photos: int | None = None,
) -> None:
    settings = {"workers": workers or "", "max_pending_photos": max_pending_photos or ""}
    with (
        ServerProcess(engine=engine, **settings) as server,
        LoadGenerator(generator_processes) as generator,
    ):
        small_photos = load_jpegs(photos, (512, 512), 4 * BATCH_SIZE)
        large_photos = generate_jpegs((4000, 3000), 2)
        with Client(server.address) as client:
            engines = {info.name: info.engine for info in client.list_models().models}
        engine_count = len(server.list_children("engine")) or 1
        print(f"{server.get_metric('confabn_workers'):.0f} workers, engines {engines}\n")
        print(f"| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
        for name in model or engines:
            rows = measure_model(server, generator, name, small_photos, large_photos, seconds)
            for label, measurement in rows:
                cells = [name, label, *format_cells(measurement, engine_count)]
                print(f"| {' | '.join(cells)} |", flush=True)
        for line in server.log.splitlines():
            if '"WARNING"' in line or '"ERROR"' in line:
                print(line)


if __name__ == "__main__":
    typer.run(main)
