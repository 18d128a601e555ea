"""The server's peak memory under adverse load: python -m benchmarks.memory

Each case has a fresh server with default limits and a model that costs nothing. Linux only.
With --workers, the peak is the sum of each process's peak, which is an upper bound.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import typer

from confabn.client import Client
from confabn.v1 import grading_pb2 as pb
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.load import GRADE, serialize_grade_request
from tests.support.misbehaving_clients import open_stalled_calls, send_oversized_batch
from tests.support.server_process import ServerProcess
from tests.support.tcp_proxy import TcpProxy

SMALL_PHOTO = make_numbered_photo(1)


def send_concurrent_calls(address: str, request: bytes, count: int) -> Counter[str]:
    """Sends each call on its own connection, without retries, and counts the status codes."""

    def send_call(_: int) -> str:
        with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            return channel.unary_unary(GRADE).future(request).code().name

    with ThreadPoolExecutor(count) as threads:
        return Counter(threads.map(send_call, range(count)))


def send_frames(server: ServerProcess, bytes_per_second: float | None = None) -> Counter[str]:
    frame = {"width": 4000, "height": 3000, "pixel_format": "PIXEL_FORMAT_RGB"}
    photo = {"raw": {**frame, "data": bytes(36_000_000)}}
    request = pb.GradeRequest(photo=photo).SerializeToString()
    if bytes_per_second is None:
        return send_concurrent_calls(server.address, request, 80)
    with TcpProxy(server.port, bytes_per_second) as proxy:
        return send_concurrent_calls(proxy.address, request, 80)


def hold_idle_calls(server: ServerProcess) -> str:
    with (
        open_stalled_calls(server.address, 300),
        open_stalled_calls(server.address, 300, "GradeStream"),
    ):
        time.sleep(3)
    return "cancelled"


CASES: dict[str, Callable[[ServerProcess], object]] = {
    "80 frames of 36 MB, at 1 MB/s each": lambda server: send_frames(server, 1e6),
    "80 frames of 36 MB, at full speed": send_frames,
    "a batch of 240 MB of empty photos": lambda server: send_oversized_batch(
        server.address, 240 * 10**6
    ),
    "8 PNGs of 100 megapixels": lambda server: send_concurrent_calls(
        server.address, serialize_grade_request(make_numbered_photo(1, size=(10_000, 10_000))), 8
    ),
    "300 calls and 300 streams that send nothing": hold_idle_calls,
}


def measure_case(models: Path, name: str, worker_count: int) -> None:
    with (
        ServerProcess(models=models, workers=worker_count) as server,
        Client(server.address) as client,
    ):
        idle_megabytes, max_latency = server.rss_megabytes, 0.0
        with ThreadPoolExecutor() as threads:
            case = threads.submit(CASES[name], server)
            while not case.done():
                start_time = time.perf_counter()
                client.grade(SMALL_PHOTO)
                max_latency = max(max_latency, time.perf_counter() - start_time)
                time.sleep(0.2)
        growth = server.peak_rss_megabytes - idle_megabytes
        print(f"| {name} | {growth:,.0f} | {max_latency:.2f} | {case.result()} |", flush=True)


def main(workers: int = 1) -> None:
    print("| callers | peak over idle, MB | a small photo's max latency, s | status codes |")
    print("| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as directory:
        write_color_model(Path(directory))
        for name in CASES:
            measure_case(Path(directory), name, workers)


if __name__ == "__main__":
    typer.run(main)
