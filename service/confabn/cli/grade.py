"""`confabn grade`: its options. `cli.run` does the work."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from confabn.cli import remote
from confabn.cli.options import PrecisionOption
from confabn.errors import ConfabnError, GradingError
from confabn.photo import WidthLimits, check_scale, parse_region, parse_width_limits
from confabn.system.database import convert_database_errors
from confabn.system.signals import InterruptHandler

if TYPE_CHECKING:
    from confabn.cli.run.runner import Run
    from confabn.client.interface import GradingInterface

EXIT_SOME_FAILED = 1
EXIT_OUTPUT_FAILED = 2


def grade(
    photos: Annotated[
        list[Path] | None,
        Argument(
            metavar="PHOTO_VIDEO_OR_DIRECTORY",
            help="Directories are searched recursively.",
            readable=False,
        ),
    ] = None,
    files_from: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also grade the paths in this list, one on each line. - is standard input.",
            exists=True,
            dir_okay=False,
            allow_dash=True,
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME_OR_FILE",
            help="Repeat it for several. By default corrosion, or the server's default.",
        ),
    ] = None,
    region: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="Grade only this region, in pixels of the upright photo."),
    ] = None,
    no_scan: Annotated[
        bool, Option("--no-scan", help="Run only the whole-frame view, with no tiles or zooms.")
    ] = False,
    mm_per_pixel: Annotated[
        float | None,
        Option(metavar="MM", help="The scale on the surface. It gives cracks a width class."),
    ] = None,
    width_limits: Annotated[
        str | None,
        Option(
            metavar="MM,MM",
            help="The widths from which a crack is moderate, and wide. By default {},{}.".format(
                *WidthLimits()
            ),
        ),
    ] = None,
    stdout_format: Annotated[
        Literal["table", "csv", "jsonl", "geojson"] | None,
        Option("--format", help="Of standard output. By default a table, or none with --output."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the rows to a .csv, .jsonl, .geojson or .parquet file.",
            dir_okay=False,
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Grade only what --output lacks, and retry its failures.")
    ] = False,
    attention_maps: Annotated[
        bool | None,
        Option(help="Whether rows have them. By default only JSON Lines does, and CSV never."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a review sheet.", dir_okay=False)
    ] = None,
    summary: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="Also write each directory's worst level.", dir_okay=False),
    ] = None,
    precision: PrecisionOption = "auto",
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=256,
            metavar="N",
            help="Processes that read and decode. By default it follows the cores, the GPUs and "
            "the number of photos.",
        ),
    ] = None,
    server: remote.Server = None,
    token_file: remote.TokenFile = None,
    tls: remote.Tls = None,
    ca: remote.Ca = None,
    cert: remote.Cert = None,
    key: remote.Key = None,
) -> None:
    """Grade photos and videos. Exits with 1 if some failed, and with 2 if it couldn't finish."""
    from confabn.cli.run.models import ModelSet
    from confabn.cli.run.runner import Run, RunConfig
    from confabn.results.rows import RunOptions

    if not (photos or files_from):
        raise BadParameter("Give a photo, a video or a directory, or --files-from.")
    if server and workers:
        raise ConfabnError(
            f"--workers is {workers}, but --server {server} does the grading. Omit one of them."
        )
    if resume and not output:
        raise ConfabnError("--resume continues the file of --output. Add --output FILE.")
    if width_limits and mm_per_pixel is None:
        raise ConfabnError(f"--width-limits {width_limits} is in millimeters. Add --mm-per-pixel.")
    _parse_option(check_scale, mm_per_pixel, "--mm-per-pixel")
    parsed_region = _parse_option(parse_region, region, "--region")
    parsed_limits = _parse_option(_parse_width_limits, width_limits, "--width-limits")
    stdout_format = stdout_format or (None if output else "table")
    file_has_maps = _has_maps(output.suffix.lower()[1:] if output else None, attention_maps)
    stdout_has_maps = _has_maps(stdout_format, attention_maps)
    if attention_maps and not (file_has_maps or stdout_has_maps):
        raise ConfabnError("--attention-maps needs JSON Lines, GeoJSON or Parquet output.")
    sheet_file = summary_file = result_file = None
    if report or summary:
        from confabn.cli.run import report_file

        sheet_file = report_file.check_sheet_path(report) if report else None
        summary_file = report_file.check_summary_path(summary, output) if summary else None

    with InterruptHandler() as interruption, convert_database_errors(), ExitStack() as stack:
        with interruption.allow_interrupt():
            if output:
                from confabn.results.result_file import ResultFile

                result_file = stack.enter_context(ResultFile(output, resume=resume))
            names = list(dict.fromkeys(model or ()))
            grader: GradingInterface
            if server:
                grader = remote.connect(server, token_file, tls, ca, cert, key)
            else:
                from confabn import Grader

                grader = Grader(names or ["corrosion"], precision=precision, workers=workers)
                names = list(grader.model_names)
            models = ModelSet(stack.enter_context(grader).list_models(), names)
            options = RunOptions(
                models=tuple(models.specs),
                no_scan=no_scan,
                region=parsed_region,
                mm_per_pixel=mm_per_pixel,
                width_limits=parsed_limits,
                precision="auto" if server else precision,
                attention_maps=file_has_maps,
            )
            config = RunConfig(
                arguments=photos or [],
                list_path=files_from,
                options=options,
                stdout_format=stdout_format,
                stdout_has_maps=stdout_has_maps,
                result_file=result_file,
                sheet_file=sheet_file,
                summary_file=summary_file,
            )
            run = Run(config, grader, models, interruption)
        try:
            with interruption.allow_interrupt():
                run.grade()
        finally:
            run.finish()
    _report_totals(run)


def _parse_option[T, Parsed](
    parse: Callable[[T], Parsed], value: T | None, option: str
) -> Parsed | None:
    try:
        return None if value is None else parse(value)
    except GradingError as error:
        raise BadParameter(str(error), param_hint=option) from error


def _parse_width_limits(text: str) -> WidthLimits:
    parts = re.split(r"\s*,\s*|\s+", unicodedata.normalize("NFKC", text).strip("()[] "))
    return parse_width_limits(parts)  # type: ignore[arg-type]  # It converts each to a float.


def _has_maps(output_format: str | None, is_requested: bool | None) -> bool:
    if is_requested is None:
        return output_format == "jsonl"
    return is_requested and output_format in ("jsonl", "geojson", "parquet")


def _report_totals(run: "Run") -> None:
    from confabn.system.terminal import print_message

    print_message(
        f"{run.graded_count:,} graded, {run.review_count:,} of them for review. "
        f"{run.failed_count:,} failed."
    )
    if run.failures.names:
        print_message(f"Couldn't write {', '.join(map(str, run.failures.names))}.", "red")
        raise Exit(EXIT_OUTPUT_FAILED)
    if run.has_failed_photos:
        raise Exit(EXIT_SOME_FAILED)
