"""confabn against a tuned Triton, on the same 512×512 JPEGs and callers, in interleaved rounds.

    python -m benchmarks.serving PHOTOS --triton PREFIX [--engine real|fake]

With the real engine, both run the same OpenVINO graph. With the fake engine, both replay the
model's recorded outputs, so only the host's work is left, and Triton's ensemble is first tuned on
this machine. Triton returns raw outputs, where confabn returns full assessments. For --triton, see
baselines/triton.py. The callers share the machine with the servers, so keep it otherwise idle.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import typer

from benchmarks.baselines import triton as triton_server
from benchmarks.baselines.decoders import DECODERS
from benchmarks.baselines.triton import EnsembleConfig, TritonProcess, serialize_infer_request
from benchmarks.baselines.triton_tuning import tune_ensemble
from benchmarks.harness.charts import draw_bars
from benchmarks.harness.component_timing import describe_components
from benchmarks.harness.fake_engine import record_outputs, start_fake_server
from benchmarks.harness.load_generator import (
    LoadGenerator,
    LoadResult,
    Measurement,
    Workload,
    run_open_loop,
    run_sequential_calls,
)
from benchmarks.harness.photos import load_jpegs
from benchmarks.harness.server_counters import get_cpu_seconds
from confabn.checkpoints.loader import find_checkpoint, read_checkpoint
from confabn.system.cpu import get_cpu_count
from tests.support.load import GRADE, MODEL_INFER, serialize_grade_request
from tests.support.server_process import ServerProcess, list_process_tree

OPEN_LOOP_UTILIZATION = 0.7
"""The open loop's rate, as a fraction of the slowest server's closed-loop rate."""


class EngineKind(StrEnum):
    REAL = "real"
    FAKE = "fake"


class Phase(StrEnum):
    CLOSED_LOOP = "closed-loop"
    ONE_CALLER = "one-caller"
    OPEN_LOOP = "open-loop"


class Candidate(NamedTuple):
    name: str
    start: Callable[[], AbstractContextManager[ServerProcess | TritonProcess]]


@dataclass(frozen=True)
class Comparison:
    checkpoint: Path
    photos: list[bytes]
    triton_prefix: Path
    directory: Path
    generator: LoadGenerator
    caller_count: int
    seconds: float

    def list_real_candidates(self) -> Iterator[Candidate]:
        # These import torch and OpenVINO, which the load generator's processes don't need.
        from confabn.engines.openvino.conversion import convert
        from confabn.engines.openvino.runtime import has_vnni, ov

        shutil.copy(self.checkpoint, self.directory)
        yield Candidate("confabn", partial(ServerProcess, models=self.directory))
        checkpoint, graph = read_checkpoint(self.checkpoint), self.directory / "graph.xml"
        size, use_int8 = checkpoint.card.input_size, checkpoint.card.allows_int8 and has_vnni()
        ov.save_model(convert(checkpoint.data, size, use_int8), graph, compress_to_fp16=False)
        cpu_count = get_cpu_count()
        for goal, instance_count, thread_count in ("rate", cpu_count, 1), ("latency", 2, cpu_count):
            models = triton_server.build_openvino_model(
                graph, size, DECODERS[-1], instance_count, thread_count
            )
            start = partial(triton_server.run_triton, self.triton_prefix, models)
            yield Candidate(f"Triton for {goal}", start)

    def list_fake_candidates(
        self, worker_counts: Sequence[int], decoders: Sequence[str], config: EnsembleConfig | None
    ) -> Iterator[Candidate]:
        recording = record_outputs(self.checkpoint, self.photos, self.directory)
        size = read_checkpoint(self.checkpoint).card.input_size
        for count in worker_counts:
            start = partial(start_fake_server, "replay", recording, workers=count)
            yield Candidate(f"confabn --workers {count}", start)

        def start_ensemble(config: EnsembleConfig) -> AbstractContextManager[TritonProcess]:
            models = triton_server.build_ensemble(recording, size, config)
            return triton_server.run_triton(self.triton_prefix, models)

        def measure_rate(config: EnsembleConfig) -> float:
            with start_ensemble(config) as server:
                return self.measure_closed_loop(server).rate

        def start_tuned_ensemble() -> AbstractContextManager[TritonProcess]:
            initial = EnsembleConfig(decoders[0], get_cpu_count(), 4, 1)
            best = config or tune_ensemble(initial, decoders, measure_rate)
            print(f"Triton runs with --ensemble '{json.dumps(best._asdict())}'\n")
            return start_ensemble(best)

        yield Candidate("Triton ensemble", start_tuned_ensemble)

    def build_workload(self, server: ServerProcess | TritonProcess) -> Workload:
        if isinstance(server, TritonProcess):
            return Workload(server.port, [*map(serialize_infer_request, self.photos)], MODEL_INFER)
        requests = [serialize_grade_request(photo, no_scan=True) for photo in self.photos]
        return Workload(server.port, requests, GRADE)

    def measure_closed_loop(self, server: ServerProcess | TritonProcess) -> Measurement:
        return self.generator.measure_closed_loop(
            self.build_workload(server),
            self.caller_count,
            self.seconds,
            lambda: {"cpu": get_cpu_seconds(list_process_tree(server.process))},
        ).check()


def run_interleaved[T](
    names: Sequence[str], round_count: int, measure: Callable[[str, int], T]
) -> dict[str, list[T]]:
    """Every server runs in each round, so that drift in the machine's speed affects all equally."""
    results: dict[str, list[T]] = {name: [] for name in names}
    for round_index in range(round_count):
        for name in names[:: -1 if round_index % 2 else 1]:
            results[name].append(result := measure(name, round_index))
            if result.failures:
                raise RuntimeError(f"{name} failed calls: {result.failures}")
    return results


