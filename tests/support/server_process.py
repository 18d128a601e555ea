"""Runs `confabn serve` as a real process on loopback, and inspects it from outside."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from prometheus_client.parser import text_string_to_metric_families

LOAD_GAUGES = [
    f"confabn_{name}"
    for name in ("pending_photos", "pending_bytes", "decoding_bytes", "open_streams", "queue_depth")
]
"""All are 0 once every call has completed or been cancelled."""


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], object], timeout: float = 120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after timeout={timeout} seconds.")
        time.sleep(0.02)
    return result


def fetch_url(url: str) -> tuple[int, str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def make_clean_environment(**variables: str) -> dict[str, str]:
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("CONFABN_")
    }
    return inherited | variables


def make_server_environment(**settings: object) -> dict[str, str]:
    variables = {f"CONFABN_{name.upper()}": str(value) for name, value in settings.items()}
    return make_clean_environment(**variables)


def list_process_tree(root: subprocess.Popen) -> list[psutil.Process]:
    """`root` and then its descendants. Empty once `root` has exited."""
    with suppress(psutil.NoSuchProcess):
        if root.poll() is None:
            process = psutil.Process(root.pid)
            return [process, *process.children(recursive=True)]
    return []


def stop_process_tree(
    root: subprocess.Popen, stop_signal: int = signal.SIGKILL, timeout: float = 5
) -> None:
    """Signals `root`. Descendants get `timeout` seconds to remove their shared memory and exit."""
    processes = list_process_tree(root)
    root.send_signal(stop_signal)
    with suppress(TimeoutError):
        wait_until(lambda: not any(map(_is_running, processes)), timeout)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    root.wait()


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class MetricsScrape:
    def __init__(self, text: str) -> None:
        families = text_string_to_metric_families(text)
        self._samples = [sample for family in families for sample in family.samples]

    def sum_samples(self, name: str, **labels: str) -> float:
        return sum(
            sample.value
            for sample in self._samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


class ServerProcess:
    """Keyword arguments become settings. It is ready inside its `with` block."""

    def __init__(
        self, command=(sys.executable, "-m", "confabn", "serve"), cwd=None, **settings: object
    ) -> None:
        self.settings = {"port": 0, "metrics_port": 0, "drain_delay": 0} | settings
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=make_server_environment(**self.settings), stderr=log, cwd=cwd
            )

    def __enter__(self) -> Self:
        try:
            wait_until(lambda: self.get_log_records("Ready.") or self.process.poll() is not None)
            if not self.get_log_records("Ready."):
                raise RuntimeError(f"The server didn't start:\n{self.log}")
        except BaseException:
            self.close()
            raise
        ready = self.get_log_records("Ready.")[0]
        self.port, self.metrics_port = ready["port"], ready["metrics_port"]
        self.address = f"127.0.0.1:{self.port}"
        self.http_port = ready.get("http_port")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        stop_process_tree(self.process)
        self._directory.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def get_log_records(self, message: str) -> list[dict]:
        lines = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def get(self, path: str) -> tuple[int, str]:
        return fetch_url(f"http://127.0.0.1:{self.metrics_port}{path}")

    def scrape_metrics(self) -> MetricsScrape:
        return MetricsScrape(self.get("/metrics")[1])

    def get_metric(self, name: str, **labels: str) -> float:
        """The sum of the samples with this name and these labels."""
        return self.scrape_metrics().sum_samples(name, **labels)

    def list_children(self, role: str) -> list[psutil.Process]:
        """The live `worker` or `engine` processes, by index. Empty for a single process."""
        records = self.get_log_records("Process started.")
        pids = {record["index"]: record["pid"] for record in records if record["role"] == role}
        tree = {process.pid: process for process in list_process_tree(self.process)}
        return [tree[pid] for _, pid in sorted(pids.items()) if pid in tree]

    @property
    def rss_megabytes(self) -> float:
        """Summed over the process tree, so a shared page counts in each process that maps it."""
        return self._sum_megabytes(lambda process: process.memory_info().rss)

    @property
    def pss_megabytes(self) -> float:
        """Summed over the process tree, so a shared page counts once. Linux only."""
        return self._sum_megabytes(lambda process: process.memory_full_info().pss)

    @property
    def peak_rss_megabytes(self) -> float:
        """The sum of each process's peak since the previous reading. Linux only."""

        def reset_peak(process: psutil.Process) -> int:
            directory = Path(f"/proc/{process.pid}")
            peak = re.search(r"VmHWM:\s*(\d+)", (directory / "status").read_text())
            if not peak:
                raise psutil.ZombieProcess(process.pid)
            (directory / "clear_refs").write_text("5")
            return int(peak[1]) * 1024

        return self._sum_megabytes(reset_peak)

    def _sum_megabytes(self, get_bytes: Callable[[psutil.Process], int]) -> float:
        total_bytes = 0
        for process in list_process_tree(self.process):
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                total_bytes += get_bytes(process)
        return total_bytes / 1e6
