"""One result is selected: the last that the user touched. Keys decide it only while in sight."""

import pytest
from selenium.webdriver import ActionChains, Keys

from confabn.assessment import Finding
from confabn.photo import Region
from tests.support.fake_reports import make_assessment

CRACK_BUTTONS = "article.current .result:last-of-type .choices"


@pytest.fixture
def page(two_model_page):
    return two_model_page


@pytest.mark.parametrize("device", ["pointer", "keyboard"])
def test_close_view_selects_its_findings_result(page, device):
    page.press_keys("j")
    if device == "pointer":
        page.find_element("article.current .views button:last-child").click()
    else:
        page.press_keys("f", "f")
    page.press_keys("2")
    assert page.get_badges() == ["severe", "cracked ✓"]


def test_outline_on_a_second_visible_card_takes_the_keys(page):
    with page.resize(1200, 2000):
        page.press_keys("j")
        page.run_script("document.querySelector('article:nth-child(2) .outline').click()")
        page.run_script("scrollBy(0, 5)")
        page.press_keys("3")
        assert page.get_selection() == ("corrosion", "b.png")
        assert page.get_badges() == ["poor ✓", "cracked"]


@pytest.mark.parametrize("width", [860, 600])
@pytest.mark.slow
def test_keys_decide_only_a_row_that_is_in_sight(page, width):
    with page.resize(width, 600):
        page.press_keys("j", Keys.ENTER)
        assert page.get_selection() == ("crack", "a.png")
        assert page.is_in_sight(CRACK_BUTTONS)
        assert page.is_in_sight("article.current .stage")
        page.run_script(
            "scrollBy(0, arguments[0].getBoundingClientRect().top - innerHeight)",
            page.find_element(CRACK_BUTTONS),
        )
        page.press_keys(Keys.ENTER)
        assert page.get_badges() == ["severe ✓", "cracked"]
        assert page.is_in_sight(CRACK_BUTTONS)


def test_undoing_a_note_and_scrolling_keep_the_model(page):
    page.press_keys("j", "j", "n", "Wet", Keys.ENTER, Keys.BACKSPACE)
    assert (page.get_selection(), page.get_notes()) == (("crack", "a.png"), [])
    for index, expected in [(8, ("corrosion", "i.png")), (0, ("crack", "a.png"))]:
        page.run_script(
            f"document.querySelectorAll('article')[{index}].scrollIntoView({{block: 'center'}})"
        )
        page.wait_for_frames()
        assert page.get_selection() == expected


@pytest.mark.parametrize("name", ["state", "review"])
def test_typing_in_a_focused_filter_decides_nothing(page, name):
    page.press_keys("j")
    page.run_script(f"document.querySelector('[name={name}]').focus()")
    page.press_keys("2xn3")
    assert page.get_text("#unsaved") == ""
    assert page.run_script("return document.activeElement.name") == name


@pytest.mark.slow
def test_tap_on_a_message_presses_nothing_beneath_it(page):
    with page.resize(390, 640):
        page.press_keys("j", "1", Keys.BACKSPACE)
        page.run_script("""
            const { top } = document.querySelector("#message").getBoundingClientRect();
            const buttons = document.querySelector(".current .choices");
            scrollBy(0, buttons.getBoundingClientRect().top - top);
            const clear = setTimeout(() => {});
            for (let timer = 0; timer < clear; timer++) clearTimeout(timer); // The message stays.
        """)
        assert page.get_text("#message").startswith("Undone")
        ActionChains(page.browser).click(page.find_element("#message")).perform()
        assert page.get_text("#unsaved") == ""


@pytest.mark.slow
def test_reload_resumes_at_the_first_undecided_result(page):
    page.select_filters(state="undecided")
    page.press_keys(Keys.ENTER * 7)
    page.reload()
    page.wait_for_frames()
    assert page.get_selection() == ("crack", "d.png")
    assert page.is_in_sight(CRACK_BUTTONS)


@pytest.mark.slow
def test_reload_of_the_whole_list_returns_to_the_selection(page):
    page.press_keys("j" * 8)
    page.reload()
    page.wait_for_frames()
    assert page.get_selection() == ("crack", "d.png")
    assert page.is_in_sight(CRACK_BUTTONS)


def test_each_number_opens_its_own_finding(blank_page, make_sheet):
    regions = [Region(8, 8, 40, 30), Region(8, 8, 10, 10), Region(7, 5, 20, 20), Region(8, 8, 9, 9)]
    findings = tuple(Finding(region, "poor") for region in regions)
    page = blank_page.open(make_sheet({"a.png": [make_assessment("poor", findings=findings)]}))
    page.press_keys("j")
    for number in range(1, len(regions) + 1):
        page.wait_for_frames()
        tag = page.browser.find_element("xpath", f"//*[@class='marks']/button[.='{number}']")
        ActionChains(page.browser).click(tag).perform()
        assert page.get_text(".views [aria-current=true]") == f"{number} poor"
        page.press_keys(Keys.ESCAPE)
