"""Which file `--report` and `--summary` may replace, and where a partial result goes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from confabn.errors import ConfabnError
from confabn.review import sheet, summary
from confabn.system.files import check_output_path
from confabn.system.terminal import print_message


@dataclass(frozen=True)
class ReportFile:
    """Replaces only a file of its own kind, and only with the results of a complete run."""

    path: Path
    option: str
    kind: str
    is_own_kind: Callable[[Path], bool]

    def check_replaceable(self) -> None:
        path = self.path
        if path.exists() and not (
            path.is_file() and (not path.stat().st_size or self.is_own_kind(path))
        ):
            raise ConfabnError(
                f"{path} is not a {self.kind}, so {self.option} doesn't replace it. "
                "Give another name."
            )

    def write(self, write_file: Callable[[Path], bool], is_run_complete: bool) -> None:
        """`write_file` returns False if it has no graded photo to write."""
        path = self._select_path(is_run_complete)
        if not write_file(path):
            print_message(f"No photo was graded, so {self.path} was not written.", "yellow")
        elif path == self.path:
            print_message(f"Wrote {path}.")
        else:
            message = f"The run is incomplete, so {self.path} was kept. Wrote {path}."
            print_message(message, "yellow")

    def _select_path(self, is_run_complete: bool) -> Path:
        if is_run_complete:
            self.check_replaceable()
            return self.path
        infixes = chain(["", ".partial"], (f".partial-{number}" for number in count(2)))
        paths = (self.path.with_stem(self.path.stem + infix) for infix in infixes)
        return next(path for path in paths if not os.path.lexists(path))


def check_sheet_path(path: Path) -> ReportFile:
    check_output_path(path, "--report", "sheet.html", ".htm")
    file = ReportFile(path, "--report", "review sheet", sheet.is_review_sheet)
    file.check_replaceable()
    return file


def check_summary_path(path: Path, result_path: Path | None) -> ReportFile:
    check_output_path(path, "--summary", "summary.csv")
    if result_path and os.path.realpath(path) == os.path.realpath(result_path):
        raise ConfabnError(f"--summary and --output both name {path}. Give each its own file.")
    file = ReportFile(path, "--summary", "summary", summary.is_summary)
    file.check_replaceable()
    return file
