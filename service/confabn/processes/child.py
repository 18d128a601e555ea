"""The entry point of every child process."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from confabn.processes.rpc import serve_rpc
from confabn.processes.shared_metrics import share_metrics
from confabn.system.event_loop import run_event_loop

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def run_child(
    name: str,
    create_target: Callable[[], object],
    connection: socket.socket,
    runtime_directory: Path,
    configure_logging: Callable[[], None] | None,
) -> NoReturn:
    """Serves the supervisor's calls to the object that `create_target` returns."""
    # Ctrl-C and systemd signal the whole process group, and only the supervisor may act on that.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    connection.set_inheritable(False)  # The supervisor detects this process's exit by its closing.
    if configure_logging:
        configure_logging()
    share_metrics(runtime_directory, name)

    def exit_with_supervisor() -> NoReturn:
        supervisor = multiprocessing.parent_process()
        assert supervisor is not None
        supervisor.join()
        kill_descendants(os.getpid())
        shutil.rmtree(runtime_directory, ignore_errors=True)
        os._exit(1)

    async def serve() -> None:
        await serve_rpc(create_target(), connection)
        exit_with_supervisor()

    threading.Thread(target=exit_with_supervisor, name="supervisor-watch", daemon=True).start()
    try:
        run_event_loop(serve())
    except Exception:
        logging.getLogger(__name__).exception("A process failed.", extra={"process_name": name})
    os._exit(1)  # An orderly exit would wait for hung threads.


def kill_descendants(pid: int) -> None:
    """An engine converts checkpoints in processes of its own."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
