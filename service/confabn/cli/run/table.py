"""`--format table`: aligned and colored rows, for reading."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from confabn.assessment import Assessment, Outcome, VideoFrame
from confabn.results.rows import Models
from confabn.review.applicability import is_on_review_list
from confabn.system.paths import format_path
from confabn.system.terminal import escape_control_characters

_MAX_PATH_WIDTH = 60
_CRACK_COLUMNS = {"length": 9, "width": 8, "class": len("moderate")}
_VIDEO_COLUMNS = {"frame": 6, "time": 8, "defects": 0, "position": len("-33.85000,151.21000")}

Cells = dict[str, str | tuple[str, str]]
"""By column: the text, or the text and its style."""


class Table:
    """The header comes before the first row, and again if a row needs more columns."""

    def __init__(self, models: Models, sample_paths: Sequence[str], *, has_cracks: bool) -> None:
        self._console = Console(highlight=False, soft_wrap=True)
        self._model_names = list(models)
        level_width = max(cell_len(level) for model in models.values() for level in model.levels)
        path_width = max((cell_len(_format_name(path)) for path in sample_paths), default=0)
        self._widths = {
            "photo": min(path_width, _MAX_PATH_WIDTH),
            "model": max(map(cell_len, models)),
            "level": max(level_width, len("failed")),
            "chance": len("disputed"),
            "extent": 0,
            "findings": 0,
            "plausible": 2 * level_width + len(" to "),
            "size": len("4000x3000"),
            **(_CRACK_COLUMNS if has_cracks else {}),
        }
        self._header_columns: list[str] = []

    def format_outcome(self, outcome: Outcome) -> str:
        findings = (finding for item in outcome.assessments for finding in item.findings)
        if any(finding.centerlines for finding in findings):
            self._widths |= _CRACK_COLUMNS
        if outcome.frame:
            self._widths |= _VIDEO_COLUMNS
        rows: list[Cells] = []
        if (columns := [*self._widths, "review"]) != self._header_columns:
            self._header_columns = columns
            rows.append({column: (column, "dim") for column in columns})
        for model, assessment in zip_longest(self._model_names, outcome.assessments):
            cells: Cells = {"photo": format_path(outcome.photo_id), "model": model}
            if outcome.frame:
                cells |= _format_frame(outcome.frame)
            if assessment:
                cells |= _format_assessment(assessment, outcome.assessments)
            else:
                # A video's error follows its time. A photo's needs no other column.
                error_column = "review" if outcome.frame else "chance"
                cells |= {"level": ("failed", "red"), error_column: (str(outcome.error), "red")}
            rows.append(cells)
        with self._console.capture() as capture:
            for cells in rows:
                self._console.print(self._align_cells(cells))
        return capture.get()

    def _align_cells(self, cells: Cells) -> Text:
        line = Text()
        for column in self._header_columns:
            cell = cells.get(column, "")
            text, style = (cell, "") if isinstance(cell, str) else cell
            text = escape_control_characters(text)
            padding = max(self._widths.get(column, 0), len(column)) - cell_len(text)
            line.append(text, style).append(" " * (max(padding, 0) + 2))
        line.rstrip()
        return line


def _format_name(path: str) -> str:
    return escape_control_characters(format_path(path))


def _format_frame(frame: VideoFrame) -> Mapping[str, str]:
    cells = {"frame": f"{frame.index:6}"}
    if frame.time is not None:
        cells["time"] = f"{frame.time:6.2f} s"
    if frame.latitude is not None:
        cells["position"] = f"{frame.latitude:.5f},{frame.longitude:.5f}"
    return cells


def _format_assessment(assessment: Assessment, photo_assessments: Sequence[Assessment]) -> Cells:
    cells: Cells = {"size": f"{assessment.photo_width}x{assessment.photo_height}"}
    if is_on_review_list(assessment, photo_assessments):
        reasons = ", ".join(reason.phrase for reason in assessment.review_reasons)
        cells["review"] = reasons, "yellow"
    if assessment.not_applicable:
        return cells | {"level": ("n/a", "dim")}
    is_worst = assessment.level == assessment.levels[-1]
    probability = assessment.perception_probabilities[assessment.severity]
    defect_ids = sorted(
        {item.defect_id for item in assessment.findings if item.defect_id is not None}
    )
    return {
        **cells,
        "level": (assessment.level, "bold red" if is_worst else "bold"),
        "chance": ("disputed", "yellow") if assessment.is_level_disputed else f"{probability:8.0%}",
        "extent": f"{assessment.extent:6.1%}",
        "findings": f"{len(assessment.findings):8}",
        "plausible": assessment.plausible_range,
        "defects": ",".join(map(str, defect_ids)),
        **_format_cracks(assessment),
    }


def _format_cracks(assessment: Assessment) -> Mapping[str, str]:
    """The total length and the largest width: in millimeters if the scale is known."""
    if not (cracks := [finding for finding in assessment.findings if finding.centerlines]):
        return {}
    unit = "px" if cracks[0].length_mm is None else "mm"
    length = sum(getattr(crack, f"length_{unit}") or 0 for crack in cracks)
    width = max(getattr(crack, f"width_{unit}") or 0 for crack in cracks)
    return {
        "length": f"{length:6.0f} {unit}",
        "width": f"{width:5.{2 if unit == 'mm' else 0}f} {unit}" if width else "too thin",
        "class": assessment.width_class or "",
    }
