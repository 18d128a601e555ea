"""Temporary tables on disk, for state that grows with the number of files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from confabn.errors import ConfabnError


def open_temporary_database(schema: str) -> sqlite3.Connection:
    """Return a connection with 2 MB of cache, for use by one thread at a time.

    Its file is in `TMPDIR` or /var/tmp, and disappears with the process, even after a SIGKILL.
    """
    connection = sqlite3.connect("", check_same_thread=False)
    connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -2000; {schema}")
    return connection


@contextmanager
def convert_database_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise ConfabnError(
            f"Can't keep the list of files in the temporary directory: {error}. "
            "Set TMPDIR to a directory with free space."
        ) from error
