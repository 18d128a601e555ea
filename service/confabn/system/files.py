"""Validation of output paths, and atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confabn.errors import ConfabnError


def check_output_path(path: Path, option: str, example: str, *other_suffixes: str) -> None:
    """Reject an unexpected suffix or an unwritable directory, before any work is done."""
    if path.suffix.lower() not in (Path(example).suffix, *other_suffixes):
        raise ConfabnError(f"{option} names a file to write, such as {example}, not {path}.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ConfabnError(
            f"Can't write in {path.parent}. Create it, or give {option} another directory."
        )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, and rename it to `path` if the block succeeds."""
    temp_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield temp_path
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)
