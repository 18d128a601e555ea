"""Two people's decisions merge by union: nothing is lost, and a disagreement is shown."""

import shutil

import pytest
from selenium.webdriver import Keys


def review_as_colleague(page, path, *keys, name="Ben"):
    """Return the copy that a colleague saves after typing `keys` on the first result."""
    with page.use_other_browser(name):
        page.press_keys("j", *keys)
        return page.save_copy(path)


def test_disagreement_shows_both_and_counts_the_worse_until_settled(two_model_page, tmp_path):
    page = two_model_page
    page.press_keys("j", "4", "n", "Section loss", Keys.ENTER)
    copy = review_as_colleague(page, tmp_path / "ben.html", "2", "n", "Only a stain", Keys.ENTER)
    assert page.load_decisions(copy) == "Loaded 2 decisions. In conflict: a.png."
    page.press_keys("j")
    assert page.get_notes() == ["Section loss", "Only a stain"]
    assert page.get_text(".explanation.conflict").startswith("You: severe. Ben: fair.")
    assert page.get_badges() == ["severe", "cracked"]
    assert "a.png" in page.get_text("#conflicts")

    page.press_keys(Keys.ENTER, "k")
    assert page.get_text("#count") == "20 to review · 0 of 20 results decided"
    page.press_keys("3")
    assert (page.get_badges(), page.get_texts(".conflict")) == (["poor ✓", "cracked"], [])
    assert "Ben set corrosion to fair" in page.get_text("article.current .history")
    page.load_decisions(copy)
    assert page.get_badges() == ["poor ✓", "cracked"]
    page.press_keys(Keys.BACKSPACE)
    assert page.get_text(".explanation.conflict").startswith("You: severe. Ben: fair.")


def test_lowering_a_colleagues_level_is_a_conflict_until_chosen_again(page, tmp_path):
    page.load_decisions(review_as_colleague(page, tmp_path / "ben.html", "4"))
    page.press_keys("j", "2")
    assert page.get_badges() == ["severe"]
    page.press_keys("2")
    assert page.get_badges() == ["fair ✓"]


def test_exclusion_does_not_hide_a_colleagues_level(page, tmp_path):
    page.press_keys("j", "x")
    page.load_decisions(review_as_colleague(page, tmp_path / "ben.html", "4"))
    assert page.get_text(".explanation.conflict").startswith("Ben: severe. You: set aside.")
    assert page.get_overview_rows()["span 10"][1] == "severe"
    page.press_keys("j", "x")
    assert page.get_badges() == ["set aside"]


def test_untouched_copy_restores_no_exclusion_or_deleted_note(page, tmp_path):
    page.press_keys("j", "x", "n", "Oh", Keys.ENTER)
    copy = page.save_copy(tmp_path / "sent.html")
    page.press_keys("4", "n", Keys.END, Keys.BACKSPACE * 2, Keys.ENTER)
    assert page.load_decisions(copy) == "Loaded 0 decisions. Already here: 2."
    assert (page.get_badges(), page.get_notes()) == (["severe ✓"], [])


@pytest.mark.slow
def test_undoing_a_load_erases_nothing_for_its_author(page, tmp_path):
    theirs = review_as_colleague(page, tmp_path / "ben.html", "3", "n", "Pitted", Keys.ENTER)
    page.press_keys("j", "j", "2")
    page.load_decisions(theirs)
    page.click("#undo")
    assert page.get_decided_levels() == {"b.png": "fair"}
    mine = page.save_copy(tmp_path / "mine.html")
    page.clear_storage()
    page.open(theirs).load_decisions(mine)
    assert page.get_decided_levels() == {"a.png": "poor", "b.png": "fair"}
    assert page.get_notes() == ["Pitted"]


@pytest.mark.slow
def test_loading_is_repeatable_in_any_order(page, tmp_path):
    page.press_keys("j", "1", "j", "x")
    earlier = page.save_copy(tmp_path / "earlier.html")
    page.press_keys(Keys.BACKSPACE, "k", "3")
    later = page.save_copy(tmp_path / "later.html")
    theirs = review_as_colleague(page, tmp_path / "ben.html", "2")
    logs = []
    for copies in ([earlier, later, theirs], [theirs, later, earlier, theirs]):
        page.clear_storage()
        page.reopen()
        for copy in copies:
            page.load_decisions(copy)
        logs.append(page.export_log())
        assert page.get_badges() == ["poor"]
        assert page.get_overview_total("Set aside") == "–"
    assert logs[0] == logs[1]


@pytest.mark.parametrize("directory", ["photos", "renamed"])
@pytest.mark.slow
def test_original_keeps_its_decision_when_its_file_is_copied(
    page, make_sheet, results, tmp_path, directory
):
    original = "east/span 2/b.png"
    page.press_keys("j", "j", "4")
    (tmp_path / "photos/backup").mkdir()
    shutil.copy(tmp_path / "photos" / original, tmp_path / "photos/backup")
    (tmp_path / "photos").rename(tmp_path / directory)
    page.open(make_sheet(results | {"backup/b.png": results[original]}, directory))
    rows = page.get_overview_rows()
    assert (rows["span 2"][1], rows["backup"][1]) == ("severe ✓", "poor")


def test_loading_a_copy_after_saving_is_unsaved(page, tmp_path):
    theirs = review_as_colleague(page, tmp_path / "ben.html", "j", "2")
    page.press_keys("j", "4")
    page.download("#save-copy")
    assert page.get_text("#unsaved") == "All saved in a copy"
    page.load_decisions(theirs)
    assert page.get_text("#unsaved") == "1 unsaved change"


def test_opening_a_colleagues_copy_says_whose_decisions_show(page, tmp_path):
    page.press_keys("j", "2")
    theirs = review_as_colleague(page, tmp_path / "ben.html", "4", "j", "1")
    # At the same path, as Firefox has a storage for each.
    sheet = (tmp_path / "sheet.html").read_bytes()
    shutil.copy(theirs, tmp_path / "sheet.html")
    page.reopen()
    assert page.is_in_sight("#reviewers")
    assert set(page.get_texts("#reviewers span")) == {
        "You (1 in this browser)",
        "Ben (2 in this file)",
    }
    assert page.get_text(".explanation.conflict").startswith("You: fair. Ben: severe.")
    assert "Corrected by Ben" in page.get_texts("article .lead")[1]
    (tmp_path / "sheet.html").write_bytes(sheet)
    assert page.reopen().get_decided_levels() == {"a.png": "fair"}


@pytest.mark.parametrize("block_id", ["decisions", "survey", "evidence-2"])
@pytest.mark.slow
def test_copy_that_was_cut_short_warns_when_loaded_or_opened(page, tmp_path, block_id):
    copy = review_as_colleague(page, tmp_path / "ben.html", "3")
    html = copy.read_bytes()
    copy.write_bytes(html[: html.index(f'id="{block_id}"'.encode()) + 60])
    assert "cut short" in page.load_decisions(copy)
    assert page.get_decided_levels() == ({} if block_id == "decisions" else {"a.png": "poor"})
    page.open(copy)
    assert "cut short" in page.find_element("body").text
    if block_id == "evidence-2":
        assert page.is_in_sight("#truncation-warning")
        assert "images of 4 photos" in page.get_text("#truncation-warning")
    page.open(tmp_path / "sheet.html")
    assert "cut short" not in page.find_element("body").text
