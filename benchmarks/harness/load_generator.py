"""Closed-loop and open-loop load on a loopback port.

A connection reaches one of a server's workers, chosen by hash, so each caller has its own. Times
come from `time.monotonic`, which all processes share.
"""

import asyncio
import multiprocessing
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from itertools import cycle, takewhile
from typing import NamedTuple, Self

import grpc
import numpy as np

from confabn.client import Client
from confabn.system.cpu import get_cpu_count
from confabn.system.event_loop import run_event_loop

WARMUP_SECONDS = 1
_CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]

_Send = Callable[..., Awaitable[object]]


class Workload(NamedTuple):
    port: int
    requests: Sequence[bytes]
    """Serialized in advance: gRPC messages, or complete HTTP requests."""
    method: str | None = None
    """The gRPC method, or None for HTTP."""


@dataclass
class LoadResult:
    latencies: list[float] = field(default_factory=list)
    completion_times: list[float] = field(default_factory=list)
    failure_latencies: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    """By gRPC status code, or by reason in a stream."""

    def merge(self, other: Self) -> None:
        self.latencies += other.latencies
        self.completion_times += other.completion_times
        self.failure_latencies += other.failure_latencies
        self.failures += other.failures

    def count_completions(self, start_time: float, end_time: float) -> int:
        return sum(start_time <= completion < end_time for completion in self.completion_times)

    def get_latency_ms(self, percentile: float) -> float:
        return 1000 * float(np.percentile(self.latencies, percentile))


class Measurement(NamedTuple):
    """One window of steady load."""

    seconds: float
    response_count: int
    counters: Counter[str]
    """The increase in the window of each counter that `read_counters` returns."""
    failures: Counter[str]

    @property
    def rate(self) -> float:
        return self.response_count / self.seconds

    def check(self) -> Self:
        if self.failures or not self.response_count:
            raise RuntimeError(f"{self.response_count} responses, and failures: {self.failures}")
        return self


class LoadGenerator:
    """Runs callers in several processes, because one interpreter can't saturate a fast server."""

    def __init__(self, process_count: int | None = None) -> None:
        self._process_count = process_count or max(1, get_cpu_count() // 4)
        context = multiprocessing.get_context("spawn")
        barrier = context.Barrier(self._process_count)
        self._pool = ProcessPoolExecutor(self._process_count, context, _wait_for_peers, [barrier])
        self._starting = [self._pool.submit(int) for _ in range(self._process_count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def measure_closed_loop(
        self,
        workload: Workload,
        caller_count: int,
        seconds: float,
        read_counters: Callable[[], dict[str, float]] = dict,
    ) -> Measurement:
        """Each caller sends its next request as soon as it has a response."""
        groups = np.array_split(range(caller_count), min(caller_count, self._process_count))
        tasks = [(_run_callers, workload, len(group)) for group in groups]
        return self._measure(tasks, seconds, read_counters)

    def measure_stream(
        self,
        address: str,
        photos: Sequence[bytes],
        seconds: float,
        read_counters: Callable[[], dict[str, float]],
        **options: object,
    ) -> Measurement:
        """One `Client.grade_stream` call, to which `options` are passed."""
        return self._measure([(_run_stream, address, photos, options)], seconds, read_counters)

    def _measure(
        self, tasks: list[tuple], seconds: float, read_counters: Callable[[], dict[str, float]]
    ) -> Measurement:
        for future in self._starting:
            future.result()
        stop_time = time.monotonic() + WARMUP_SECONDS + seconds + 0.2
        futures = [self._pool.submit(*task, stop_time) for task in tasks]
        time.sleep(WARMUP_SECONDS)
        before, start_time = read_counters(), time.monotonic()
        time.sleep(max(0, min(seconds, stop_time - 0.2 - start_time)))
        counters, end_time = Counter(read_counters()), time.monotonic()
        counters.subtract(before)
        result = LoadResult()
        for future in futures:
            result.merge(future.result())
        response_count = result.count_completions(start_time, end_time)
        return Measurement(end_time - start_time, response_count, counters, result.failures)


def run_sequential_calls(workload: Workload) -> LoadResult:
    """One caller sends each request once."""
    result = LoadResult()

    async def run() -> None:
        async with _connect(workload) as send:
            for request in workload.requests:
                await _time_call(send, request, time.monotonic(), result)

    run_event_loop(run())
    return result


def run_open_loop(
    workload: Workload,
    rate: float,
    request_count: int,
    *,
    seed: int = 0,
    timeout: float | None = None,
    connection_count: int = 16,
) -> LoadResult:
    """Poisson arrivals over gRPC, fixed by `seed`. Latency counts from each scheduled arrival.

    `completion_times` are relative to the start.
    """
    intervals = np.random.default_rng(seed).exponential(1, request_count)
    offsets = intervals.cumsum() / intervals.sum() * request_count / rate
    result = LoadResult()

    async def run() -> None:
        async with AsyncExitStack() as stack:
            senders = [
                await stack.enter_async_context(_connect(workload)) for _ in range(connection_count)
            ]
            start_time = time.monotonic()
            async with asyncio.TaskGroup() as calls:
                for arrival_time, send, request in zip(
                    start_time + offsets, cycle(senders), cycle(workload.requests)
                ):
                    await asyncio.sleep(arrival_time - time.monotonic())
                    calls.create_task(
                        _time_call(send, request, arrival_time, result, timeout=timeout)
                    )
        result.completion_times = [end_time - start_time for end_time in result.completion_times]

    run_event_loop(run())
    return result


def serialize_http_request(path: str, body: bytes, **headers: object) -> bytes:
    lines = [f"POST {path} HTTP/1.1", "host: localhost", f"content-length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def _wait_for_peers(barrier) -> None:
    barrier.wait()


def _run_callers(workload: Workload, caller_count: int, stop_time: float) -> LoadResult:
    result, requests = LoadResult(), cycle(workload.requests)

    async def run_caller() -> None:
        async with _connect(workload) as send:
            while (now := time.monotonic()) < stop_time:
                await _time_call(send, next(requests), now, result)

    async def run() -> None:
        await asyncio.gather(*(run_caller() for _ in range(caller_count)))

    run_event_loop(run())
    return result


def _run_stream(
    address: str, photos: Sequence[bytes], options: dict[str, object], stop_time: float
) -> LoadResult:
    result, inputs = LoadResult(), takewhile(lambda _: time.monotonic() < stop_time, cycle(photos))
    with Client(address) as client:
        for outcome in client.grade_stream(inputs, **options):
            if outcome.error:
                result.failures[outcome.error.reason] += 1
            else:
                result.completion_times.append(time.monotonic())
    return result


async def _time_call(
    send: _Send, request: bytes, start_time: float, result: LoadResult, **options: object
) -> None:
    try:
        await send(request, **options)
    except grpc.RpcError as error:
        result.failures[error.code().name] += 1
        result.failure_latencies.append(time.monotonic() - start_time)
    else:
        result.completion_times.append(now := time.monotonic())
        result.latencies.append(now - start_time)


@asynccontextmanager
async def _connect(workload: Workload) -> AsyncIterator[_Send]:
    if workload.method:
        address = f"127.0.0.1:{workload.port}"
        async with grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS) as channel:
            await asyncio.wait_for(channel.channel_ready(), 60)
            yield channel.unary_unary(workload.method)
        return
    reader, writer = await asyncio.open_connection("127.0.0.1", workload.port)

    async def send_http_request(request: bytes) -> None:
        writer.write(request)
        headers = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"\ncontent-length: (\d+)", headers)[1]))
        if not headers.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(body)

    with closing(writer):
        yield send_http_request
