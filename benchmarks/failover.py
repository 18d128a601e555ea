"""Two replicas behind a round-robin client. One is killed, and later the other is restarted.

python -m benchmarks.failover [--photos-per-phase 2000]
"""

import itertools
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import typer

from confabn.client import Client, GradingError
from tests.support.color_model import get_photo_number, make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, wait_until

PHOTOS = [make_numbered_photo(number) for number in range(1024)]


def run_failover(photos_per_phase: int) -> Counter[str]:
    stop = threading.Event()

    def generate_numbers(counts: Counter[str]) -> Iterator[int]:
        for number in itertools.cycle(range(len(PHOTOS))):
            if stop.wait(0.004):
                return
            counts["sent"] += 1
            yield number

    def send_unary_calls(client: Client) -> Counter[str]:
        counts = Counter()
        for number in generate_numbers(counts):
            try:
                counts["completed"] += get_photo_number(client.grade(PHOTOS[number])) == number
            except GradingError:
                counts["failed"] += 1
        return counts

    def send_stream(client: Client) -> Counter[str]:
        counts = Counter()
        outcomes = client.grade_stream(PHOTOS[number] for number in generate_numbers(counts))
        for number, outcome in zip(itertools.cycle(range(len(PHOTOS))), outcomes):
            counts["completed"] += get_photo_number(outcome.assessment) == number
        return counts

    def wait_for_photos(replica: ServerProcess, photo_count: float) -> None:
        target_count = replica.get_metric("confabn_levels_total") + photo_count
        wait_until(lambda: replica.get_metric("confabn_levels_total") >= target_count)

    def run_phase(*replicas: ServerProcess) -> None:
        for replica in replicas:
            wait_for_photos(replica, photos_per_phase / len(replicas))

    with ExitStack() as stack:
        models = write_color_model(Path(stack.enter_context(tempfile.TemporaryDirectory()))).parent

        def start_replica(port: int = 0) -> ServerProcess:
            return stack.enter_context(ServerProcess(models=models, port=port, drain_delay=1))

        first, second = start_replica(), start_replica()
        client = stack.enter_context(Client(f"ipv4:{first.address},{second.address}"))
        threads = stack.enter_context(ThreadPoolExecutor(6))
        stack.callback(stop.set)
        senders = [send_unary_calls] * 4 + [send_stream] * 2
        callers = [threads.submit(sender, client) for sender in senders]
        run_phase(first, second)
        first.process.kill()
        run_phase(second)
        first = start_replica(first.port)
        run_phase(first, second)
        second.process.terminate()
        exit_status = second.process.wait(60)
        run_phase(first, start_replica(second.port))
        stop.set()
        counts = sum((caller.result() for caller in callers), Counter())
    counts["lost"], counts["exit status"] = counts["sent"] - counts["completed"], exit_status
    return counts


def main(photos_per_phase: int = 2000) -> None:
    start_time = time.monotonic()
    counts = run_failover(photos_per_phase)
    print(f"{dict(counts)} in {time.monotonic() - start_time:.0f} s")
    if counts["lost"] or counts["exit status"]:
        raise SystemExit("The failover failed.")


if __name__ == "__main__":
    typer.run(main)
