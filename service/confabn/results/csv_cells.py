"""Converts between a row and the cells of a CSV record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confabn.errors import Reason
from confabn.photo import Region
from confabn.results.rows import Models, Row
from confabn.serialization import get_status_name
from confabn.system.csv_escaping import escape_cell, unescape_cell

_LIST_SEPARATOR = " | "
_MAX_CELL_LENGTH = 32_767  # Excel spills a longer cell into the next rows.

Parsers = Mapping[str, Callable[[str], Any]]


def _parse_boolean(cell: str) -> bool:
    return cell.lower() == "true"  # A spreadsheet saves it in capitals.


_SOURCE_FIELDS: Parsers = {
    "taken": str,
    "latitude": float,
    "longitude": float,
    "frame_index": int,
    "frame_time": float,
    "end_of_video": _parse_boolean,
    "file_size": int,
}
_ASSESSMENT_FIELDS: Parsers = {
    "model_version": str,
    "level": str,
    "needs_review": _parse_boolean,
    "not_applicable": _parse_boolean,
    "confidence": float,
    "extent": float,
    "photo_width": int,
    "photo_height": int,
    "max_width_mm": float,
    "width_class": str,
}
_FINDING_FIELDS: Parsers = {
    "score": float,
    "length_px": float,
    "width_px": float,
    "length_mm": float,
    "width_mm": float,
    "width_class": str,
    "too_thin": _parse_boolean,
    "defect_id": int,
    "new_length_px": float,
}
"""Each is a column that lists a value for every finding."""
_FINDING_COLUMNS = {name: name for name in _FINDING_FIELDS} | {"width_class": "finding_width_class"}


def list_columns(models: Models) -> list[str]:
    """Programs may read cells by index, so a new column goes at the end."""
    return [
        *("path", "level", "needs_review", "review_reasons", "plausible_levels"),
        *dict.fromkeys(f"p_{level}" for model in models.values() for level in model.levels),
        *("confidence", "model", "model_version", "error", "extent", "findings"),
        *("taken", "latitude", "longitude", "not_applicable"),
        *("photo_width", "photo_height", "max_width_mm", "width_class"),
        *_FINDING_COLUMNS.values(),
        *("centerlines", "frame_index", "frame_time", "end_of_video", "error_reason"),
        *("real_path", "file_size", "options"),
    ]


def format_cells(row: Row) -> dict[str, str]:
    if error := row.get("error"):
        cells = {"error": error["message"], "error_reason": error["reason"]}
    else:
        cells = _format_assessment(row)
    cells |= {name: row[name] or "" for name in ("model", "real_path", "options")}
    return {
        **{column: escape_cell(cell) for column, cell in cells.items()},
        # A position keeps its seven decimals, and a negative number is no formula.
        **{name: _format_value(row[name], "") for name in _SOURCE_FIELDS},
        "path": escape_cell(row["path"], "./"),
    }


def parse_cells(cells: Mapping[str, str], models: Models) -> Row:
    """The inverse of `format_cells`, without the centerlines and up to rounding."""
    row = _parse_fields(cells, _SOURCE_FIELDS) | {
        "path": unescape_cell(cells["path"], "./"),
        "model": unescape_cell(cells["model"]),
        "real_path": cells["real_path"],
        "options": cells["options"],
    }
    if reason := cells["error_reason"]:
        code, message = get_status_name(Reason(reason)), unescape_cell(cells["error"])
        return row | {"error": {"code": code, "reason": reason, "message": message}}
    # Another model or version is refused later, so its levels don't matter.
    levels = models[row["model"]].levels if row["model"] in models else ()
    return {
        **row,
        **_parse_fields(cells, _ASSESSMENT_FIELDS),
        "levels": levels,
        "perception_probabilities": [float(cells.get(f"p_{level}") or 0) for level in levels],
        "plausible_levels": _split_list(cells["plausible_levels"]),
        "review_reasons": cells["review_reasons"].split(),
        "findings": _parse_findings(cells),
    }


def _format_value(value: object, float_format: str = ".4f") -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return format(value, float_format)
    return "" if value is None else str(value)


def _format_assessment(row: Row) -> dict[str, str]:
    probabilities = zip(row["levels"], row["perception_probabilities"], strict=True)
    cells = {name: _format_value(row[name]) for name in _ASSESSMENT_FIELDS}
    cells |= {f"p_{level}": f"{probability:.4f}" for level, probability in probabilities}
    cells["review_reasons"] = " ".join(row["review_reasons"])
    cells["plausible_levels"] = _LIST_SEPARATOR.join(row["plausible_levels"])
    if findings := row["findings"]:
        cells["findings"] = _LIST_SEPARATOR.join(
            "{level} {x},{y},{width},{height}".format(level=finding["level"], **finding["region"])
            for finding in findings
        )
        for name, column in _FINDING_COLUMNS.items():
            cells[column] = _join_list([_format_value(finding.get(name)) for finding in findings])
        cells["centerlines"] = _format_centerlines(findings)
    return cells


def _format_centerlines(findings: Sequence[Mapping[str, Any]]) -> str:
    """Keep every point if the cell allows, or else every second, fourth and so on."""

    def format_line(points: Sequence[Mapping[str, float]], step: int) -> str:
        return " ".join("{x:g},{y:g}".format(**point) for point in (*points[:-1:step], points[-1]))

    for step in (2**exponent for exponent in range(10)):
        items = [
            "; ".join(format_line(line["points"], step) for line in finding.get("centerlines", ()))
            for finding in findings
        ]
        if len(cell := _join_list(items)) <= _MAX_CELL_LENGTH:
            return cell
    return ""


def _join_list(items: Sequence[str]) -> str:
    return _LIST_SEPARATOR.join(items) if any(items) else ""


def _split_list(cell: str) -> list[str]:
    return unescape_cell(cell).split(_LIST_SEPARATOR) if cell else []


def _parse_fields(cells: Mapping[str, str], parsers: Parsers) -> dict[str, Any]:
    return {
        name: parse(unescape_cell(cell)) if (cell := cells[name]) else None
        for name, parse in parsers.items()
    }


def _parse_findings(cells: Mapping[str, str]) -> list[dict[str, Any]]:
    findings: list[dict[str, Any]] = []
    for item in _split_list(cells["findings"]):
        level, _, box = item.rpartition(" ")
        findings.append({"level": level, "region": Region(*map(int, box.split(",")))._asdict()})
    for name, column in _FINDING_COLUMNS.items():
        for finding, item in zip(findings, _split_list(cells[column]), strict=False):
            finding[name] = _FINDING_FIELDS[name](item) if item else None
    return findings
