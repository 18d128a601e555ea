"""Which photos and videos a result file has rows for. The index is on disk, so memory is flat."""

import os
import pickle
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import groupby
from threading import Lock
from typing import Any, Literal, NamedTuple

from confabn.assessment import Outcome
from confabn.errors import Reason
from confabn.results.rows import Models, Row, parse_outcome
from confabn.system.database import open_temporary_database
from confabn.system.paths import format_path, parse_path

# Paths are as in the rows. `input_path` is this run's spelling, once the file has been listed.
_SCHEMA = """
CREATE TABLE files (
    id INTEGER PRIMARY KEY, real_path TEXT UNIQUE, path TEXT, size, row_count, final_row_count,
    status, error, input_path TEXT, is_regraded DEFAULT FALSE
);
CREATE INDEX files_by_path ON files (path);
CREATE TABLE rows (file_id INTEGER, data BLOB);
CREATE INDEX rows_by_file ON rows (file_id);
"""
_UPSERT = """
INSERT INTO files (real_path, path, size, row_count, final_row_count, status, error)
VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (real_path) DO UPDATE SET
    row_count = row_count + excluded.row_count,
    final_row_count = final_row_count + excluded.final_row_count,
    status = max(status, excluded.status)
RETURNING id
"""
_ENTRY_COLUMNS = "id, real_path, path, size, row_count, final_row_count, status, error"

KEY_FIELDS = (
    *("path", "real_path", "file_size", "frame_index", "end_of_video"),
    *("model", "model_version", "options", "error"),
)
"""The fields of a row that suffice to check and index it."""

Retention = Literal["keys", "rows", "rows_with_maps"]
"""What an index stores. `read_outcomes` needs the rows."""


class Status(IntEnum):
    """Of a file's rows, from best to worst."""

    GRADED = 0
    HAS_GAPS = 1
    """A video with a blurred stretch, which another attempt would have too."""
    FAILED = 2
    INCOMPLETE = 3
    """A model's row is missing, or the end of a video."""


class IndexEntry(NamedTuple):
    id: int
    real_path: str
    path: str
    size: int | None
    row_count: int
    status: Status
    error: str | None
    """The message, if the whole file failed."""


class ResultIndex:
    """Thread-safe."""

    def __init__(self, models: Models, retention: Retention = "keys") -> None:
        self._model_names, self._retention = list(models), retention
        self._database, self._lock = open_temporary_database(_SCHEMA), Lock()

    def add_rows(self, rows: Sequence[Row]) -> None:
        """`rows` belong to one photo or frame. Its other rows may come in another call."""
        row = rows[0]
        final_row_count = sum(row["end_of_video"] is not False for row in rows)
        error = row["error"]["message"] if row.get("error") and row["frame_index"] is None else None
        values = row["real_path"], row["path"], row["file_size"], len(rows), final_row_count
        with self._lock:
            status = max(map(_get_status, rows)).value
            (file_id,) = self._database.execute(_UPSERT, (*values, status, error)).fetchone()
            if self._retention == "rows":
                rows = [row | {"attention_map": None} for row in rows]
            if self._retention != "keys":
                self._database.execute(
                    "INSERT INTO rows VALUES (?, ?)", (file_id, pickle.dumps(rows))
                )

    def remove_entry(self, entry: IndexEntry) -> None:
        self._execute("DELETE FROM files WHERE id = ?", entry.id)

    def get_entry(self, real_path: str) -> IndexEntry | None:
        return next(self._select_entries("real_path = ?", format_path(real_path)), None)

    def find_entry(self, path: str, real_path: str, size: int | None) -> IndexEntry | None:
        """Also finds a file that was moved with its tree, by its relative path and size."""
        if entry := self.get_entry(real_path):
            return entry
        entries = self._select_entries(
            "path = ? AND size = ? AND input_path IS NULL", format_path(path), size
        )
        return next((entry for entry in entries if not os.path.lexists(entry.real_path)), None)

    def mark_listed(self, entry: IndexEntry, input_path: str, is_regraded: bool) -> None:
        query = "UPDATE files SET input_path = ?, is_regraded = ? WHERE id = ?"
        self._execute(query, format_path(input_path), is_regraded, entry.id)

    def list_kept_entries(self) -> Iterator[tuple[IndexEntry, str | None]]:
        """Yield each entry that this run doesn't grade again, with its input path if it has one."""
        query = (
            f"SELECT input_path, {_ENTRY_COLUMNS} FROM files "
            "WHERE id > ? AND NOT is_regraded ORDER BY id LIMIT 256"
        )
        last_id = 0
        while page := self._execute(query, last_id):
            for input_path, *values in page:
                yield self._parse_entry(values), input_path and parse_path(input_path)
            last_id = page[-1][1]

    def read_outcomes(self, entry: IndexEntry, photo_id: str) -> Iterator[Outcome]:
        """Yield the file's stored outcome, or a video's outcomes in the order of their frames."""
        blobs = self._execute("SELECT data FROM rows WHERE file_id = ?", entry.id)
        rows = [row for (data,) in blobs for row in pickle.loads(data)]
        rows.sort(key=lambda row: (_get_outcome_key(row), self._model_names.index(row["model"])))
        for _, group in groupby(rows, _get_outcome_key):
            yield parse_outcome(photo_id, list(group))

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _select_entries(self, condition: str, *values: object) -> Iterator[IndexEntry]:
        query = f"SELECT {_ENTRY_COLUMNS} FROM files WHERE {condition}"
        return map(self._parse_entry, self._execute(query, *values))

    def _parse_entry(self, values: Sequence[Any]) -> IndexEntry:
        file_id, real_path, path, size, row_count, final_row_count, status, error = values
        status = Status(status) if final_row_count == len(self._model_names) else Status.INCOMPLETE
        return IndexEntry(
            file_id, parse_path(real_path), parse_path(path), size, row_count, status, error
        )


def _get_status(row: Row) -> Status:
    if not (error := row.get("error")):
        return Status.GRADED
    return Status.HAS_GAPS if error["reason"] == Reason.VIDEO_BLURRED else Status.FAILED


def _get_outcome_key(row: Row) -> tuple[int, str]:
    """A video's error may have the index of the frame that was graded before it."""
    return row["frame_index"] or 0, row["error"]["message"] if row.get("error") else ""
