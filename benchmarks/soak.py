"""Valid and malformed photos through every RPC, with scans, resets, model swaps and SIGKILLs.

    python -m benchmarks.soak [--photos 50000] [--workers 3] [--kill-interval 20]

Every photo must get exactly one result, its own, every gauge must end at 0, and memory must grow by
at most 5% from the second fifth of the run to the last. A restart resets a process's memory, so
worker 0 is never killed, and it and the supervisor are each held to that bound too. To hold the
engine to it, run with --kill-interval 0, which kills nothing.
"""

import asyncio
import hashlib
import itertools
import random
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import psutil
import typer

from confabn.checkpoints.card import ScanConfig
from confabn.client import AsyncClient, Client, GradingError, Outcome
from tests.support.color_model import (
    get_photo_number,
    make_color_checkpoint,
    make_numbered_photo,
    make_solid_photo,
    write_color_model,
)
from tests.support.fake_server import POISON_COLOR
from tests.support.malformed_files import make_malformed_files
from tests.support.misbehaving_clients import open_stalled_calls, send_oversized_batch
from tests.support.server_process import LOAD_GAUGES, ServerProcess, wait_until
from tests.support.tcp_proxy import TcpProxy

MAX_PHOTO_BYTES = 2**20
MAX_MEMORY_GROWTH = 1.05
MODEL_CHOICES = ["", "", "", ["color", "scanning"]]


class Sample(NamedTuple):
    photo: bytes
    expected: int | str
    """The photo's number, or the reason for its rejection."""


@dataclass
class SoakStats:
    sent_count: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    mismatches: Counter[str] = field(default_factory=Counter)
    versions: set[str] = field(default_factory=set)
    events: Counter[str] = field(default_factory=Counter)
    pss_megabytes: dict[str, list[float]] = field(
        default_factory=lambda: defaultdict(list), repr=False
    )

    @property
    def is_clean(self) -> bool:
        return not self.mismatches and self.outcomes.total() == self.sent_count


def make_samples() -> list[Sample]:
    """Most photos are tiny, so that the server's time goes to its own logic, not to decoding."""
    samples = []
    for number in range(1024):
        size = (32, 24) if number % 23 else (640, 480)
        photo = make_numbered_photo(number, "JPEG" if number % 3 else "PNG", size)
        samples.append(Sample(photo, number))
    return [
        *samples,
        *10 * [Sample(*entry) for entry in make_malformed_files()],
        Sample(make_solid_photo(POISON_COLOR), "INTERNAL"),
        Sample(bytes(MAX_PHOTO_BYTES + 1), "PHOTO_TOO_MANY_BYTES"),
    ]


def compute_version(checkpoint: bytes) -> str:
    return hashlib.sha256(checkpoint).hexdigest()[:12]


