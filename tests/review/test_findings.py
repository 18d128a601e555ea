"""Findings can be dismissed, drawn and zoomed in on, and cracks are outlined with their widths."""

import io

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from confabn.assessment import Finding
from confabn.photo import Region
from tests.support.fake_reports import make_assessment, make_crack
from tests.support.server_process import wait_until

GET_VIEW = """
    const view = document.querySelector(".current .stage .viewport").getBoundingClientRect();
    const photo = document.querySelector(".current .canvas").getBoundingClientRect();
    return [view.x - photo.x, view.width].map((length) => length / photo.width);
"""


def capture_viewport(page):
    page.wait_for_frames()
    png = page.find_element(".current .stage .viewport").screenshot_as_png
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def save_photo(directory, pixels):
    (directory / "photos").mkdir()
    Image.fromarray(pixels).save(directory / "photos/a.png")


def test_dismissed_finding_survives_reload_and_can_be_restored(two_model_page):
    page = two_model_page
    page.press_keys("j", "f", "d")
    assert "the level is still severe" in page.get_text("#message")
    page.reload()
    assert page.get_texts("article.current .outline") == []
    assert page.get_texts("article.current .views .tag") == ["whole", "1 dismissed", "2 cracked"]
    page.click("article.current .views .dismissed")
    page.click("article.current .dismiss")
    assert page.get_texts("article.current .views .tag")[1] == "1 severe"


def test_drawn_finding_raises_the_level_in_one_undo_step(blank_page, make_sheet):
    page = blank_page.open(make_sheet({"a.png": [make_assessment("good")]}))
    page.press_keys("j", "b")
    page.drag_across_photo((0.75, 0.75), (0.25, 0.5))
    assert page.get_badges() == ["fair ✓"]
    page.find_element(".caption option[value=severe]").click()
    assert page.get_badges() == ["severe ✓"]
    assert "marked 16,24,32,12 as severe" in page.get_text(".history")
    page.click("#undo")
    page.click("#undo")
    assert (page.get_badges(), page.get_texts(".outline")) == (["good"], [])


@pytest.mark.slow
def test_zoom_shows_the_original_anywhere_and_boxes_are_in_photo_pixels(
    blank_page, make_sheet, tmp_path
):
    pixels = np.full((1800, 2400), 128, np.uint8)
    pixels[:, 1800::2] = 0  # Too fine for the thumbnail.
    save_photo(tmp_path, pixels)
    findings = (Finding(Region(100, 100, 50, 50), "poor"),)
    page = blank_page.open(make_sheet({"a.png": [make_assessment("poor", findings=findings)]}))
    page.press_keys("j", "+", "+")
    assert page.run_script(GET_VIEW)[1] < 0.4
    for _ in range(3):
        page.drag_across_photo((0.9, 0.5), (0.1, 0.5))
    page.press_keys("+")
    wait_until(lambda: page.get_texts(".original"))
    wait_until(lambda: np.ptp(capture_viewport(page)[100, 50:80]) > 60)

    left, width = page.run_script(GET_VIEW)
    page.press_keys("b")
    page.drag_across_photo((0.25, 0.25), (0.75, 0.5))
    (entry,) = (entry for entry in page.export_log() if entry["field"].startswith("added/"))
    box = [int(number) for number in entry["field"].rpartition("/")[2].split(",")]
    assert box[::2] == pytest.approx([2400 * (left + width / 4), 2400 * width / 2], abs=3)
    page.press_keys(Keys.ESCAPE)
    assert page.run_script(GET_VIEW) == pytest.approx([0, 1], abs=0.01)
    ActionChains(page.browser).double_click(page.find_element(".stage .viewport")).perform()
    assert page.run_script(GET_VIEW)[1] < 0.5


def test_crack_is_outlined_beside_it_with_its_width(blank_page, make_sheet, tmp_path):
    pixels = np.full((600, 800), 128, np.uint8)
    pixels[200:500, 395:405] = 0
    save_photo(tmp_path, pixels)
    cracks = (
        make_crack([(400, 200), (400, 500)], 10.0, 0.2),
        make_crack([(100, 300), (150, 340)], None, 0.2),
    )
    page = blank_page.open(make_sheet({"a.png": [make_assessment("cracked", findings=cracks)]}))
    page.press_keys("j")
    assert page.get_texts(".marks .tag") == ["1 · 2.0 mm (wide)", "2 · too thin to measure"]
    assert page.get_texts(".measures span") == ["Widest: 2.0 mm (wide)", "Total length: 73 mm"]
    assert page.get_overview_rows()["photos"][5:7] == ["2.0 mm wide", "73 mm"]

    screenshot = capture_viewport(page).astype(int)
    row, scale = screenshot[len(screenshot) * 2 // 3], screenshot.shape[1] / 800
    line_offsets = np.flatnonzero(row[:, 0] - row[:, 2] > 80) / scale - 400
    assert 5 < np.abs(line_offsets).min() <= np.abs(line_offsets).max() < 25
    assert row[round(397 * scale) : round(403 * scale)].max() < 30
