"""Feeds the review sheet and the summary, with the rows of an earlier run too."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

from confabn.assessment import Outcome
from confabn.cli.run.failures import OutputFailures
from confabn.cli.run.input_queue import InputQueue
from confabn.cli.run.listing import InputFile, inspect_file
from confabn.cli.run.report_file import ReportFile
from confabn.errors import ConfabnError
from confabn.imaging.discovery import get_suffix, normalize_path
from confabn.results.index import IndexEntry, ResultIndex, Status
from confabn.results.rows import RunOptions
from confabn.review import sheet, summary
from confabn.review.path_tree import PathTree
from confabn.video import VIDEO_SUFFIXES


class Reports:
    """Both cover the run's files and every file that has rows in `index`."""

    def __init__(
        self,
        sheet_file: ReportFile | None,
        summary_file: ReportFile | None,
        roots: Sequence[Path],
        queue: InputQueue,
        index: ResultIndex | None,
        options: RunOptions,
        failures: OutputFailures,
    ) -> None:
        self._sheet_file, self._summary_file = sheet_file, summary_file
        self._roots, self._queue, self._index, self._options = roots, queue, index, options
        self._failures, self._bounds = failures, _PathBounds()
        self._missing_from_sheet: set[str] = set()
        self._sheet = self._create_sheet(sheet_file.path) if sheet_file else None
        self._summary = summary.Summary(self._sheet)

    def list_paths(self) -> list[Path]:
        return [file.path for file in (self._sheet_file, self._summary_file) if file]

    def add(self, outcome: Outcome) -> None:
        self.add_to_sheet(outcome)
        self._add_to_summary(outcome)

    def add_to_sheet(self, outcome: Outcome) -> None:
        if self._sheet and self._sheet_file:
            self._failures.call_guarded(self._sheet_file.path, self._sheet.add, outcome)
            if self._sheet_file.path not in self._failures.names:
                self._missing_from_sheet.discard(outcome.photo_id)

    def restore_sheet(self) -> list[InputFile]:
        """Add the stored outcomes to the sheet. Return the files that must be graded for it.

        The sheet shows attention maps and a video's frames, which the rows may lack.
        """
        files = []
        for entry, path in self._list_kept_entries() if self._sheet else ():
            has_images = self._options.attention_maps and get_suffix(path) not in VIDEO_SUFFIXES
            if entry.status != Status.INCOMPLETE and (has_images or entry.error) and self._index:
                for outcome in self._index.read_outcomes(entry, path):
                    self.add_to_sheet(outcome)
            elif entry.status != Status.INCOMPLETE:
                files.append(inspect_file(path, entry.real_path))
        return files

    def write(self, processed_count: int, *, is_run_complete: bool) -> None:
        """The queue's files from index `processed_count` were not graded."""
        if file := self._summary_file:
            # The summary is derived from the sheet, so it lacks what the sheet failed to add.
            is_complete = is_run_complete and not (
                self._sheet_file and self._sheet_file.path in self._failures.names
            )
            write = partial(self._write_summary, processed_count)
            self._failures.call_guarded(file.path, file.write, write, is_complete)
        if self._sheet and (file := self._sheet_file):
            self._failures.call_guarded(file.path, file.write, self._sheet.write, is_run_complete)

    def _create_sheet(self, path: Path) -> sheet.ReviewSheet:
        self._queue.wait_for_count(sheet.MAX_PHOTOS + 1)
        paths = chain(
            (file.path for file in self._queue.read_from(0)),
            (path for _, path in self._list_kept_entries()),
        )
        names = list(islice(paths, sheet.MAX_PHOTOS + 1))
        self._missing_from_sheet, photos = set(names), list(map(Path, names))
        if len(photos) > sheet.MAX_PHOTOS:
            raise ConfabnError(
                f"--report holds up to {sheet.MAX_PHOTOS:,} photos, and this run has more. "
                "Grade one directory at a time."
            )
        for name in names:
            self._bounds.add(name)
        return sheet.ReviewSheet(self._build_tree(), photos, self._options.region, path)

    def _build_tree(self) -> PathTree:
        return PathTree([*self._roots, *self._bounds.list_paths()])

    def _list_kept_entries(self) -> Iterator[tuple[IndexEntry, str]]:
        """Yield each entry with a path that is valid in this working directory."""
        for entry, input_path in self._index.list_kept_entries() if self._index else ():
            if not input_path:
                is_valid = os.path.realpath(entry.path) == entry.real_path
                input_path = entry.path if is_valid else entry.real_path
            yield entry, input_path

    def _add_to_summary(self, outcome: Outcome) -> None:
        if self._summary_file:
            self._bounds.add(outcome.photo_id)
            self._summary.add(outcome)

    def _write_summary(self, processed_count: int, path: Path) -> bool:
        if self._sheet:
            pending = map(Path, self._missing_from_sheet)
            return self._summary.write(path, self._build_tree(), pending)
        incomplete_paths = []
        for entry, photo_id in self._list_kept_entries():
            if entry.status == Status.INCOMPLETE:
                incomplete_paths.append(photo_id)
            elif self._index:
                for outcome in self._index.read_outcomes(entry, photo_id):
                    self._add_to_summary(outcome)

        def list_pending_paths() -> Iterable[str]:
            files = self._queue.read_from(processed_count)
            return chain(incomplete_paths, (file.path for file in files))

        for pending_path in list_pending_paths():
            self._bounds.add(pending_path)
        return self._summary.write(path, self._build_tree(), map(Path, list_pending_paths()))


class _PathBounds:
    """Up to three of any number of paths, which give the same `PathTree` as all of them."""

    def __init__(self) -> None:
        self._last_directory: str | None = None
        self._extremes: list[Path] = []
        self._absolute_paths: list[Path] = []

    def add(self, path: str) -> None:
        if (directory := path.rpartition(os.sep)[0]) == self._last_directory:
            return
        self._last_directory = directory
        paths = sorted([*self._extremes, Path(path)], key=lambda item: normalize_path(item.parent))
        self._extremes = [paths[0], paths[-1]]
        if Path(path).is_absolute():
            self._absolute_paths = [Path(path)]

    def list_paths(self) -> list[Path]:
        return self._extremes + self._absolute_paths
