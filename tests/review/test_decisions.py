"""Keyboard and pointer input makes no accidental decision, and every decision can be undone."""

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.support.fake_reports import make_assessment
from tests.support.server_process import wait_until


def test_key_on_overview_scrolls_without_deciding(page):
    page.press_keys(Keys.ENTER)
    assert page.run_script("return scrollY") > 0
    assert page.get_decided_levels() == {}


def test_backspace_undoes_last_decision_on_any_photo(page):
    page.press_keys("j", "j", "2", "k", Keys.ENTER, Keys.BACKSPACE)
    assert page.get_selected_name() == "a.png"
    assert page.get_decided_levels() == {"b.png": "fair"}


def test_undo_and_redo_traverse_history(page):
    page.press_keys("j", "1", "2", "n", "a note", Keys.ENTER, "x")
    page.press_keys("z", modifiers=[Keys.CONTROL])
    assert page.get_text(".current .badge") == "fair ✓"
    page.click("#undo")
    assert page.find_element(".current textarea").get_property("value") == ""
    page.click("#undo")
    assert page.get_text(".current .badge") == "good ✓"
    page.click("#undo")
    assert page.get_text(".current .badge") == "severe"
    assert not page.find_element("#undo").is_enabled()
    assert page.get_text("#unsaved") == ""
    page.press_keys("y", modifiers=[Keys.CONTROL])
    assert page.get_text(".current .badge") == "good ✓"
    page.press_keys(Keys.DELETE)
    assert page.get_text(".current .badge") == "severe"


def test_undo_restores_a_note_that_was_erased_later(page):
    page.press_keys("j", "n", "Oh", Keys.ENTER, "n", Keys.END, Keys.BACKSPACE * 2, Keys.ENTER)
    assert page.get_notes() == []
    page.press_keys(Keys.BACKSPACE)
    assert page.get_notes() == ["Oh"]


def test_key_decides_most_visible_photo(page):
    page.press_keys("j")
    page.run_script("scrollBy(0, 0.8 * document.querySelector('article').offsetHeight)")
    page.press_keys("1")
    assert page.get_decided_levels() == {"b.png": "good"}


def test_enter_ignores_key_repeat(page):
    page.press_keys("j", Keys.ENTER)
    page.run_script("""
        for (let count = 0; count < 29; count++) document.activeElement.dispatchEvent(
          new KeyboardEvent("keydown", { key: "Enter", repeat: true, bubbles: true }))
    """)
    assert page.get_selected_name() == "b.png"
    assert page.get_decided_levels() == {"a.png": "severe"}


@pytest.mark.parametrize(
    ("button", "badge"), [("[value=fair]", "fair ✓"), (".exclude", "set aside")]
)
def test_double_click_acts_once(page, button, badge):
    page.press_keys("j")
    ActionChains(page.browser).double_click(page.find_element(f".current {button}")).perform()
    assert page.get_text(".current .badge") == badge


def test_enter_advances_after_opening_original(page):
    page.press_keys("j")
    sheet = page.browser.current_window_handle
    page.find_element(".current .metadata a").click()
    wait_until(lambda: len(page.browser.window_handles) == 2)
    page.browser.switch_to.window(page.browser.window_handles[1])
    wait_until(lambda: page.browser.current_url.endswith("/photos/east/span%2010/a.png"))
    page.browser.close()
    page.browser.switch_to.window(sheet)
    page.press_keys(Keys.ENTER)
    assert (page.get_selected_name(), len(page.browser.window_handles)) == ("b.png", 1)


def test_scrolling_to_overview_preserves_selection(page):
    page.press_keys(*"jjj")
    page.click("#to-overview")
    page.press_keys(Keys.ENTER)
    assert (page.get_selected_name(), page.get_decided_levels()) == ("c.png", {})


@pytest.mark.parametrize("button", ["#save-copy", "#export-menu [value=summary]"])
def test_enter_advances_after_saving(page, button):
    page.press_keys("j", Keys.ENTER)
    if button != "#save-copy":
        page.click("#export")
    page.download(button)
    page.press_keys(Keys.ENTER)
    assert page.get_selected_name() == "c.png"


def test_excluded_photo_is_omitted_from_csv_after_enter(page):
    page.press_keys("j", "4", "x", Keys.ENTER, Keys.ENTER)
    assert page.get_decided_levels() == {"b.png": "poor"}


def test_each_model_has_separate_decision(blank_page, make_sheet):
    assessments = [make_assessment("severe"), make_assessment("sound")]
    page = blank_page.open(make_sheet({"a.png": assessments, "b.png": assessments}))
    page.press_keys("j", Keys.ENTER)
    assert page.get_text("#count") == "1 to review · 1 of 4 results decided"
    page.press_keys("3", "2")
    assert page.get_texts("article.current .badge") == ["severe ✓", "cracked ✓"]
    assert page.get_text("#count") == "1 to review · 2 of 4 results decided"


def test_identical_files_have_separate_decisions(blank_page, make_sheet, tmp_path):
    make_sheet({"a.png": [make_assessment("poor")]})
    (tmp_path / "photos/b.png").write_bytes((tmp_path / "photos/a.png").read_bytes())
    page = blank_page.open(
        make_sheet({"a.png": [make_assessment("poor")], "b.png": [make_assessment("poor")]})
    )
    page.press_keys("j", "1")
    assert page.get_decided_levels() == {"a.png": "good"}