class SoakRunner:
    def __init__(self, server: ServerProcess, photo_count: int) -> None:
        self.stats = SoakStats()
        self._server, self._photo_count = server, photo_count
        self._rng = random.Random(0)
        self._samples = make_samples()
        self._kill_lock = asyncio.Lock()
        """Held from a kill until the restart, and by callers that don't retry."""

    async def send_unary_calls(self, client: AsyncClient) -> None:
        while samples := self._draw_samples(1):
            timeout = self._rng.uniform(0, 0.02) if self._rng.random() < 0.2 else None
            models = self._rng.choice(MODEL_CHOICES) or ["color"]
            try:
                call = client.grade(samples[0].photo, model=models)
                outcome = Outcome("", await asyncio.wait_for(call, timeout))
            except GradingError as error:
                outcome = Outcome("", error=error)
            except TimeoutError:
                self.stats.outcomes["cancelled"] += 1
                continue
            self._check_outcomes(samples, [outcome])

    async def send_batches(self, client: AsyncClient) -> None:
        while samples := self._draw_samples(self._rng.randint(1, 60)):
            await self._send_batch(client, samples, self._rng.choice(MODEL_CHOICES))

    async def send_streams(self, client: AsyncClient, proxy: TcpProxy) -> None:
        while samples := self._draw_samples(120):
            ending = self._rng.choice(["cancelled", "reset", "completed"])
            fault_index, outcomes = self._rng.randint(1, 100), []
            stream = client.grade_stream(
                [sample.photo for sample in samples],
                model=self._rng.choice(MODEL_CHOICES),
                overlay=fault_index < 5,
            )
            async for outcome in stream:
                outcomes.append(outcome)
                if len(outcomes) == fault_index and ending == "reset":
                    proxy.reset_connections()
                elif len(outcomes) == fault_index and ending == "cancelled":
                    self.stats.outcomes["cancelled"] += len(samples) - fault_index
                    del samples[fault_index:]
                    await stream.aclose()
            self.stats.events[f"streams {ending}"] += 1
            self._check_outcomes(samples, outcomes)

    async def run_misbehaving_clients(self, slow_proxy: TcpProxy) -> None:
        """They send nothing, too much, or too slowly. Their photos are not counted."""
        address = self._server.address

        def run_round() -> None:
            with open_stalled_calls(address, 150), open_stalled_calls(address, 150, "GradeStream"):
                assert send_oversized_batch(address, 2 * MAX_PHOTO_BYTES) == "TOO_MANY_PHOTOS"
                with Client(slow_proxy.address, timeout=1) as client, suppress(GradingError):
                    client.grade(bytes(MAX_PHOTO_BYTES))

        while self.stats.sent_count < self._photo_count:
            async with self._kill_lock:
                await asyncio.to_thread(run_round)
            self.stats.events["rounds of misbehaving clients"] += 1
            await self._wait_for_photos(max(10_000, self._photo_count // 30))

    async def kill_processes(self, mean_interval: float) -> None:
        """Kills the engine and a random worker alternately, but never worker 0."""
        server = self._server
        for role in itertools.cycle(("worker", "engine")):
            await asyncio.sleep(mean_interval * self._rng.uniform(0.5, 1.5))
            if self.stats.sent_count == self._photo_count:
                return
            async with self._kill_lock:
                processes = server.list_children(role)
                process = self._rng.choice(processes[1:] if role == "worker" else processes)
                start_count = len(server.get_log_records("Process started."))
                process.kill()
                self.stats.events[f"{role} kills"] += 1
                await asyncio.to_thread(
                    wait_until,
                    lambda count=start_count: server.get_log_records("Process started.")[count:],
                )

    async def swap_models(self, path: Path, checkpoints: list[bytes]) -> NoReturn:
        for checkpoint in itertools.cycle(checkpoints[::-1]):
            path.write_bytes(checkpoint)
            version = compute_version(checkpoint)
            while not await asyncio.to_thread(
                self._server.get_metric, "confabn_model_info", version=version
            ):
                await asyncio.sleep(0.5)
            self.stats.events["model swaps"] += 1
            await self._wait_for_photos(max(2000, self._photo_count // 100))

    async def sample_memory(self) -> NoReturn:
        server, history = self._server, self.stats.pss_megabytes
        survivors = {}
        if workers := server.list_children("worker"):
            survivors = {"supervisor": psutil.Process(server.process.pid), "worker 0": workers[0]}

        def record_sample() -> None:
            history["process tree"].append(server.pss_megabytes)
            for name, process in survivors.items():
                history[name].append(process.memory_full_info().pss / 1e6)

        while True:
            if not self._kill_lock.locked():  # A missing process would lower the total.
                await asyncio.to_thread(record_sample)
            await asyncio.sleep(0.5)

    async def _send_batch(
        self, client: AsyncClient, samples: list[Sample], model: str | list[str]
    ) -> None:
        photos = [sample.photo for sample in samples]
        outcomes = list((await client.grade_batch(photos, model=model)).outcomes)
        self._check_outcomes(samples, outcomes)

    def _draw_samples(self, max_count: int) -> list[Sample]:
        count = min(max_count, self._photo_count - self.stats.sent_count)
        self.stats.sent_count += count
        return self._rng.choices(self._samples, k=count)

    def _check_outcomes(self, samples: list[Sample], outcomes: list[Outcome]) -> None:
        for sample, outcome in zip(samples, outcomes, strict=True):
            if assessment := outcome.assessment:
                self.stats.versions.add(assessment.model_version)
            actual = set(map(get_photo_number, outcome.assessments)) or {outcome.error.reason}
            if actual == {sample.expected}:
                self.stats.outcomes["graded" if assessment else "rejected"] += 1
            else:
                self.stats.mismatches[f"expected {sample.expected}, got {actual}"] += 1

    async def _wait_for_photos(self, count: int) -> None:
        target_count = min(self.stats.sent_count + count, self._photo_count)
        while self.stats.sent_count < target_count:
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.1)


async def run_soak(photo_count: int, worker_count: int = 1, kill_interval: float = 0) -> SoakStats:
    """`kill_interval` is the mean seconds from a restart to the next kill. 0 disables kills."""
    checkpoints = [make_color_checkpoint(data_credit=credit) for credit in "ab"]
    command = [sys.executable, "-m", "tests.support.fake_server", "flaky", "serve"]
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        model_path = Path(directory, "color.pt")
        model_path.write_bytes(checkpoints[0])
        scan = ScanConfig(tile_side=160, max_tiles=12)
        write_color_model(Path(directory), "scanning", scan=scan)
        server = stack.enter_context(
            ServerProcess(
                command,
                models=directory,
                default_model="color",
                max_photo_bytes=MAX_PHOTO_BYTES,
                workers=worker_count,
            )
        )
        runner = SoakRunner(server, photo_count)
        proxy = stack.enter_context(TcpProxy(server.port))
        slow_proxy = stack.enter_context(TcpProxy(server.port, bytes_per_second=200_000))
        async with (
            AsyncClient(server.address) as client,
            AsyncClient(proxy.address) as proxied_client,
        ):
            background = asyncio.gather(
                runner.swap_models(model_path, checkpoints), runner.sample_memory()
            )
            await asyncio.gather(
                *(runner.send_unary_calls(client) for _ in range(3 * worker_count)),
                *(runner.send_batches(client) for _ in range(2)),
                runner.send_streams(proxied_client, proxy),
                runner.run_misbehaving_clients(slow_proxy),
                *([runner.kill_processes(kill_interval)] if kill_interval else []),
            )
            background.cancel()
            with suppress(asyncio.CancelledError):
                await background
        for gauge in LOAD_GAUGES:
            wait_until(lambda gauge=gauge: server.get_metric(gauge) == 0, 30)
        events = runner.stats.events
        expected_error_count = len(server.get_log_records("A batch failed."))
        expected_error_count += events["worker kills"] + events["engine kills"]
        events["errors logged"] = server.log.count('"ERROR"') - expected_error_count
        events["scans"] = int(
            server.get_metric("confabn_stage_duration_seconds_count", stage="scan")
        )
    assert runner.stats.versions <= set(map(compute_version, checkpoints))
    return runner.stats


def main(photos: int = 50_000, workers: int = 3, kill_interval: float = 20) -> None:
    if workers == 1 and kill_interval:
        raise typer.BadParameter("--workers 1 has no child to kill. Add --kill-interval 0.")
    stats = asyncio.run(run_soak(photos, workers, kill_interval))
    print(f"{stats.sent_count:,} photos: {dict(stats.outcomes)}")
    print(f"Mismatches: {dict(stats.mismatches)}\n{dict(stats.events)}")
    has_passed = stats.is_clean and not stats.events["errors logged"]
    for name, samples in stats.pss_megabytes.items():
        medians = [round(float(np.median(part)), 1) for part in np.array_split(samples, 5)]
        print(f"PSS in each fifth of the run, MB, {name}: {medians}")
        has_passed &= medians[-1] <= MAX_MEMORY_GROWTH * medians[1]
    if not has_passed:
        raise SystemExit("The soak failed.")


if __name__ == "__main__":
    typer.run(main)
