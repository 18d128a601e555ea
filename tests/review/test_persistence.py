"""Decisions persist across tabs, browsers, renamed directories and releases."""

import shutil
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from confabn_training.data.labels import read_labels
from tests.support.fake_reports import LEVELS, make_assessment, write_sheet
from tests.support.server_process import wait_until

V0_1_DIRECTORY = Path(__file__).parent / "v0_1"
"""Release 0.1's output for /survey/photos: its sheet, and the CSV saved after Enter and 2."""

NOTE = '=1 </script><img src=x onerror="document.title=1"> "橋", $&'
EXPECTED_LEVELS = {"a.png": "severe", "b.png": "fair"}


def review_photos(page):
    page.press_keys("j", Keys.ENTER, "2", "n", NOTE, Keys.ENTER, "j", "x")


def assert_reviewed(page):
    assert page.get_decided_levels() == EXPECTED_LEVELS
    assert page.get_overview_total("Set aside") == "1"
    page.select_filters(state="noted")
    assert page.get_notes() == [NOTE]


@pytest.fixture
def saved_copy(page, tmp_path):
    """A copy saved after `review_photos`. The browser's storage is then cleared."""
    review_photos(page)
    (tmp_path / "mail").mkdir()
    saved_path = page.save_copy(tmp_path / "mail")
    page.clear_storage()
    return saved_path


def read_training_labels(csv_path, model="corrosion"):
    examples, problems = read_labels(csv_path, LEVELS[model])
    assert not problems
    return {Path(example.path): LEVELS[model][example.level] for example in examples}


def get_original_url(page):
    return page.find_element(".metadata a").get_property("href")


def test_decisions_survive_reload_and_are_unsaved_until_exported(page):
    assert page.find_element("#no-decisions").is_displayed()
    review_photos(page)
    page.reload()
    assert not page.find_element("#no-decisions").is_displayed()
    assert page.get_text("#unsaved") == "4 unsaved changes"
    assert_reviewed(page)
    page.download("#save-copy")
    page.reload()
    assert page.get_text("#unsaved") == "All saved in a copy"


def test_saved_copy_has_decisions_and_no_path_and_can_be_saved_again(page, saved_copy, tmp_path):
    assert tmp_path.name not in saved_copy.read_text("utf-8")
    page.open(saved_copy)
    assert page.get_text("#unsaved") == "All saved in a copy"
    assert_reviewed(page)
    page.click("#reviewers button")  # "This is me"
    page.press_keys("j", "4")
    assert page.get_text("#unsaved") == "1 unsaved change"
    second_copy = page.save_copy(tmp_path / "second.html")
    page.clear_storage()
    assert page.open(second_copy).get_decided_levels() == EXPECTED_LEVELS | {"b.png": "severe"}


def test_cleared_decision_stays_cleared_after_reloading_saved_copy(page, saved_copy):
    page.open(saved_copy).click("#reviewers button")
    page.press_keys("j", Keys.DELETE)
    page.reload()
    assert page.get_decided_levels() == {"b.png": "fair"}


def test_sheet_of_moved_photos_loads_saved_copy(page, saved_copy, results, make_sheet, tmp_path):
    (tmp_path / "photos").rename(tmp_path / "moved")
    (tmp_path / "moved/east").rename(tmp_path / "moved/north")
    moved = {name.replace("east", "north"): result for name, result in results.items()}
    page.open(make_sheet(moved, "moved", "newer.html"))
    assert page.load_decisions(saved_copy) == "Loaded 4 decisions."
    page.click("#undo")
    assert page.get_decided_levels() == {}
    assert page.load_decisions(saved_copy) == "Loaded 4 decisions."
    page.reload()
    assert_reviewed(page)


def test_loading_reports_known_foreign_and_conflicting_entries(
    page, saved_copy, results, make_sheet
):
    page.open(make_sheet(dict(list(results.items())[:2]), name="newer.html"))
    page.press_keys("j", "1", "j", "2")
    remainder = "For photos that aren't here: 1. In conflict: east/span 10/a.png."
    assert page.load_decisions(saved_copy) == f"Loaded 3 decisions. {remainder}"
    assert page.load_decisions(saved_copy) == f"Loaded 0 decisions. Already here: 3. {remainder}"
    assert page.get_decided_levels() == {"b.png": "fair"}
    assert "holds no decisions" in page.load_decisions(V0_1_DIRECTORY / "sheet.html")


def test_decisions_survive_directory_rename(page, make_sheet, tmp_path):
    review_photos(page)
    (tmp_path / "photos").rename(tmp_path / "renamed")
    assert_reviewed(page.open(make_sheet(directory="renamed")))


def test_overwriting_saved_copy_preserves_its_decisions(page, saved_copy, make_sheet):
    assert_reviewed(page.open(make_sheet(name=saved_copy)))


