"""Lets each output fail alone, with its name in the message."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from confabn.errors import ConfabnError
from confabn.system.terminal import print_message


class OutputFailures:
    def __init__(self) -> None:
        self.names: list[Path | str] = []

    def call_guarded[*Arguments](
        self, name: Path | str, function: Callable[[*Arguments], object], *arguments: *Arguments
    ) -> None:
        """Report an error of the output `name` at once, and skip that output from then on.

        `BrokenPipeError` passes, as a reader that has left means that the run should stop.
        """
        if name in self.names:
            return
        try:
            function(*arguments)
        except BrokenPipeError:
            raise
        except (ConfabnError, OSError, sqlite3.OperationalError) as error:
            self.names.append(name)
            cause = getattr(error, "strerror", None) or str(error)
            print_message(f"Error: Can't write {name}: {cause.removesuffix('.')}.", "red")
