"""The row, in each file format."""

import csv
import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from confabn.assessment import Centerline, Outcome, Point, VideoFrame
from confabn.errors import GradingError, Reason
from confabn.results.csv_format import CsvFormat
from confabn.results.geojson import GeoJsonFormat
from confabn.results.jsonl import JsonlFormat
from confabn.results.parquet import ParquetFormat, build_schema, build_table
from confabn.results.rows import ModelSpec, RunOptions, SourceFile, build_rows, parse_outcome
from tests.support.fake_grader import ASSESSMENTS, CRACK, THIN_CRACK
from tests.support.fake_reports import LEVELS, make_not_applicable
from tests.support.result_files import read_rows

MODELS = {name: ModelSpec("0123456789ab", levels) for name, levels in LEVELS.items()}
OPTIONS = RunOptions(tuple(MODELS))
SOURCE = SourceFile("/survey/a.png", 123, ("2026-05-04T13:20:07", -33.8512345, 151.21))
PHOTO = Outcome("a.png", tuple(ASSESSMENTS.values()))
FRAME = Outcome(
    "v.mp4",
    (
        make_not_applicable("severe"),
        replace(ASSESSMENTS["crack"], findings=(CRACK._replace(defect_id=7), THIN_CRACK)),
    ),
    frame=VideoFrame(45, 1.5, b"", 43.075, 141.3375),
)
FAILURE = Outcome("b.png", error=GradingError(Reason.PHOTO_EMPTY, "=It is empty."))
FORMATS = {
    ".csv": lambda: CsvFormat(MODELS),
    ".jsonl": JsonlFormat,
    ".geojson": GeoJsonFormat,
    ".parquet": lambda: ParquetFormat(attention_maps=False),
}


def write_file(path, *outcomes, source=SOURCE):
    rows = [row for outcome in outcomes for row in build_rows(outcome, OPTIONS, source)]
    with path.open("wb") as file:
        FORMATS[path.suffix]().write_merged(file, None, bool, rows)
    return path


def drop_what_csv_lacks(assessment):
    return replace(
        assessment,
        perception_probabilities=pytest.approx(assessment.perception_probabilities, abs=1e-4),
        attention_probabilities=(),
        findings=tuple(finding._replace(centerlines=()) for finding in assessment.findings),
    )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("outcome", [PHOTO, FRAME, FAILURE], ids=["photo", "frame", "failure"])
def test_outcome_survives_round_trip(tmp_path, suffix, outcome):
    records = FORMATS[suffix]().read_records(write_file(tmp_path / f"r{suffix}", outcome))
    parsed = parse_outcome(outcome.photo_id, [record.row for record in records])
    expected = outcome.assessments
    if suffix == ".csv":
        expected = tuple(map(drop_what_csv_lacks, expected))
    assert (parsed.assessments, parsed.frame) == (expected, outcome.frame)
    assert repr(parsed.error) == repr(outcome.error)


def test_csv_keeps_released_columns_first(tmp_path):
    corrosion, crack = read_rows(write_file(tmp_path / "r.csv", PHOTO))
    assert ",".join(corrosion).startswith(
        "path,level,needs_review,review_reasons,plausible_levels,p_good,p_fair,p_poor,p_severe,"
        "p_sound,p_cracked,confidence,model,model_version,error,extent,findings,taken,latitude,"
        "longitude,not_applicable,photo_width,"
    )
    assert (corrosion["p_sound"], corrosion["width_mm"]) == ("", "")
    assert crack["latitude"] == "-33.8512345"
    assert crack["findings"] == "cracked 2,4,40,30 | cracked 2,4,40,30"
    assert (crack["width_mm"], crack["too_thin"]) == ("0.8000 | ", "false | true")
    assert crack["centerlines"] == "2,4 20.5,9 42,34 | 2,4 20.5,9 42,34"


def test_long_centerlines_fit_a_spreadsheet_cell(tmp_path):
    line = Centerline(tuple(Point(index, 1000) for index in range(20_000)))
    crack = replace(ASSESSMENTS["crack"], findings=(CRACK._replace(centerlines=(line,)),))
    (row,) = read_rows(write_file(tmp_path / "r.csv", Outcome("a.png", (crack,))))
    assert len(row["centerlines"]) <= 32_767 < csv.field_size_limit()
    assert row["centerlines"].split()[:: len(row["centerlines"].split()) - 1] == [
        "0,1000",
        "19999,1000",
    ]


def test_geojson_has_longitude_first_or_null_geometry(tmp_path):
    path = write_file(tmp_path / "r.geojson", FRAME, FAILURE, source=SourceFile())
    collection = json.loads(path.read_text())
    assert collection["type"] == "FeatureCollection"
    point = {"type": "Point", "coordinates": [141.3375, 43.075]}
    assert [feature["geometry"] for feature in collection["features"]] == [point] * 2 + [None] * 2
    assert json.loads(write_file(path).read_text())["features"] == []


@pytest.mark.parametrize("has_maps", [False, True])
def test_parquet_schema_has_every_field_of_a_row(has_maps):
    options = replace(OPTIONS, attention_maps=has_maps)
    rows = [row for outcome in (FRAME, FAILURE) for row in build_rows(outcome, options, SOURCE)]
    schema = build_schema(has_maps)
    assert set().union(*rows) == set(schema.names)
    assert set(rows[1]["findings"][0]) == set(schema.field("findings").type.value_type.names)
    assert build_table([FAILURE], options).schema == schema


def test_parquet_file_has_the_schema_and_small_rows(tmp_path):
    rng = np.random.default_rng(0)
    outcomes = [
        Outcome(f"{index}.png", (replace(ASSESSMENTS["crack"], confidence=rng.random()),))
        for index in range(50)
    ]
    path = write_file(tmp_path / "r.parquet", *outcomes)
    assert pq.read_schema(path) == build_schema()
    assert path.stat().st_size < 1000 * len(outcomes)
