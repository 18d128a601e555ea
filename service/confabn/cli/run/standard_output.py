"""Writes and flushes each outcome to standard output, so an interrupted run loses none."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from confabn.assessment import Outcome
from confabn.cli.run.table import Table
from confabn.results.csv_format import CsvFormat
from confabn.results.file_format import RowEncoder
from confabn.results.geojson import GeoJsonFormat
from confabn.results.jsonl import JsonlFormat
from confabn.results.rows import Models, Row


def create_encoder(output_format: str, models: Models) -> RowEncoder:
    if output_format == "csv":
        return CsvFormat(models)
    return GeoJsonFormat() if output_format == "geojson" else JsonlFormat()


class StandardOutput:
    def __init__(self, formatter: Table | RowEncoder) -> None:
        self._formatter = formatter
        self.needs_rows = not isinstance(formatter, Table)
        settings = {"encoding": "utf-8", "newline": ""} if self.needs_rows else {}
        sys.stdout.reconfigure(errors="backslashreplace", **settings)  # type: ignore[union-attr]
        self._header = b"" if isinstance(formatter, Table) else formatter.encode_header()

    def write(self, outcome: Outcome, rows: Sequence[Row]) -> None:
        if isinstance(self._formatter, Table):
            _write_text(self._formatter.format_outcome(outcome))
        else:
            self._write_data(self._formatter.encode_rows(rows))

    def finish(self) -> None:
        if not isinstance(self._formatter, Table):
            self._write_data(self._formatter.encode_footer())

    def _write_data(self, data: bytes) -> None:
        header, self._header = self._header, b""
        _write_text((header + data).decode())


def _write_text(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError:
        # Otherwise Python's own flush fails at exit, and changes the exit status.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
