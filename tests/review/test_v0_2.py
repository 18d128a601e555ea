"""Everything that release 0.2's review sheet stored is still read.

v0_2/ holds that release's own output for v0_2/photos with both bundled models: the browser's
storage after a review, the saved copy, and the CSV files saved from that copy, whose paths
were changed to start at /survey.
"""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from confabn.review.saved_copy import read_saved_copy
from confabn_training.data.labels import read_labels
from tests.support.fake_reports import LEVELS, make_assessment

FIXTURES = Path(__file__).parent / "v0_2"
PHOTOS = FIXTURES / "photos"
EXPECTED_LEVELS = {
    "corrosion": {
        "east/pier.png": "severe",
        "east/girder, north.png": "fair",
        "west/pier copy.png": "poor",
    },
    "crack": {"east/pier.png": "cracked"},
}
EXPECTED_NOTE = 'Section loss, "橋" <b>'


@pytest.mark.parametrize(
    ("source", "not_applicable"),
    [("storage", False), ("load", False), ("overwrite", False), ("load", True)],
)
def test_levels_notes_and_exclusions_appear_in_a_new_sheet(
    blank_page, make_sheet, tmp_path, source, not_applicable
):
    directory = shutil.copytree(PHOTOS, tmp_path / "photos")
    assessments = [make_assessment("good", not_applicable=not_applicable), make_assessment("sound")]
    results = {path.relative_to(PHOTOS).as_posix(): assessments for path in PHOTOS.rglob("*.png")}
    if source == "overwrite":
        shutil.copy(FIXTURES / "saved-copy.html", tmp_path / "sheet.html")
    blank_page.open(make_sheet(results))
    if source == "storage":
        storage = json.loads((FIXTURES / "local-storage.json").read_text("utf-8"))
        blank_page.run_script("Object.assign(localStorage, arguments[0])", storage)
        blank_page.reload()
    elif source == "load":
        assert blank_page.load_decisions(FIXTURES / "saved-copy.html") == "Loaded 6 decisions."

    for model in EXPECTED_LEVELS:
        rows = blank_page.export_rows(f"csv-{model}")
        assert {Path(row["path"]): row["level"] for row in rows} == {
            directory / name: level for name, level in EXPECTED_LEVELS[model].items()
        }
    blank_page.select_filters(state="aside")
    assert blank_page.get_listed_names() == ["deck.png"]
    blank_page.select_filters(state="noted")
    assert blank_page.get_listed_names() == ["pier.png"]
    assert (
        blank_page.find_element("article.current textarea").get_property("value") == EXPECTED_NOTE
    )


@pytest.mark.parametrize("model", EXPECTED_LEVELS)
def test_csv_with_notes_is_read_for_training(model, tmp_path):
    content = (FIXTURES / f"corrections-{model}.csv").read_bytes()
    (tmp_path / "labels.csv").write_bytes(content.replace(b"/survey", bytes(FIXTURES)))
    examples, problems = read_labels(tmp_path / "labels.csv", LEVELS[model])
    assert not problems
    assert {Path(example.path): LEVELS[model][example.level] for example in examples} == {
        PHOTOS / name: level for name, level in EXPECTED_LEVELS[model].items()
    }


def open_with_entries(page, make_sheet, tmp_path, source, values):
    """Opens a sheet of a.png, whose `values` by "COPY_INDEX/FIELD" are in 0.2's format."""
    results = {"a.png": [make_assessment("fair")]}
    sheet = make_sheet(results)
    content_hash = hashlib.sha256((tmp_path / "photos/a.png").read_bytes()).hexdigest()[:16]
    entries = {f"{content_hash}-{key}": {"value": value, "at": 5} for key, value in values.items()}
    saved_copy = tmp_path / "copy.html"
    saved_copy.write_text(
        f'<script type="application/json" id="decisions">{json.dumps(entries)}</script></html>'
    )
    page.open(make_sheet(results, name=saved_copy) if source == "overwrite" else sheet)
    if source == "storage":
        storage = {f"confabn/{key}": json.dumps(entry) for key, entry in entries.items()}
        page.run_script("Object.assign(localStorage, arguments[0])", storage)
        page.reload()
    elif source == "load":
        assert page.load_decisions(saved_copy) == f"Loaded {len(entries)} decisions."


