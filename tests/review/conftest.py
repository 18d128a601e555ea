"""A small survey, and its sheet opened from a file URL in each browser."""

import pytest
from PIL import Image

from confabn.assessment import Finding, ReviewReason
from confabn.photo import Region
from tests.review.sheet_page import Page
from tests.support.browser import BROWSERS, open_browser, set_viewport
from tests.support.fake_reports import make_assessment, make_crack, write_sheet

RESULTS = {  # In the sheet's order.
    "east/span 10/a.png": [make_assessment("severe", 0.9, extent=0.3)],
    "east/span 2/b.png": [
        make_assessment("poor", review_reasons=(ReviewReason.MAY_BE_MORE_SEVERE,))
    ],
    "east/span 2/c.png": [make_assessment("poor", extent=0.1)],
    "west/d.png": [make_assessment("fair", review_reasons=(ReviewReason.UNFAMILIAR,))],
    "west/e.png": [make_assessment("good", 0.7)],
    "west/f.png": [make_assessment("good", 0.9)],
}
BROWSER_PARAMS = [
    pytest.param(name, marks=[pytest.mark.slow] if name == "firefox" else []) for name in BROWSERS
]


@pytest.fixture(scope="session", params=BROWSER_PARAMS)
def _shared_page(request, find_executable, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with open_browser(request.param, downloads, find_executable) as browser:
        set_viewport(browser, 1280, 800)
        yield Page(browser, downloads)


@pytest.fixture
def blank_page(_shared_page):
    """A page with no sheet open. A script error fails the test."""
    yield _shared_page
    page_errors = _shared_page.run_script("return window.pageErrors")
    _shared_page.clear_storage()
    assert not page_errors


@pytest.fixture
def results():
    return RESULTS


@pytest.fixture
def make_sheet(tmp_path):
    """Returns a function that writes a sheet, and a distinct photo for each missing file."""

    def write_test_sheet(results=RESULTS, directory="photos", name="sheet.html", **options):
        for index, photo in enumerate(tmp_path / directory / photo_name for photo_name in results):
            if not photo.exists():
                photo.parent.mkdir(parents=True, exist_ok=True)
                Image.new("RGB", (64, 48), (index % 256, index // 256, 99)).save(photo, "PNG")
        return write_sheet(tmp_path / name, tmp_path / directory, results, **options)

    return write_test_sheet


@pytest.fixture
def two_model_results():
    """Each photo has a finding from each model."""
    corrosion = make_assessment(
        "severe", extent=0.2, findings=(Finding(Region(4, 14, 16, 12), "severe"),)
    )
    crack = make_assessment("cracked", findings=(make_crack([(40, 20), (50, 30), (52, 44)]),))
    return {f"{name}.png": [corrosion, crack] for name in "abcdefghij"}


@pytest.fixture
def two_model_page(blank_page, make_sheet, two_model_results):
    return blank_page.open(make_sheet(two_model_results))


@pytest.fixture
def page(blank_page, make_sheet):
    return blank_page.open(make_sheet())
