"""The overview table, the filters and printing."""

from pathlib import Path

import pytest
from selenium.webdriver import Keys

from confabn.assessment import Outcome
from confabn.errors import GradingError, Reason
from tests.support.fake_reports import (
    make_assessment,
    make_crack,
    make_not_applicable,
    write_reports,
)
from tests.support.server_process import wait_until

GET_LIST_TOP = "return document.querySelector('#photos').getBoundingClientRect().top"


def test_overview_has_worst_level_counts_and_extent_per_directory(page):
    assert page.run_script("return scrollY") == 0
    assert list(page.get_overview_rows().items()) == [
        ("photos", ["6", "severe", "2", "1", "2", "1", "7% · 30%", "3", "–", "–"]),
        ("east", ["3", "severe", "–", "–", "2", "1", "13% · 30%", "2", "–", "–"]),
        ("span 2", ["2", "poor", "–", "–", "2", "–", "5% · 10%", "1", "–", "–"]),
        ("span 10", ["1", "severe", "–", "–", "–", "1", "30% · 30%", "1", "–", "–"]),
        ("west", ["3", "fair", "2", "1", "–", "–", "0% · 0%", "1", "–", "–"]),
    ]


def test_overview_reflects_corrections_and_exclusions(page):
    page.press_keys("j", "1", "j", Keys.ENTER, "j", "x")
    rows = page.get_overview_rows()
    assert rows["span 10"] == ["1", "good ✓", "1", "–", "–", "–", "0% · 0%", "–", "1", "–"]
    assert rows["east"][1] == "poor ✓"
    assert rows["west"] == ["3", "good", "2", "–", "–", "–", "0% · 0%", "–", "1", "1"]
    assert "✓ Done" in page.get_text("#headlines")


def test_directory_and_count_links_set_filters_repeatedly(page):
    for _ in range(2):
        page.click("#overview tbody tr:nth-child(3) .directory a")
        wait_until(lambda: abs(page.run_script(GET_LIST_TOP)) < 2)
        assert page.get_listed_names() == ["b.png", "c.png"]
    page.click("#overview tbody tr:first-child .pending a")
    wait_until(lambda: page.get_listed_names() == ["a.png", "b.png", "d.png"])


def test_failed_and_missing_photos_are_counted_per_directory(page, tmp_path):
    names = [tmp_path / "photos" / name for name in ("west/d.png", "east/x.png", "east/y.png")]
    outcomes = [
        Outcome(str(names[0]), (make_assessment("good"),)),
        Outcome(str(names[1]), error=GradingError(Reason.PHOTO_EMPTY, "It is empty.")),
    ]
    page.open(write_reports(tmp_path / "sheet.html", tmp_path / "photos", outcomes, names))
    assert page.get_text("#count").startswith("0 to review, 2 not graded")
    assert page.get_overview_rows()["east"] == [*"–" * 10, "2"]
    assert "interrupted" in page.get_text("header .alert")
    page.click("#overview tbody tr > :last-child a")
    assert (
        page.run_script("return document.querySelector('#failures').getBoundingClientRect().top")
        < 700
    )
    assert page.get_texts("#failures tr > *") == ["east/x.png", "It is empty."]


def test_filters_combine_survive_reload_and_update_count(page):
    page.select_filters(folder="east", level="poor", state="undecided")
    assert page.get_listed_names() == ["b.png", "c.png"]
    page.click("[name=review]")
    page.reload()
    assert page.get_listed_names() == ["b.png"]
    page.click("[name=review]")
    assert "2 results undecided" in page.get_text("#end")
    page.press_keys(Keys.ENTER)
    assert "1 result undecided" in page.get_text("#end")
    page.press_keys(Keys.ENTER)
    end_text = "Nothing in this list is left to decide. Outside it: 2 to review."
    assert page.get_text("#end") == end_text
    page.reload()
    assert (page.get_listed_names(), page.get_text("#end")) == ([], end_text)
    page.click("#clear-filters")
    assert len(page.get_listed_names()) == 6


