import csv
from dataclasses import replace

import pytest

from confabn.assessment import Outcome
from confabn.review.path_tree import PathTree
from confabn.review.summary import Summary
from tests.support.fake_reports import LEVELS, make_assessment, make_crack, make_not_applicable


def write_summary(directory, results):
    """Return the summary's rows, by directory name and model."""
    summary, path = Summary(), directory / "s.csv"
    for name, assessments in results.items():
        summary.add(Outcome(str(directory / name), tuple(assessments)))
    summary.write(path, PathTree([directory]))
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    return {(row["folder"].removeprefix(str(directory)), row["model"]): row for row in rows}


def test_not_applicable_counts_in_no_level_or_extent(tmp_path):
    results = {
        "concrete/a.png": [make_not_applicable("severe"), make_assessment("cracked")],
        "steel/b.png": [make_assessment("fair", extent=0.1), make_assessment("sound")],
        "timber/c.png": [make_not_applicable("poor"), make_not_applicable("cracked")],
    }
    rows = write_summary(tmp_path, results)
    columns = ("level", "graded", "not_applicable", "needs_review", "n_severe", "mean_extent")
    assert {
        directory: [row[column] for column in columns]
        for (directory, model), row in rows.items()
        if model == "corrosion"
    } == {
        "": ["fair", "3", "2", "1", "0", "0.1000"],
        "/concrete": ["n/a", "1", "1", "0", "0", ""],
        "/steel": ["fair", "1", "0", "0", "0", "0.1000"],
        "/timber": ["n/a", "1", "1", "1", "0", ""],
    }


@pytest.mark.parametrize(
    ("scale", "expected_millimeters"), [(None, ["", "", ""]), (0.2, ["1.60", "wide", "32"])]
)
def test_directory_has_widest_crack_and_total_length(tmp_path, scale, expected_millimeters):
    def make_result(level, *cracks):
        findings = (make_crack([(0, 0), (length, 0)], width, scale) for length, width in cracks)
        return [make_assessment(level, findings=tuple(findings))]

    results = {
        "east/a.png": make_result("cracked", (100, 3.0), (10, None)),
        "west/b.png": make_result("cracked", (50, 8.0)),
        "west/suspected.png": make_result("sound", (70, 20.0)),
    }
    rows = write_summary(tmp_path, results)
    columns = ("max_width_px", "total_length_px", "too_thin", "defects")
    assert [rows["", "crack"][column] for column in columns] == ["8.0", "160", "1", "3"]
    assert [rows["/east", "crack"][column] for column in columns] == ["3.0", "110", "1", "2"]
    columns = ("max_width_mm", "width_class", "total_length_mm")
    assert [rows["", "crack"][column] for column in columns] == expected_millimeters


@pytest.mark.parametrize(
    ("first_level", "new_levels", "second_level", "expected"),
    [
        ("poor", ("sound", "rusty"), "rusty", "rusty"),
        ("severe", tuple("FEDCBA"), "B", "severe"),
        ("severe", ("good", "fair", "poor"), "poor", "severe"),
        ("severe", (*LEVELS["corrosion"], "critical"), "critical", "critical"),
        ("fair", ("good", "fair", "bad"), "fair", "fair"),
    ],
)
def test_swapped_model_keeps_every_count_and_the_worst_level(
    tmp_path, first_level, new_levels, second_level, expected
):
    first = make_assessment(first_level)
    second = replace(first, levels=new_levels, level=second_level)
    (row,) = write_summary(tmp_path, {"a.png": [first], "b.png": [second]}).values()
    assert row["level"] == expected
    assert sum(int(count) for column, count in row.items() if column.startswith("n_")) == 2
