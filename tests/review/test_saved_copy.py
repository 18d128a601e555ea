"""Recognizing and reading the file that `--report` overwrites."""

from pathlib import Path

import pytest

from confabn.errors import ConfabnError
from confabn.review.sheet import is_review_sheet
from confabn.review.summary import is_summary

V0_1_SHEET = Path(__file__).parent / "v0_1/sheet.html"
V0_2_COPY = Path(__file__).parent / "v0_2/saved-copy.html"


def test_sheets_of_every_release_and_summaries_are_recognized(make_sheet, tmp_path):
    sheet, other = make_sheet(), tmp_path / "other.html"
    other.write_text("<!doctype html><title>Survey of photos</title>")
    assert all(map(is_review_sheet, (sheet, V0_1_SHEET, V0_2_COPY)))
    assert not is_review_sheet(other)
    assert is_summary(sheet.with_suffix(".csv"))
    assert not is_summary(V0_1_SHEET.with_name("corrections.csv"))


def test_copy_with_damaged_decisions_is_not_overwritten(make_sheet, tmp_path):
    damaged = V0_2_COPY.read_bytes()[:300]
    (tmp_path / "sheet.html").write_bytes(damaged)
    with pytest.raises(ConfabnError, match="damaged or cut short"):
        make_sheet()
    assert (tmp_path / "sheet.html").read_bytes() == damaged
