"""Puts prometheus-client into multiprocess mode, in which each process writes to mapped files."""

import os
from pathlib import Path

from prometheus_client import multiprocess, values


def share_metrics(directory: Path, process_name: str) -> None:
    """Call it before any series is created.

    Files are named by `process_name` and not by pid, so a restarted process continues its
    predecessor's counters, and restarts add no files.
    """
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(directory)
    values.ValueClass = values.MultiProcessValue(lambda: process_name)


def clear_gauges(directory: Path, process_name: str) -> None:
    """For a process that has exited."""
    multiprocess.mark_process_dead(process_name, str(directory))
