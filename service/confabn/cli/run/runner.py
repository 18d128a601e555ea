"""The loop of `confabn grade`: lists, grades, and passes each outcome to every output."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from confabn.assessment import Outcome, VideoFrame, photo_needs_review
from confabn.cli.run.failures import OutputFailures
from confabn.cli.run.file_grader import FileOutcome, grade_files
from confabn.cli.run.input_queue import InputQueue
from confabn.cli.run.listing import FileKind, Listing
from confabn.cli.run.models import ModelSet
from confabn.cli.run.standard_output import StandardOutput, create_encoder
from confabn.cli.run.table import Table
from confabn.client.interface import GradingInterface
from confabn.errors import ConfabnError, GradingError, Reason
from confabn.results.index import Retention, Status
from confabn.results.rows import Row, RunOptions, SourceFile, build_rows
from confabn.system.signals import InterruptHandler
from confabn.system.terminal import print_message, show_progress

if TYPE_CHECKING:
    from confabn.cli.run.report_file import ReportFile
    from confabn.cli.run.reports import Reports
    from confabn.results.result_file import ResultFile

_STANDARD_OUTPUT = "standard output"
_TABLE_SAMPLE_COUNT, _TABLE_SAMPLE_TIMEOUT_SECONDS = 256, 0.2


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    arguments: list[Path]
    list_path: Path | None
    options: RunOptions
    stdout_format: str | None
    stdout_has_maps: bool
    result_file: "ResultFile | None"
    sheet_file: "ReportFile | None"
    summary_file: "ReportFile | None"


class Run:
    """Create it and call `grade` where signals interrupt. Call `finish` even if that raises."""

    def __init__(
        self,
        config: RunConfig,
        grader: GradingInterface,
        models: ModelSet,
        interruption: InterruptHandler,
    ) -> None:
        self._config, self._grader, self._models = config, grader, models
        self._interruption, self._result_file = interruption, config.result_file
        self._stdout_options = replace(config.options, attention_maps=config.stdout_has_maps)
        self.failures = OutputFailures()
        self.graded_count = self.review_count = self.failed_count = 0
        self._processed_count = 0
        self._open_video: Outcome | None = None
        """The latest outcome of a video that has more to come."""
        self._is_complete = False

        has_reports = bool(config.sheet_file or config.summary_file)
        index = self._result_path = None
        if file := self._result_file:
            retention: Retention = "rows" if has_reports else "keys"
            retention = "rows_with_maps" if config.sheet_file else retention
            index, self._result_path = file.load(config.options, models.specs, retention), file.path
        self._listing = Listing(config.arguments, config.list_path, index)
        self._queue = InputQueue(self._listing)
        self._check_has_photos()
        self._reports: Reports | None = None
        if has_reports:
            from confabn.cli.run import reports

            self._reports = reports.Reports(
                config.sheet_file,
                config.summary_file,
                self._listing.roots,
                self._queue,
                index,
                config.options,
                self.failures,
            )
        self._stdout = self._create_stdout(config.stdout_format) if config.stdout_format else None

    def grade(self) -> None:
        options = self._config.options
        with ExitStack() as stack:
            outcomes = stack.enter_context(closing(grade_files(self._grader, self._queue, options)))
            stack.callback(self._queue.close)  # The stream may be waiting for a path.
            update_progress = stack.enter_context(show_progress("Grading"))
            for item in outcomes:
                self._write_outcome(item)
                update_progress(
                    self._processed_count, self._queue.count if self._queue.is_complete else None
                )
                if self._has_lost_every_output():
                    return
        self._queue.raise_listing_error()
        if self._reports:
            self._restore_sheet(self._reports)
        if errors := self._listing.errors.format_lines():
            raise ConfabnError("\n".join(errors))
        self._is_complete = True

    def finish(self) -> None:
        """Write what has been graded. Signals are deferred."""
        self._queue.close()
        if file := self._result_file:
            self.failures.call_guarded(file.path, self._finish_result_file, file)
            if not self._is_complete or file.path in self.failures.names:
                print_message(f"To complete {file.path}, repeat the command with --resume.")
        if self._reports:
            if self._open_video:
                self._reports.add(_build_interruption_outcome(self._open_video))
            self._reports.write(self._processed_count, is_run_complete=self._is_complete)
        if self._stdout:
            with suppress(BrokenPipeError):
                self.failures.call_guarded(_STANDARD_OUTPUT, self._stdout.finish)
        for warning in (*self._listing.warnings, *self._models.warnings):
            print_message(warning, "yellow")

    @property
    def has_failed_photos(self) -> bool:
        return bool(self.failed_count or self._listing.kept_counts[Status.HAS_GAPS])

    def _check_has_photos(self) -> None:
        if self._queue.wait_for_count(1) or self._listing.kept_counts:
            return
        self._queue.raise_listing_error()
        inputs = [*self._config.arguments, *filter(None, [self._config.list_path])]
        sentences = self._listing.errors.format_lines() or [
            f"There are no photos in {', '.join(map(str, inputs))}."
        ]
        raise ConfabnError(" ".join(sentences + self._listing.warnings))

    def _create_stdout(self, output_format: str) -> StandardOutput:
        if output_format != "table":
            return StandardOutput(create_encoder(output_format, self._models.specs))
        self._queue.wait_for_count(_TABLE_SAMPLE_COUNT, _TABLE_SAMPLE_TIMEOUT_SECONDS)
        paths = [file.path for file in self._queue.read_page(0)]
        return StandardOutput(Table(self._models.specs, paths, has_cracks=self._models.has_cracks))

    def _write_outcome(self, item: FileOutcome) -> None:
        file, outcome, is_last = item
        self._models.check_versions(outcome, self._result_path)
        source = SourceFile(size=file.size)
        needs_rows = self._result_file or (self._stdout and self._stdout.needs_rows)
        if needs_rows and file.kind == FileKind.PHOTO and file.size:
            # Imported late: a table of a server's results needs no image library.
            from confabn.imaging.metadata import read_origin

            source = source._replace(origin=read_origin(Path(file.path)))

        def build_file_rows(options: RunOptions, real_path: str | None = None) -> list[Row]:
            end_of_video = is_last if file.kind == FileKind.VIDEO else None
            return build_rows(outcome, options, source._replace(real_path=real_path), end_of_video)

        with self._interruption.defer_interrupt():
            # A photo that fails as before keeps its rows, which spares a rewrite of the file.
            if self._result_file and not _repeats_error(item):
                self.failures.call_guarded(
                    self._result_file.path,
                    self._result_file.append,
                    build_file_rows(self._config.options, file.real_path),
                    file.is_retry,
                )
            if self._reports:
                self._reports.add(outcome)
            self.graded_count += outcome.error is None
            self.failed_count += outcome.error is not None
            self.review_count += photo_needs_review(outcome.assessments)
            self._processed_count += self._open_video is None
            self._open_video = None if is_last else outcome
        if self._stdout:
            rows = build_file_rows(self._stdout_options) if self._stdout.needs_rows else []
            self.failures.call_guarded(_STANDARD_OUTPUT, self._stdout.write, outcome, rows)

    def _has_lost_every_output(self) -> bool:
        if not self.failures.names:
            return False
        names: list[Path | str] = [_STANDARD_OUTPUT] if self._stdout else []
        names += [self._result_file.path] if self._result_file else []
        names += self._reports.list_paths() if self._reports else []
        return set(names) <= set(self.failures.names)

    def _restore_sheet(self, reports: "Reports") -> None:
        if not (files := reports.restore_sheet()):
            return
        print_message(
            f"The rows lack the images that the sheet shows. Files to grade again: {len(files):,}."
        )
        with (
            closing(grade_files(self._grader, files, self._config.options)) as outcomes,
            show_progress("Grading") as update_progress,
        ):
            processed_count = 0
            for _, outcome, is_last in outcomes:
                self._models.check_versions(outcome, self._result_path)
                with self._interruption.defer_interrupt():
                    reports.add_to_sheet(outcome)
                    self._open_video = None if is_last else outcome
                update_progress(processed_count := processed_count + is_last, len(files))

    def _finish_result_file(self, file: "ResultFile") -> None:
        file.finish()
        if kept_count := self._listing.kept_counts.total():
            print_message(f"Files whose rows {file.path} already had: {kept_count:,}.")
        if file.path.exists():
            print_message(f"Wrote {file.path}.")


def _repeats_error(item: FileOutcome) -> bool:
    error, is_whole_file = item.outcome.error, item.outcome.frame is None
    return bool(error and is_whole_file and error.message == item.file.previous_error)


def _build_interruption_outcome(last_outcome: Outcome) -> Outcome:
    """Without it, the graded part of a video would pass for the whole."""
    error = GradingError(Reason.PHOTO_TRUNCATED, "The run ended before the video did.")
    frame = VideoFrame(last_outcome.frame_index or 0, last_outcome.frame_time)
    return Outcome(last_outcome.photo_id, error=error, frame=frame)
