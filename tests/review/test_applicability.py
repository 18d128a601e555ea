"""The sheet, for results that are not applicable, disputed, or from a swapped model."""

from dataclasses import replace
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from confabn.assessment import ReviewReason
from tests.support.fake_reports import make_assessment, make_disputed, make_not_applicable
from tests.support.server_process import wait_until

MIXED_RESULTS = {
    "concrete/a.png": [make_not_applicable("severe"), make_assessment("sound")],
    "steel/b.png": [make_assessment("fair", extent=0.1), make_assessment("sound")],
}


def download_training_rows(page):
    rows = page.export_rows("csv-corrosion")
    return [(Path(row["path"]).name, row["level"], row["graded_level"]) for row in rows]


def test_not_applicable_counts_in_no_level_extent_order_or_review(blank_page, make_sheet):
    blank_page.open(make_sheet(MIXED_RESULTS))
    rows = blank_page.get_overview_rows()
    assert rows["photos"][:8] == ["2", "fair", "–", "1", "–", "–", "1", "10% · 10%"]
    assert rows["concrete"][:8] == ["1", "n/a", "–", "–", "–", "–", "1", "–"]
    assert blank_page.get_overview_total("To review") == "–"
    assert blank_page.get_listed_names() == ["b.png", "a.png"]
    blank_page.select_filters(level="corrosion: severe")
    assert blank_page.get_listed_names() == []
    blank_page.select_filters(level="corrosion: n/a")
    assert blank_page.get_listed_names() == ["a.png"]
    assert blank_page.get_text("article.current .lead") == "corrosionn/a"
    assert "%" not in blank_page.get_text("article.current .result")
    assert blank_page.get_texts("article.current .outline") == []


def test_keys_skip_a_not_applicable_result_but_a_click_decides_it(blank_page, make_sheet):
    blank_page.open(make_sheet(MIXED_RESULTS)).press_keys("j", Keys.ENTER, Keys.ENTER, "2")
    assert "Done" in blank_page.get_text("#count")
    assert blank_page.get_overview_total("Decided") == "3"
    assert download_training_rows(blank_page) == [("b.png", "fair", "fair")]
    blank_page.click("article.current .result [value=poor]")
    assert blank_page.get_overview_rows()["concrete"][:8] == [
        "1",
        "poor ✓",
        "–",
        "–",
        "1",
        "–",
        "–",
        "–",
    ]
    assert download_training_rows(blank_page) == [
        ("b.png", "fair", "fair"),
        ("a.png", "poor", "n/a"),
    ]


def test_agreeing_with_not_applicable_ends_its_review_and_trains_nothing(
    blank_page, make_sheet, tmp_path
):
    sheet = make_sheet(
        {"a.png": [make_not_applicable("severe")], "b.png": [make_assessment("good")]}
    )
    blank_page.open(sheet)
    assert blank_page.get_overview_total("To review") == "1"
    blank_page.press_keys("j", Keys.ENTER, Keys.ENTER)
    assert blank_page.get_overview_total("To review") == "–"
    assert download_training_rows(blank_page) == [("b.png", "good", "good")]

    saved_copy = blank_page.save_copy(tmp_path / "copy.html")
    blank_page.clear_storage()
    assert blank_page.open(sheet).load_decisions(saved_copy) == "Loaded 2 decisions."
    author = blank_page.get_text("#reviewers b")
    assert blank_page.get_text("article .lead") == "corrosionn/a ✓Agreed by " + author

    flagged = make_assessment("poor", review_reasons=(ReviewReason.UNCERTAIN,))
    assert blank_page.open(make_sheet({"a.png": [flagged]})).get_overview_total("To review") == "1"


@pytest.mark.parametrize("keys", ["j", "j1", "j2"])
def test_disputed_result_shows_no_probability(blank_page, make_sheet, keys):
    blank_page.open(make_sheet({"a.png": [make_disputed()]})).press_keys(*keys)
    text = blank_page.get_text(".result")
    assert "disputed" in text
    assert "%" not in text


def test_model_swapped_for_other_levels_has_columns_of_its_own(blank_page, make_sheet):
    swapped = replace(
        make_assessment("cracked"), model="corrosion", levels=("ok", "severe"), level="severe"
    )
    blank_page.open(
        make_sheet({"a.png": [make_assessment("severe")], "b.png": [swapped], "c.png": [swapped]})
    )
    assert blank_page.get_texts("#headlines .eyebrow") == [
        "corrosion (1)",
        "corrosion (2)",
        "Review",
    ]
    assert blank_page.get_texts("#headlines .lead")[:2] == [
        "severeat worst, in 1 of 1 photo",
        "severeat worst, in 2 of 2 photos",
    ]
    blank_page.click("#overview tbody .worst a")
    wait_until(lambda: blank_page.get_listed_names() == ["a.png"])
