"""`--output`: a file of rows that survives a SIGKILL at any moment, and that a run can resume.

CSV and JSON Lines are appended to. Rows that can't be appended, because the format has a footer or
because they replace earlier rows, go to a journal in JSON Lines. Merging the journal replaces the
file atomically, and merging it twice changes nothing. So a photo never has two rows in the file.
"""

import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import Self

import filelock

from confabn.errors import ConfabnError
from confabn.results.csv_format import CsvFormat
from confabn.results.file_format import FileFormat, Record, RowEncoder
from confabn.results.geojson import GeoJsonFormat
from confabn.results.index import KEY_FIELDS, ResultIndex, Retention, Status
from confabn.results.jsonl import JsonlFormat
from confabn.results.rows import Models, Row, RunOptions
from confabn.system.files import check_output_path, write_atomically
from confabn.system.links import resolve_path
from confabn.system.paths import parse_path


class ResultFile:
    """A context manager, which holds the file's lock. Call `load` before `append`."""

    def __init__(self, path: Path, *, resume: bool) -> None:
        check_output_path(path, "--output", "results.csv", ".jsonl", ".geojson", ".parquet")
        if path.exists() and not path.is_file():
            raise ConfabnError(f"--output {path} is not a regular file. Give another name.")
        self.path, self._resume = path, resume
        self._real_path = resolve_path(path)
        self._journal_path = self._real_path.with_name(f"{self._real_path.name}.journal")
        self._open_files: dict[Path, FileIO] = {}

    def __enter__(self) -> Self:
        lock_path = self._real_path.with_name(f".{self._real_path.name}.lock")
        with ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(lock_path, blocking=False))
            except filelock.Timeout:
                raise ConfabnError(
                    f"Another run is writing {self.path}. Wait for it, or give another --output."
                ) from None
            stack.callback(_remove_lock_file, lock_path)
            stack.callback(self._close_files)
            for path in (self.path, self._journal_path):
                if _has_content(path) and not self._resume:
                    raise ConfabnError(
                        f"{path} exists, and --output replaces no file. "
                        "Add --resume to continue its run, or delete it, or give another name."
                    )
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def load(self, options: RunOptions, models: Models, retention: Retention) -> ResultIndex:
        """Check and index the existing rows, and repair what a killed run left."""
        self._options, self._models = options, models
        self._format = _create_format(self.path.suffix.lower(), options, models, retention)
        index = self._scan(self._real_path, self._format, retention)
        for temp_path in self._real_path.parent.glob(
            f".{glob.escape(self._real_path.name)}.*.part"
        ):
            temp_path.unlink()
        if self._merge_journal():
            index = self._scan(self._real_path, self._format, retention)
        return index

    def append(self, rows: Sequence[Row], is_replacement: bool) -> None:
        """`is_replacement` says that the file has earlier rows for the same photo or video."""
        if isinstance(self._format, CsvFormat | JsonlFormat) and not is_replacement:
            self._append_to(self._real_path, self._format, rows)
        else:
            self._append_to(self._journal_path, JsonlFormat(), rows)

    def finish(self) -> None:
        """Bring the file up to date, also after an interruption."""
        self._close_files()
        self._merge_journal()

    def _append_to(self, path: Path, encoder: RowEncoder, rows: Sequence[Row]) -> None:
        if not (file := self._open_files.get(path)):
            file = self._open_files[path] = FileIO(path, "a")
        offset = file.tell()
        data = (b"" if offset else encoder.encode_header()) + encoder.encode_rows(rows)
        try:
            while data:
                data = data[file.write(data) :]
        except BaseException:
            file.truncate(offset)  # A full disk or a signal must not leave a torn row.
            raise

    def _close_files(self) -> None:
        while self._open_files:
            self._open_files.popitem()[1].close()

    def _merge_journal(self) -> bool:
        """Return whether the file changed."""
        journal = JsonlFormat()
        replacements = self._scan(self._journal_path, journal, "keys")
        if has_rows := _has_content(self._journal_path):
            base_path = self._real_path if _has_content(self._real_path) else None
            with write_atomically(self._real_path) as temp_path, temp_path.open("wb") as file:
                self._format.write_merged(
                    file,
                    base_path,
                    lambda real_path: not replacements.get_entry(parse_path(real_path)),
                    (record.row for record in journal.read_records(self._journal_path)),
                )
                file.flush()
                os.fsync(file.fileno())  # The journal is deleted next.
                if base_path:
                    shutil.copymode(base_path, temp_path)
        self._journal_path.unlink(missing_ok=True)
        return has_rows

    def _scan(self, path: Path, file_format: FileFormat, retention: Retention) -> ResultIndex:
        """Index `path`. Cut off a torn last row, and the last photo or video if it lacks rows."""
        index = ResultIndex(self._models, retention)
        if not _has_content(path):
            return index
        is_appendable = isinstance(file_format, CsvFormat | JsonlFormat)
        real_path, start_offset, end_offset, row_count = "", 0, 0, 0
        try:
            for records in _group_by_frame(file_format.read_records(path)):
                rows = [self._check_row(path, record.row) for record in records]
                if rows[0]["real_path"] != real_path:
                    real_path, start_offset, row_count = rows[0]["real_path"], records[0].offset, 0
                end_offset = records[-1].offset + len(records[-1].data)
                row_count += len(rows)
                index.add_rows(rows)
        except (ValueError, LookupError, TypeError) as error:
            cause = f"a row has no {error}" if isinstance(error, KeyError) else error
            raise ConfabnError(
                f"Can't resume {path}, which is not a result file of --output: {cause}. "
                "Give another --output."
            ) from error
        if is_appendable:
            entry = index.get_entry(parse_path(real_path))
            if entry and entry.status == Status.INCOMPLETE and entry.row_count == row_count:
                index.remove_entry(entry)
                end_offset = start_offset
            if end_offset < path.stat().st_size:
                os.truncate(path, end_offset)
        return index

    def _check_row(self, path: Path, row: Row) -> Row:
        if row["options"] != self._options.text:
            raise ConfabnError(
                f"Can't resume {path}: its rows have the options `{row['options']}`, and this run "
                f"has `{self._options.text}`. Repeat those options, or give another --output."
            )
        version = self._models[row["model"]].version
        if not row.get("error") and row["model_version"] != version:
            raise ConfabnError(
                f"Can't resume {path}: its rows are from version {row['model_version']} of the "
                f"model {row['model']}, and this run has version {version}. "
                "Use that version, or give another --output."
            )
        if not row["real_path"]:
            raise KeyError("real_path")
        return row


def _create_format(
    suffix: str, options: RunOptions, models: Models, retention: Retention
) -> FileFormat:
    if suffix == ".parquet":
        from confabn.results.parquet import ParquetFormat

        return ParquetFormat(options.attention_maps, KEY_FIELDS if retention == "keys" else None)
    if suffix == ".csv":
        return CsvFormat(models)
    return GeoJsonFormat() if suffix == ".geojson" else JsonlFormat()


def _group_by_frame(records: Iterator[Record]) -> Iterator[list[Record]]:
    groups = groupby(records, lambda record: (record.row["real_path"], record.row["frame_index"]))
    return (list(group) for _, group in groups)


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _remove_lock_file(path: Path) -> None:
    # filelock notices a lock file that was removed while held. Windows removes it on release.
    with suppress(OSError):
        path.unlink()
