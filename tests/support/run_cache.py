"""A file cache that lasts for one pytest run, and that its xdist workers share."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from confabn.system.files import write_atomically


def get_or_create(key: str, create: Callable[[], bytes]) -> bytes:
    """Outside pytest, whose conftest.py sets CONFABN_TEST_CACHE, nothing is cached."""
    if not (directory := os.environ.get("CONFABN_TEST_CACHE")):
        return create()
    path = Path(directory, hashlib.sha256(key.encode()).hexdigest())
    # The lock gives every worker the same bytes, which are the key of OpenVINO's cache.
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with write_atomically(path) as temp_path:
                temp_path.write_bytes(create())
    return path.read_bytes()
