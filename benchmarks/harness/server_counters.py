"""A server's cumulative counters, for `LoadGenerator` to subtract across a window."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from tests.support.server_process import ServerProcess, list_process_tree


def get_cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    cpu_seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            cpu_seconds += sum(process.cpu_times()[:2])
    return cpu_seconds


def read_server_counters(server: ServerProcess) -> dict[str, float]:
    """`worker_cpu` and `engine_cpu` are 0 for a single process. `cpu` covers the process tree."""
    scrape = server.scrape_metrics()
    return {
        "photos": scrape.sum_samples("confabn_photos_total", outcome="graded"),
        "views": scrape.sum_samples("confabn_batch_size_sum"),
        "batches": scrape.sum_samples("confabn_batch_size_count"),
        "engine_busy": scrape.sum_samples("confabn_engine_busy_seconds_total"),
        "cpu": get_cpu_seconds(list_process_tree(server.process)),
        "worker_cpu": get_cpu_seconds(server.list_children("worker")),
        "engine_cpu": get_cpu_seconds(server.list_children("engine")),
    }