def format_range(values: list[float], digits: int = 0) -> str:
    return f"**{median(values):.{digits}f}** ({min(values):.{digits}f} to {max(values):.{digits}f})"


def format_percentile(results: list[LoadResult], percentile: float) -> str:
    """Over the calls of all rounds, followed by the range of single rounds."""
    pooled = LoadResult()
    for result in results:
        pooled.merge(result)
    values = [result.get_latency_ms(percentile) for result in results]
    return f"**{pooled.get_latency_ms(percentile):.1f}** ({min(values):.1f} to {max(values):.1f})"


def main(
    photos: Path,
    triton: Annotated[Path, typer.Option(help="The environment that has Triton's wheel.")],
    engine: EngineKind = EngineKind.REAL,
    model: str = "corrosion",
    server: Annotated[
        list[str] | None, typer.Option(help="Run only servers whose name contains this.")
    ] = None,
    phase: list[Phase] | None = None,
    workers: Annotated[list[int] | None, typer.Option(help="With the fake engine.")] = None,
    decoder: Annotated[list[str] | None, typer.Option(help=f"Tune over {DECODERS}.")] = None,
    ensemble: Annotated[str | None, typer.Option(help="A config in JSON, to skip tuning.")] = None,
    callers: Annotated[int | None, typer.Option(help="Each has its own connection.")] = None,
    rounds: int = 5,
    seconds: Annotated[float, typer.Option(help="Per closed-loop round.")] = 4,
    requests: Annotated[int, typer.Option(help="Per open-loop round.")] = 400,
    rate: Annotated[float | None, typer.Option(help="The open loop's photos/s.")] = None,
    chart: Path | None = None,
) -> None:
    phases, is_real = set(phase or Phase), engine is EngineKind.REAL
    if chart or (Phase.OPEN_LOOP in phases and not rate):
        phases.add(Phase.CLOSED_LOOP)
    checkpoint, jpegs = find_checkpoint(model).resolve(), load_jpegs(photos, (512, 512), 40)
    caller_count = callers or (8 * get_cpu_count() if is_real else min(32 * get_cpu_count(), 192))
    columns: dict[str, dict[str, str]] = {}

    def add_column[T](
        title: str, results: dict[str, list[T]], format_cell: Callable[[list[T]], str]
    ) -> None:
        columns[title] = {name: format_cell(samples) for name, samples in results.items()}

    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        generator = stack.enter_context(LoadGenerator())
        comparison = Comparison(
            checkpoint, jpegs, triton.resolve(), directory, generator, caller_count, seconds
        )
        if is_real:
            candidates = list(comparison.list_real_candidates())
        else:
            config = EnsembleConfig(**json.loads(ensemble)) if ensemble else None
            worker_counts, decoders = workers or (1, 2), decoder or DECODERS
            candidates = list(comparison.list_fake_candidates(worker_counts, decoders, config))
        servers = {
            candidate.name: stack.enter_context(candidate.start())
            for candidate in candidates
            if not server or any(pattern in candidate.name for pattern in server)
        }
        if not servers:
            names = [candidate.name for candidate in candidates]
            raise typer.BadParameter(f"--server {server} matches none of {names}.")
        workloads = {name: comparison.build_workload(process) for name, process in servers.items()}
        for workload in workloads.values():
            generator.measure_closed_loop(workload, caller_count, 0)  # Only the warm-up runs.
        interleave = partial(run_interleaved, list(servers), rounds)

        if Phase.CLOSED_LOOP in phases:
            measurements = interleave(lambda name, _: comparison.measure_closed_loop(servers[name]))
            rates = {name: [run.rate for run in runs] for name, runs in measurements.items()}
            cpu_ms = {
                name: [1000 * run.counters["cpu"] / run.response_count for run in runs]
                for name, runs in measurements.items()
            }
            add_column(f"photos/s, {caller_count} callers", rates, partial(format_range, digits=1))
            add_column("CPU ms/photo", cpu_ms, partial(format_range, digits=2))
            median_rates = {name: median(values) for name, values in rates.items()}
            rate = rate or OPEN_LOOP_UTILIZATION * min(median_rates.values())
        if Phase.ONE_CALLER in phases:
            results = interleave(lambda name, _: run_sequential_calls(workloads[name]))
            add_column("p50 ms, one caller", results, partial(format_percentile, percentile=50))
        if Phase.OPEN_LOOP in phases:
            results = interleave(
                lambda name, seed: run_open_loop(workloads[name], rate, requests, seed=seed)
            )
            for percentile in (50, 99):
                format_cell = partial(format_percentile, percentile=percentile)
                add_column(f"p{percentile} ms at {rate:.1f}/s", results, format_cell)

    print(f"| server | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for name in servers:
        print(f"| {name} | {' | '.join(cells[name] for cells in columns.values())} |")
    if is_real:
        print(f"\n{describe_components(read_checkpoint(checkpoint), jpegs)}")
    if chart:
        draw_bars(chart, "photos/s", median_rates)


if __name__ == "__main__":
    typer.run(main)