def test_filter_change_scrolls_to_top_of_list(page):
    page.press_keys(*"jjjjjj")
    page.select_filters(folder="west")
    assert abs(page.run_script(GET_LIST_TOP)) < 2
    assert page.get_selected_name() == "d.png"


def test_search_matches_notes_and_triggers_no_shortcut(page):
    page.press_keys("j", "j", "n", "Loose 12 mm bolt", Keys.ENTER, "/", "12 MM", Keys.ENTER)
    assert page.get_listed_names() == ["b.png"]
    assert page.get_decided_levels() == {}


def test_print_has_overview_then_filtered_photos_with_decisions(page):
    page.press_keys("j", "3", "n", "Only surface rust", Keys.ENTER)
    page.select_filters(folder="east")
    overview, photos = page.print_pages()
    assert "span 10" in overview
    assert ".png" not in overview
    assert "3 of 6 photos: folder east" in photos
    assert photos.index("poor") < photos.index("Corrected") < photos.index("severe")
    assert "Only surface rust" in photos
    assert not any(word in overview + photos for word in ("d.png", "Undo", "Details", "Print"))
    if page.browser.name == "chrome":  # Firefox's print dialog adds page numbers of its own.
        assert "Page 2 of 2" in photos


@pytest.mark.slow
def test_print_from_a_scrolled_list_has_every_photo_and_twelve_per_page(blank_page, make_sheet):
    assessments = [make_assessment("poor"), make_assessment("sound")]
    page = blank_page.open(make_sheet({f"{index:02}.png": assessments for index in range(36)}))
    page.run_script("document.querySelectorAll('article')[20].scrollIntoView({block: 'center'})")
    page.wait_for_frames()
    # A print preview scrolls the page after this event, which WebDriver's printing doesn't.
    page.run_script("dispatchEvent(new Event('beforeprint')); scrollTo(0, 900)")
    page.wait_for_frames()
    assert len(page.get_texts("figure")) == 36
    pages = page.print_pages()
    assert len(pages) <= 1 + 36 / 12
    assert "".join(pages).count("80% chance") == 2 * 36
    wait_until(lambda: len(page.get_texts("figure")) < 15)
    assert page.get_selected_name() == "20.png"
    assert page.is_in_sight(".result.current .choices")


def test_done_needs_a_decision_on_each_result_of_the_worst_level(page):
    page.click("[name=review]")
    assert page.get_listed_names() == ["a.png", "b.png", "d.png"]
    page.press_keys("j", Keys.ENTER, Keys.ENTER)
    assert page.get_text("#count") == "1 to review · 2 of 6 results decided"
    page.press_keys("k", "k", Keys.ENTER)
    assert page.get_text("#count") == "✓ Done · 3 of 6 results decided"
    assert page.get_overview_total("Decided") == "3"


@pytest.mark.slow
def test_overview_shows_every_column_at_1280_px_and_on_paper(blank_page, make_sheet, tmp_path):
    crack = make_crack([(2, 2), (60, 40)], 3.0, 0.3)
    distressed = [
        make_assessment("severe", extent=0.55),
        make_assessment("cracked", findings=(crack,)),
    ]
    results = {
        "Kawaguchi viaduct/span 12/bearing shelf north/a.png": distressed,
        "b.png": [make_not_applicable("good"), make_not_applicable("sound")],
    }
    outcomes = [Outcome(str(tmp_path / "photos" / name), tuple(results[name])) for name in results]
    files = [Path(outcome.photo_id) for outcome in outcomes] + [tmp_path / "photos/missing.png"]
    page = blank_page.open(write_reports(make_sheet(results), tmp_path / "photos", outcomes, files))
    assert page.is_in_sight("#overview thead tr:last-child th:last-child")
    assert page.run_script("""
        const { scrollWidth, clientWidth, classList } = document.querySelector(".scroller");
        return scrollWidth <= clientWidth && !classList.contains("without-counts");
    """)
    assert "Not graded" in page.print_pages()[0]