@pytest.mark.parametrize("source", ["storage", "overwrite", "load"])
def test_decision_on_second_listing_of_a_file_is_merged(blank_page, make_sheet, tmp_path, source):
    values = {"1/level/corrosion": "severe", "1/note": "Section loss"}
    open_with_entries(blank_page, make_sheet, tmp_path, source, values)
    assert blank_page.get_decided_levels() == {"a.png": "severe"}
    assert blank_page.find_element("textarea").get_property("value") == "Section loss"
    assert not blank_page.find_element("#conflicts").is_displayed()
    blank_page.press_keys("j", Keys.DELETE)
    blank_page.reload()
    assert blank_page.get_decided_levels() == {}


@pytest.mark.parametrize("source", ["storage", "overwrite"])
def test_conflicting_decision_on_second_listing_is_reported_and_saved(
    blank_page, make_sheet, tmp_path, source
):
    values = {"0/level/corrosion": "poor", "1/level/corrosion": "severe", "2/aside": "yes"}
    open_with_entries(blank_page, make_sheet, tmp_path, source, values)
    expected = "Unnamed: poor. Unnamed: severe. Unnamed: set aside."
    assert blank_page.get_text(".explanation.conflict").startswith(expected)
    assert blank_page.get_badges() == ["severe"]

    saved_copy = blank_page.save_copy(tmp_path / "second.html")
    blank_page.clear_storage()
    assert blank_page.open(saved_copy).get_text(".explanation.conflict").startswith(expected)


@pytest.fixture
def v0_2_results(tmp_path):
    shutil.copytree(PHOTOS, tmp_path / "photos")
    assessments = [make_assessment("good"), make_assessment("sound")]
    return {path.relative_to(PHOTOS).as_posix(): assessments for path in PHOTOS.rglob("*.png")}


def store_v0_2_decisions(page, **overrides):
    storage = json.loads((FIXTURES / "local-storage.json").read_text("utf-8"))
    storage |= {f"confabn/{key}": json.dumps(record) for key, record in overrides.items()}
    page.run_script("Object.assign(localStorage, arguments[0])", storage)
    page.reload()


@pytest.mark.slow
def test_each_browser_and_python_migrate_a_copy_to_the_same_entries(
    blank_page, make_sheet, v0_2_results
):
    migrated = read_saved_copy(FIXTURES / "saved-copy.html").log["entries"]
    expected = sorted(migrated, key=lambda entry: entry["id"])
    assert len(expected) == 6
    page = blank_page.open(make_sheet(v0_2_results))
    page.load_decisions(FIXTURES / "saved-copy.html")
    assert page.export_log() == expected
    with page.use_other_browser():  # The one that saved the copy.
        store_v0_2_decisions(page)
        assert "Already here: 6." in page.load_decisions(FIXTURES / "saved-copy.html")
        assert page.export_log() == expected


@pytest.mark.parametrize("source", ["load", "overwrite"])
@pytest.mark.slow
def test_change_after_saving_outranks_the_copy(
    blank_page, make_sheet, v0_2_results, tmp_path, source
):
    if source == "overwrite":
        shutil.copy(FIXTURES / "saved-copy.html", tmp_path / "sheet.html")
    page = blank_page.open(make_sheet(v0_2_results))
    changes = {
        "5b584debdec40d49-0/level/corrosion": {"value": "fair", "at": 2e12, "saved": "severe"},
        "e558eac573683138-0/aside": {"value": None, "at": 2e12, "saved": "yes"},
    }
    store_v0_2_decisions(page, **changes)
    if source == "load":
        page.load_decisions(FIXTURES / "saved-copy.html")
    assert page.get_decided_levels()["pier.png"] == "fair"
    assert page.get_overview_total("Set aside") == "–"


@pytest.mark.parametrize("source", ["copy", "overwritten sheet", "earlier visit"])
@pytest.mark.slow
def test_decision_stays_with_original_that_is_later_duplicated(
    blank_page, make_sheet, v0_2_results, tmp_path, source
):
    if source == "earlier visit":
        store_v0_2_decisions(blank_page.open(make_sheet(v0_2_results)))
    else:
        html = (FIXTURES / "saved-copy.html").read_text("utf-8")
        if source == "overwritten sheet":
            html = re.sub(r'id="decisions">[^<]+', 'id="decisions">{}', html, count=1)
        (tmp_path / "sheet.html").write_text(html, "utf-8")
    shutil.copy(PHOTOS / "east/girder, north.png", tmp_path / "photos/a.png")
    blank_page.open(make_sheet(v0_2_results | {"a.png": v0_2_results["east/pier.png"]}))
    if source == "overwritten sheet":
        store_v0_2_decisions(blank_page)
    assert set(blank_page.get_decided_levels()) == {
        Path(name).name for name in EXPECTED_LEVELS["corrosion"]
    }
