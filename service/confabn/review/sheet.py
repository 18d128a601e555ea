"""`--report`: collects outcomes into a review sheet, and renders thumbnails during grading."""

import re
import tempfile
import weakref
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO

from confabn.assessment import Outcome, VideoFrame
from confabn.errors import GradingError
from confabn.photo import Region
from confabn.review.entries import SheetEntry, build_entry
from confabn.review.html_renderer import write_page
from confabn.review.path_tree import PathTree
from confabn.review.saved_copy import read_saved_copy
from confabn.review.survey import Failure, Survey
from confabn.review.thumbnails import ImageBudget
from confabn.review.video_entries import VideoEntries

MAX_PHOTOS = 10_000
_MAX_BACKLOG = 8  # Bounds the thumbnails left to render after an interruption.
_SIGNATURE = re.compile(
    rb'confabn review sheet["<]|<script type="application/json" id="decisions">'
)


def is_review_sheet(path: Path) -> bool:
    """Whether `path` starts like a sheet or saved copy of any release."""
    with path.open("rb") as file:
        return _SIGNATURE.search(file.read(4096)) is not None


class ReviewSheet:
    """Takes over the decisions in the file at `previous_path`, if there is one."""

    def __init__(
        self, tree: PathTree, photos: Sequence[Path], region: Region | None, previous_path: Path
    ) -> None:
        read_saved_copy(previous_path)  # Rejects a damaged file before any photo is graded.
        self._tree, self._region, self._previous_path = tree, region, previous_path
        self._names = [tree.get_relative_name(photo) for photo in photos]
        self._budget = ImageBudget.from_photo_count(len(photos))
        self._executor = ThreadPoolExecutor(2, "sheet")
        self._backlog: deque[tuple[PurePosixPath, Future[SheetEntry]]] = deque()
        self._entries: dict[PurePosixPath, SheetEntry] = {}
        self._videos: dict[PurePosixPath, VideoEntries] = {}
        self._failures: list[Failure] = []

    def add(self, outcome: Outcome) -> None:
        path, name = Path(outcome.photo_id), self._tree.get_relative_name(outcome.photo_id)
        if outcome.error:
            self._failures.append(Failure(name, str(outcome.error), outcome.frame))
        elif outcome.frame:
            self._add_keyframe(path, name, outcome.frame, outcome)
        else:
            arguments = (path, name, outcome.assessments, self._region, self._budget)
            self._backlog.append((name, self._executor.submit(build_entry, *arguments)))
            self._drain_backlog(_MAX_BACKLOG)

    def write(self, path: Path) -> bool:
        """Returns whether there was a graded photo to write."""
        survey = self.build_survey()
        if survey.entries:
            write_page(path, survey)
        return bool(survey.entries)

    def build_survey(self) -> Survey:
        """The file at `previous_path` is read again, as it may have been saved during the run."""
        self._drain_backlog(0)
        sighting_count = sum(len(v.collector.list_sightings()) for v in self._videos.values())
        budget = ImageBudget.from_photo_count(len(self._names) + sighting_count)
        entries = list(self._entries.values())
        for name, video in self._videos.items():
            entries += video.build_entries(name, budget)
        processed = {*self._entries, *self._videos, *(failure.file for failure in self._failures)}
        return Survey(
            tree=self._tree,
            region=self._region,
            entries=sorted(entries, key=lambda entry: entry.name),
            failures=self._failures,
            missing=[name for name in self._names if name not in processed],
            keyframe_counts={
                name: video.collector.keyframe_count for name, video in self._videos.items()
            },
            saved_copy=read_saved_copy(self._previous_path),
        )

    @cached_property
    def _spool(self) -> IO[bytes]:
        """Beside the sheet, as the temporary directory may be in memory."""
        spool = tempfile.TemporaryFile(dir=self._previous_path.parent)  # noqa: SIM115
        weakref.finalize(self, spool.close)
        return spool

    def _add_keyframe(
        self, path: Path, name: PurePosixPath, frame: VideoFrame, outcome: Outcome
    ) -> None:
        if name not in self._videos:
            self._videos[name] = VideoEntries(path, self._region, self._spool)
        try:
            self._videos[name].add(frame, outcome.assessments)
        except GradingError as error:
            self._failures.append(Failure(name, str(error), frame))

    def _drain_backlog(self, max_backlog: int) -> None:
        while len(self._backlog) > max_backlog:
            name, future = self._backlog[0]
            try:
                self._entries[name] = future.result()
            except GradingError as error:  # The file changed or was deleted after grading.
                self._failures.append(Failure(name, str(error)))
            self._backlog.popleft()
