"""Grades a sequence of photos and videos, through a `Grader` or a `Client`."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from confabn import video
from confabn.assessment import Outcome
from confabn.cli.run.listing import FileKind, InputFile
from confabn.client import Photo
from confabn.client.interface import GradingInterface
from confabn.errors import GradingError, Reason
from confabn.results.rows import RunOptions

_RETRY_TIMEOUT_SECONDS = 60


class FileOutcome(NamedTuple):
    file: InputFile
    outcome: Outcome
    is_last: bool = True
    """Whether no more outcomes follow for `file`. A video has many."""


def grade_files(
    grader: GradingInterface, files: Iterable[InputFile], options: RunOptions
) -> Generator[FileOutcome, None, None]:
    """Yield the outcomes in the order of `files`. Consecutive photos share one stream."""
    for kind, group in groupby(files, attrgetter("kind")):
        if kind == FileKind.PHOTO:
            yield from _grade_photos(grader, group, options)
        elif kind == FileKind.VIDEO:
            for file in group:
                yield from _grade_video(grader, file, options)
        else:
            message = "The file is a pipe, a socket or a device, not a regular file."
            yield from (_build_failure(file, message) for file in group)


def _grade_photos(
    grader: GradingInterface, files: Iterator[InputFile], options: RunOptions
) -> Iterator[FileOutcome]:
    pending_files: deque[InputFile] = deque()

    def build_photos() -> Iterator[Photo]:
        for file in files:
            pending_files.append(file)
            yield Photo(file.path, region=options.region, mm_per_pixel=options.mm_per_pixel)

    outcomes = grader.grade_stream(
        build_photos(),
        model=list(options.models),
        no_scan=options.no_scan,
        width_limits=options.width_limits,
        patience=_RETRY_TIMEOUT_SECONDS,
    )
    with closing(outcomes):
        for outcome in outcomes:
            yield FileOutcome(pending_files.popleft(), outcome)


def _grade_video(
    grader: GradingInterface, file: InputFile, options: RunOptions
) -> Iterator[FileOutcome]:
    outcomes = video.grade_video(
        grader,
        file.path,
        model=list(options.models),
        no_scan=options.no_scan,
        region=options.region,
        mm_per_pixel=options.mm_per_pixel,
        width_limits=options.width_limits,
        patience=_RETRY_TIMEOUT_SECONDS,
    )
    previous = None
    with closing(outcomes):
        for outcome in outcomes:
            if previous:
                yield FileOutcome(file, previous, is_last=False)
            previous = outcome
    yield FileOutcome(file, previous) if previous else _build_failure(file, "The video is empty.")


def _build_failure(file: InputFile, message: str) -> FileOutcome:
    error = GradingError(Reason.PHOTO_UNREADABLE, message)
    return FileOutcome(file, Outcome(file.path, error=error))