def test_decisions_synchronize_between_tabs(page):
    first_window, url = page.browser.current_window_handle, page.browser.current_url
    page.browser.switch_to.new_window()
    page.browser.get(url)
    page.press_keys("j", "1")
    page.browser.close()
    page.browser.switch_to.window(first_window)
    wait_until(lambda: page.get_overview_rows()["span 10"][1] == "good ✓")


def test_storage_failure_warns_and_export_still_works(page, tmp_path):
    page.run_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    review_photos(page)
    assert page.run_script("return scrollY") > 0
    assert page.is_in_sight("#storage-warning")
    saved_path = page.save_copy(tmp_path / "copy.html")
    assert_reviewed(page.open(saved_path))


def test_links_resolve_after_sheet_moves_alone_or_with_photos(blank_page, make_sheet, tmp_path):
    sheet = make_sheet(name="photos/sheet.html")
    blank_page.open(Path(shutil.copy(sheet, tmp_path)))
    assert get_original_url(blank_page) == (tmp_path / "photos/east/span 10/a.png").as_uri()
    (tmp_path / "photos").rename(tmp_path / "renamed")
    blank_page.open(tmp_path / "renamed/sheet.html")
    wait_until(
        lambda: get_original_url(blank_page) == (tmp_path / "renamed/east/span 10/a.png").as_uri()
    )


def test_missing_originals_resolve_to_entered_path(page, tmp_path):
    directory = (tmp_path / "photos").rename(tmp_path / "橋 #2 100%")
    page.reload()
    wait_until(page.find_element("#originals").is_displayed)
    page.click("#originals summary")
    page.find_element("#originals input").send_keys(f'"{directory}"', Keys.ENTER)
    wait_until(lambda: not page.find_element("#originals").is_displayed())
    page.reload()
    page.press_keys("j", "1")
    assert read_training_labels(page.export("csv-corrosion")) == {
        directory / "east/span 10/a.png": "good"
    }


def test_each_model_exports_its_own_training_csv(blank_page, make_sheet, tmp_path):
    markup_name = '=1+1 <img src=x onerror="document.title=1">, 橋.png'
    assessments = [make_assessment("severe"), make_assessment("sound")]
    blank_page.open(make_sheet({markup_name: assessments, "undecided.png": assessments}))
    blank_page.press_keys("j", "3", "j", "2", "n", NOTE)
    photo = tmp_path / "photos" / markup_name
    assert read_training_labels(blank_page.export("csv-corrosion")) == {photo: "poor"}
    crack_csv = blank_page.export("csv-crack")
    assert (crack_csv.name, read_training_labels(crack_csv, "crack")) == (
        "corrections-crack.csv",
        {photo: "cracked"},
    )
    assert "\"'=1 <" in crack_csv.read_text("utf-8")


def test_csv_from_saved_copy_has_relative_paths(page, saved_copy, tmp_path):
    csv_path = Path(shutil.copy(page.open(saved_copy).export("csv-corrosion"), tmp_path / "photos"))
    assert "Put it in the photos' folder" in page.get_text("#message")
    assert read_training_labels(csv_path) == {
        tmp_path / "photos/east/span 10/a.png": "severe",
        tmp_path / "photos/east/span 2/b.png": "fair",
    }


def test_v0_1_stored_decisions_are_migrated(blank_page, tmp_path, monkeypatch):
    sheet = Path(shutil.copy(V0_1_DIRECTORY / "sheet.html", tmp_path))
    blank_page.open(sheet).press_keys(Keys.ENTER, "2")

    monkeypatch.setattr(
        "confabn.review.entries.read_photo",
        lambda path: (V0_1_DIRECTORY / "photos" / path.name).read_bytes(),
    )
    monkeypatch.setattr(Path, "is_dir", lambda path: True)
    results = {
        name: [make_assessment("poor")] for name in ("pier.png", "girder, north.png", "deck.png")
    }
    blank_page.open(write_sheet(sheet, Path("/survey/photos"), results))
    assert blank_page.get_decided_levels() == {"pier.png": "severe", "girder, north.png": "fair"}

    blank_page.press_keys(*"jjj", Keys.DELETE)
    blank_page.open(write_sheet(sheet, Path("/survey/photos"), results))
    assert blank_page.get_decided_levels() == {"girder, north.png": "fair"}
    blank_page.open(write_sheet(sheet, Path("/survey/renamed"), results))
    assert blank_page.get_decided_levels() == {"girder, north.png": "fair"}


def test_v0_1_csv_is_read_for_training(tmp_path):
    text = (
        (V0_1_DIRECTORY / "corrections.csv").read_bytes().replace(b"/survey", bytes(V0_1_DIRECTORY))
    )
    (tmp_path / "corrections.csv").write_bytes(text)
    assert read_training_labels(tmp_path / "corrections.csv") == {
        V0_1_DIRECTORY / "photos/pier.png": "severe",
        V0_1_DIRECTORY / "photos/girder, north.png": "fair",
    }
