"""The row that every format writes: one model's result for one photo or video frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from confabn.assessment import (
    Assessment,
    Centerline,
    Finding,
    Outcome,
    Point,
    ReviewReason,
    VideoFrame,
    WidthClass,
)
from confabn.errors import GradingError, Reason
from confabn.photo import Region, WidthLimits
from confabn.serialization import build_assessment_json, build_error_json, serialize_assessment
from confabn.system.paths import format_path

Row = dict[str, Any]
"""A JSON object with the fields of `parquet.build_schema`.

It has either `error` or the assessment's fields, and `attention_map` only on request.
"""

_EMPTY_MAP = np.empty((0, 0), np.float32)


class ModelSpec(NamedTuple):
    version: str
    levels: tuple[str, ...]


Models = Mapping[str, ModelSpec]
"""By name, in the order of `Outcome.assessments`."""


@dataclass(frozen=True)
class RunOptions:
    """Everything but the photo and the model versions that determines a row's content."""

    models: tuple[str, ...]
    no_scan: bool = False
    region: Region | None = None
    mm_per_pixel: float | None = None
    width_limits: WidthLimits | None = None
    precision: str = "auto"
    attention_maps: bool = False

    @cached_property
    def text(self) -> str:
        """The `options` field, which is the same for equivalent options."""
        words = [f"model={name}" for name in sorted(self.models)]
        if self.no_scan:
            words.append("no-scan")
        if self.region:
            words.append("region={},{},{},{}".format(*self.region))
        if self.mm_per_pixel is not None:
            words.append(f"mm-per-pixel={float(self.mm_per_pixel)}")
        if self.width_limits and self.width_limits != WidthLimits():
            words.append("width-limits={},{}".format(*map(float, self.width_limits)))
        if self.precision != "auto":
            words.append(f"precision={self.precision}")
        if self.attention_maps:
            words.append("attention-maps")
        return " ".join(words)


class SourceFile(NamedTuple):
    """What a row records of the graded file. An unknown value is None."""

    real_path: str | None = None
    """Absolute and without links. It identifies the file when a run resumes."""
    size: int | None = None
    origin: tuple[str | None, float | None, float | None] = (None, None, None)
    """An `imaging.metadata.Origin`."""


def build_rows(
    outcome: Outcome, options: RunOptions, source: SourceFile, end_of_video: bool | None = None
) -> list[Row]:
    """Return a row for each of `options.models`. `end_of_video` is None for a photo."""
    taken, latitude, longitude = source.origin
    if outcome.frame:
        latitude, longitude = outcome.frame.latitude, outcome.frame.longitude
    leading_fields = {
        "path": format_path(outcome.photo_id),
        "taken": taken,
        "latitude": latitude,
        "longitude": longitude,
    }
    trailing_fields = {
        "frame_index": outcome.frame_index,
        "frame_time": outcome.frame_time,
        "end_of_video": end_of_video,
        "real_path": source.real_path and format_path(source.real_path),
        "file_size": source.size,
        "options": options.text,
    }
    results: list[dict[str, Any]]
    if outcome.error:
        error = build_error_json(outcome.error) | {"message": format_path(outcome.error.message)}
        results = [{"model": model, "error": error} for model in options.models]
    else:
        results = [
            _build_result_fields(assessment, options.attention_maps)
            for assessment in outcome.assessments
        ]
    return [leading_fields | fields | trailing_fields for fields in results]


def _build_result_fields(assessment: Assessment, has_attention_map: bool) -> dict[str, Any]:
    if has_attention_map:
        return build_assessment_json(assessment)
    fields = serialize_assessment(assessment)
    del fields["attention_map"], fields["overlay"]
    return fields


def parse_outcome(photo_id: str, rows: Sequence[Row]) -> Outcome:
    """The inverse of `build_rows`. The attention maps are empty unless `rows` have them."""
    row, frame = rows[0], None
    if (frame_index := row["frame_index"]) is not None:
        frame = VideoFrame(frame_index, row["frame_time"], b"", row["latitude"], row["longitude"])
    if error := row.get("error"):
        return Outcome(photo_id, (), GradingError(Reason(error["reason"]), error["message"]), frame)
    return Outcome(photo_id, tuple(map(_parse_assessment, rows)), None, frame)


def _parse_assessment(row: Row) -> Assessment:
    attention_map = _EMPTY_MAP
    if grid := row.get("attention_map"):
        attention_map = np.array(grid["values"], np.float32).reshape(grid["height"], grid["width"])
    return Assessment(
        model=row["model"],
        model_version=row["model_version"],
        level=row["level"],
        levels=tuple(row["levels"]),
        perception_probabilities=tuple(row["perception_probabilities"]),
        attention_probabilities=tuple(row.get("attention_probabilities", ())),
        confidence=row["confidence"],
        attention_map=attention_map,
        plausible_levels=tuple(row["plausible_levels"]),
        review_reasons=tuple(map(ReviewReason, row["review_reasons"])),
        findings=tuple(map(_parse_finding, row["findings"])),
        extent=row["extent"],
        look=Region(**row["look"]) if row.get("look") else None,
        not_applicable=row["not_applicable"],
        photo_width=row["photo_width"],
        photo_height=row["photo_height"],
        max_width_mm=row["max_width_mm"],
        width_class=row["width_class"] and WidthClass(row["width_class"]),
    )


def _parse_finding(fields: Mapping[str, Any]) -> Finding:
    values = {name: value for name, value in fields.items() if value is not None}
    values["region"] = Region(**values["region"])
    values["centerlines"] = tuple(
        Centerline(tuple(Point(**point) for point in centerline["points"]))
        for centerline in values.get("centerlines", ())
    )
    if "width_class" in values:
        values["width_class"] = WidthClass(values["width_class"])
    return Finding(**values)
