"""The content and layout of a photo's card."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from selenium.webdriver import Keys

from confabn.assessment import Finding, ReviewReason
from confabn.photo import Region
from tests.support.fake_reports import make_assessment

FINDING_REGION = Region(600, 2400, 120, 90)


@pytest.fixture
def striped_results(tmp_path):
    """Results for a gray, EXIF-rotated photo whose finding has stripes 3 pixels wide."""
    pixels = np.full((3200, 1600, 3), 128, np.uint8)
    finding = pixels[
        FINDING_REGION.y : FINDING_REGION.y + FINDING_REGION.height,
        FINDING_REGION.x : FINDING_REGION.x + FINDING_REGION.width,
    ]
    finding[:] = (255 * (np.arange(FINDING_REGION.width) // 3 % 2))[:, None]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:04 13:20:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 0.0), 3: "E", 4: (151.0, 12.0, 36.0)}
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "photos/a.jpg", exif=exif, quality=90)
    return {"a.jpg": [make_assessment("severe", findings=(Finding(FINDING_REGION, "severe"),))]}


@pytest.mark.parametrize("region", [None, Region(400, 1200, 1000, 1800)])
def test_outline_matches_finding_in_upright_photo(blank_page, make_sheet, striped_results, region):
    blank_page.open(make_sheet(striped_results, region=region))
    bounds = region or Region(0, 0, 1600, 3200)
    photo, outline = (
        blank_page.find_element(".stage img").rect,
        blank_page.find_element(".outline").rect,
    )
    scale = photo["height"] / bounds.height
    assert photo["width"] == pytest.approx(bounds.width * scale, abs=1.5)
    actual = [
        outline["x"] - photo["x"],
        outline["y"] - photo["y"],
        outline["width"],
        outline["height"],
    ]
    expected = (
        np.array(
            [
                FINDING_REGION.x - bounds.x,
                FINDING_REGION.y - bounds.y,
                FINDING_REGION.width,
                FINDING_REGION.height,
            ]
        )
        * scale
    )
    assert actual == pytest.approx(expected, abs=1.5)


def test_crop_has_more_detail_than_thumbnail(blank_page, make_sheet, striped_results):
    sheet = make_sheet(striped_results)
    sheet.with_name("photos").joinpath("a.jpg").unlink()
    blank_page.open(sheet).press_keys("j", "f")
    blank_page.run_script("return document.querySelector('.detail img').decode()")
    screenshot = np.asarray(
        Image.open(io.BytesIO(blank_page.find_element(".outline").screenshot_as_png)).convert("L")
    )
    center_row = screenshot[len(screenshot) // 2, 10:-10]
    assert np.count_nonzero(np.diff(center_row > 128)) >= FINDING_REGION.width // 3 - 3
    assert np.ptp(center_row) > 200
    blank_page.press_keys(Keys.ESCAPE)
    assert blank_page.find_element(".stage img").rect == blank_page.find_element(".viewport").rect


def test_overlay_cycles_and_heat_map_covers_photo(blank_page, make_sheet, striped_results):
    blank_page.open(make_sheet(striped_results)).press_keys("j")
    states = []
    for _ in range(3):
        states.append(
            (
                blank_page.find_element(".outline").is_displayed(),
                blank_page.find_element(".heat").is_displayed(),
            )
        )
        blank_page.press_keys("o")
    assert states == [(True, False), (False, True), (False, False)]
    blank_page.click("#overlay [value=heat]")
    assert blank_page.find_element(".heat").rect == blank_page.find_element(".stage img").rect
    assert blank_page.get_texts(".metadata span") == ["2026-05-04 13:20", "-33.85000, 151.21000"]


def test_position_is_read_from_xmp(make_sheet, tmp_path):
    (tmp_path / "photos").mkdir()
    attributes = b'drone-dji:GpsLatitude="+43.075" drone-dji:GpsLongitude="+141.3375"'
    xmp = b"<rdf:RDF><rdf:Description %b/></rdf:RDF>" % attributes
    Image.new("RGB", (32, 32)).save(tmp_path / "photos/a.jpg", xmp=xmp)
    sheet = make_sheet({"a.jpg": [make_assessment("good")]})
    assert '"position":[43.075,141.3375]' in sheet.read_text("utf-8")


def test_branch_probabilities_appear_only_in_details(blank_page, make_sheet):
    blank_page.open(
        make_sheet({"a.png": [make_assessment("fair", review_reasons=tuple(ReviewReason))]})
    )
    blank_page.press_keys("j")
    text = blank_page.find_element(".result").text
    assert "fair\n80% chance" in text
    assert "It may be severe" in text
    assert not any(word in text.lower() for word in ("branch", "0.11", "unfamiliar"))
    assert not any(reason in text for reason in ReviewReason if reason != "PHOTO_FAILED")
    blank_page.click(".result summary")
    assert all(
        word in blank_page.find_element(".result").text for word in ("Perception branch", "0.11")
    )


def test_finding_above_photo_level_explains_review(blank_page, make_sheet):
    flags = {"review_reasons": (ReviewReason.MAY_BE_MORE_SEVERE,)}
    finding = Finding(Region(8, 8, 16, 16), "severe")
    blank_page.open(make_sheet({"a.png": [make_assessment("fair", findings=(finding,), **flags)]}))
    assert blank_page.get_text(".explanation") == "A spot may be severe: see the close views."


def test_names_are_escaped_and_photos_sorted_by_priority(blank_page, make_sheet):
    markup_name = '<b>/<img src=x onerror="document.title=1"><!--<script> 橋.png'
    results = {
        "sound.png": [make_assessment("good"), make_assessment("sound")],
        "cracked.png": [make_assessment("good"), make_assessment("cracked")],
        "poor.png": [make_assessment("poor"), make_assessment("sound")],
        markup_name: [make_assessment("severe"), make_assessment("sound")],
    }
    blank_page.open(make_sheet(results, directory="<i>"))
    assert blank_page.get_texts("article h2") == [
        markup_name,
        "cracked.png",
        "poor.png",
        "sound.png",
    ]
    assert list(blank_page.get_overview_rows()) == ["<i>", "<b>"]
    assert blank_page.browser.title == "Survey of <i>"


@pytest.mark.slow
def test_only_cards_near_viewport_are_built(blank_page, make_sheet):
    blank_page.open(
        make_sheet({f"{index:03}.png": [make_assessment("poor")] for index in range(120)})
    )
    blank_page.press_keys(*"j" * 30)
    assert blank_page.get_selected_name() == "029.png"
    blank_page.run_script(
        "document.querySelectorAll('article')[100].scrollIntoView({block: 'center'})"
    )
    blank_page.wait_for_frames()
    blank_page.press_keys("1")
    assert len(blank_page.get_texts("figure")) < 15
    assert blank_page.get_decided_levels() == {"100.png": "good"}


def test_phone_layout_has_visible_footer_and_44_px_targets(two_model_page):
    page = two_model_page
    with page.resize(360, 700):
        page.run_script("scrollTo(0, 2000)")
        assert page.run_script("return document.documentElement.scrollWidth <= innerWidth")
        for button in ("#overlay [aria-pressed=true]", "#undo", "#export", "#save-copy"):
            assert page.is_in_sight(button)
        sizes = page.run_script("""
            return [...document.querySelectorAll(":is(footer, .panel, .tools) button")]
              .filter((button) => button.checkVisibility())
              .map((button) => Math.min(button.offsetWidth, button.offsetHeight))
        """)
        assert min(sizes) >= 44
