"""Decides which of the files under the inputs a run grades."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from confabn.cli.run import companions
from confabn.cli.run.file_list import read_file_list
from confabn.imaging.discovery import (
    PHOTO_SUFFIXES,
    FileWalker,
    FoundFile,
    describe_skipped,
    get_suffix,
)
from confabn.results.index import ResultIndex, Status
from confabn.system.messages import MessageSample
from confabn.video import VIDEO_SUFFIXES

_COMPANION_SUFFIXES = companions.PROXY_SUFFIXES | {companions.SUBTITLE_SUFFIX}


class FileKind(Enum):
    PHOTO = auto()
    VIDEO = auto()
    SPECIAL = auto()
    """A named pipe, a socket or a device. Opening one can block forever."""


class InputFile(NamedTuple):
    path: str
    real_path: str
    size: int | None
    kind: FileKind
    is_retry: bool = False
    """The result file has rows for it, which the new ones replace."""
    previous_error: str | None = None


def inspect_file(path: str, real_path: str) -> InputFile:
    kind = FileKind.VIDEO if get_suffix(path) in VIDEO_SUFFIXES else FileKind.PHOTO
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):  # Grading reports the cause.
        return InputFile(path, real_path, None, kind)
    if stat.S_ISREG(status.st_mode):
        return InputFile(path, real_path, status.st_size, kind)
    # An inherited pipe, such as /dev/stdin or the shell's <(...), already has its writer.
    is_inherited = stat.S_ISFIFO(status.st_mode) and path.startswith(("/dev/stdin", "/dev/fd/"))
    return InputFile(path, real_path, None, kind if is_inherited else FileKind.SPECIAL)


class Listing:
    """Iterates once over the files to grade. The counts are final when the iteration ends."""

    def __init__(
        self, arguments: Sequence[Path], list_path: Path | None, index: ResultIndex | None
    ) -> None:
        self._arguments, self._list_path = set(map(str, arguments)), list_path
        self._index = index
        self._walker = FileWalker(arguments, PHOTO_SUFFIXES | VIDEO_SUFFIXES | _COMPANION_SUFFIXES)
        self._skipped: Counter[str] = Counter()
        self._companion_counts: Counter[str] = Counter()
        self._changed_paths = MessageSample()
        self.roots = self._walker.roots
        self.errors = self._walker.errors
        self.warnings: list[str] = []
        self.kept_counts: Counter[Status] = Counter()
        """Of the files that aren't graded, as the result file has their rows."""

    def __iter__(self) -> Iterator[InputFile]:
        for found in self._walker.walk(read_file_list(self._list_path) if self._list_path else ()):
            if not self._skip_companion(found):
                file = inspect_file(found.path, found.real_path)
                yield from self._match_rows(file, self._index) if self._index else [file]
        self.warnings = self._format_warnings()

    def _skip_companion(self, file: FoundFile) -> bool:
        """Return whether `file` is not to be graded, and count it."""
        suffix = get_suffix(file.path)
        if suffix in _COMPANION_SUFFIXES:
            if not companions.has_video_sibling(file.path):
                self._skipped[suffix] += 1
            elif suffix in companions.PROXY_SUFFIXES:  # The subtitles are read with their video.
                self._companion_counts["low-resolution copies of videos"] += 1
            return True
        if (
            suffix in VIDEO_SUFFIXES
            and file.path not in self._arguments
            and companions.is_live_photo_clip(file.path)
        ):
            self._companion_counts["clips of Live Photos"] += 1
            return True
        return False

    def _match_rows(self, file: InputFile, index: ResultIndex) -> Iterator[InputFile]:
        """Yield `file` unless the result file has its final rows."""
        if not (entry := index.find_entry(file.path, file.real_path, file.size)):
            yield file
            return
        has_changed = file.size != entry.size
        is_retry = entry.status >= Status.FAILED
        index.mark_listed(entry, file.path, is_retry)
        if is_retry:
            error = entry.error if entry.status == Status.FAILED and not has_changed else None
            yield file._replace(real_path=entry.real_path, is_retry=True, previous_error=error)
            return
        self.kept_counts[entry.status] += 1
        if has_changed:
            self._changed_paths.add(file.path)

    def _format_warnings(self) -> list[str]:
        warnings = self._walker.format_warnings()
        if skipped := self._walker.count_skipped() + self._skipped:
            warnings.append(describe_skipped(skipped))
        for label, count in self._companion_counts.items():
            warnings.append(f"Skipped {label}, as their originals are beside them: {count:,}.")
        if paths := self._changed_paths.format_lines():
            warnings.append(
                f"Changed or deleted since grading, so their rows may be outdated: "
                f"{', '.join(paths)}."
            )
        return warnings
