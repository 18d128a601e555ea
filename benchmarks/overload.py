"""Offers ten times the server's peak rate: python -m benchmarks.overload PHOTOS

Overloads alternate with measurements of the peak, which cancels drift in the machine's speed. Only
the second half of an overload counts, when the queue is full.
"""

from pathlib import Path

import numpy as np
import typer

from benchmarks.harness.load_generator import LoadGenerator, Workload, run_open_loop
from benchmarks.harness.photos import read_photos
from tests.support.load import GRADE, serialize_grade_request
from tests.support.server_process import ServerProcess


def main(photos: Path, seconds: float = 16) -> None:
    with ServerProcess() as server, LoadGenerator() as generator:
        requests = [*map(serialize_grade_request, read_photos(photos))]
        workload = Workload(server.port, requests, GRADE)

        def measure_peak_rate() -> float:
            return generator.measure_closed_loop(workload, 8, seconds / 2).check().rate

        peak_rates = [measure_peak_rate()]
        for timeout in (None, 2):
            offered_rate = 10 * peak_rates[-1]
            request_count = round(offered_rate * seconds)
            result = run_open_loop(workload, offered_rate, request_count, timeout=timeout)
            rate = result.count_completions(seconds / 2, seconds) / (seconds / 2)
            peak_rates.append(measure_peak_rate())
            print(
                f"Deadline {timeout}: {rate:.1f} photos/s under overload, "
                f"{rate / np.mean(peak_rates[-2:]):.0%} of the peak. "
                f"Rejected: {dict(result.failures)}, "
                f"after a median {1000 * np.median(result.failure_latencies):.0f} ms"
            )


if __name__ == "__main__":
    typer.run(main)
