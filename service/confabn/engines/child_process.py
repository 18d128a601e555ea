"""Converts a checkpoint in a child process.

Loading and freezing a network hold the GIL for about a second. In the server's process, that
would stall every request to the models being served.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn


def start_module(module: str, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Runs `module` as a program, with this process's `sys.path` and a pipe as standard input."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the parent to act on.
        **options,
    )


def convert_in_child(module: str, checkpoint: bytes, arguments: Sequence[str]) -> bytes:
    """Runs `module` as a program, whose `__main__` block must call `run_child_main`."""
    with start_module(module, arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            converted, stderr = process.communicate(checkpoint)
        finally:
            process.kill()
    if process.returncode:
        raise RuntimeError(
            stderr.decode(errors="replace")
            or f"The conversion was killed (return code {process.returncode})."
        )
    return converted


def run_child_main(convert: Callable[..., bytes]) -> NoReturn:
    """Calls `convert` with stdin and the process's arguments, and writes the result to stdout."""
    sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), *sys.argv[1:]))
    sys.stdout.flush()
    os._exit(0)  # A normal exit would spend most of a second unloading torch.
