"""The final survey leaves the page as data, and `--summary` agrees with the page."""

import csv
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import ExifTags, Image
from selenium.webdriver import Keys

from confabn.assessment import Finding, Outcome, ReviewReason, VideoFrame
from confabn.errors import GradingError, Reason
from confabn.photo import Region
from confabn.review.saved_copy import read_saved_copy
from confabn_training.data.labels import read_labels
from tests.support.fake_reports import (
    LEVELS,
    make_assessment,
    make_crack,
    make_keyframe,
    make_not_applicable,
    write_reports,
)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def reviewed_page(blank_page, make_sheet, two_model_results, tmp_path):
    """a.png is poor with its finding redrawn, b.png is good, and c.png is set aside."""
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 0.0), 3: "E", 4: (151.0, 12.0, 36.0)}
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (64, 48), "gray").save(tmp_path / "photos/a.png", exif=exif)
    page = blank_page.open(make_sheet(dict(list(two_model_results.items())[:4])))
    page.press_keys("j", "3", "n", "Pitted", Keys.ENTER, "f", "d", Keys.ESCAPE, "b")
    page.drag_across_photo((0.25, 0.25), (0.5, 0.75))
    page.press_keys("j", "j", "1", "j", "j", "x")
    return page


def test_geojson_has_final_levels_notes_and_findings(reviewed_page):
    features = json.loads(reviewed_page.export("geojson").read_bytes())["features"]
    rows = {
        (Path(row["path"]).name, row["model"]): row
        for row in (feature["properties"] for feature in features)
    }
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [151.21, -33.85]}
    assert features[-1]["geometry"] is None
    assert {name: row["level"] for (name, model), row in rows.items() if model == "corrosion"} == {
        "a.png": "poor",
        "b.png": "good",
        "c.png": None,
        "d.png": "severe",
    }
    corrected = rows["a.png", "corrosion"]
    assert (corrected["note"], corrected["graded_level"]) == ("Pitted", "severe")
    region = {"x": 16, "y": 12, "width": 16, "height": 24}
    assert corrected["findings"] == [{"region": region, "level": "poor", "source": "engineer"}]
    assert rows["b.png", "corrosion"]["findings"] == []
    (crack,) = rows["a.png", "crack"]["findings"]
    assert (crack["width_px"], crack["centerlines"][0]["points"][0]) == (4, {"x": 40, "y": 20})


def test_coco_is_read_back_for_training(reviewed_page, tmp_path):
    path = reviewed_page.export("coco-corrosion")
    assert "Left out as undecided: 1." in reviewed_page.get_text("#message")
    (annotation,) = json.loads(path.read_bytes())["annotations"]
    assert annotation["bbox"] == [16, 12, 16, 24]
    examples, problems = read_labels(path, LEVELS["corrosion"])
    assert not problems
    assert {Path(example.path): LEVELS["corrosion"][example.level] for example in examples} == {
        tmp_path / "photos/a.png": "poor",
        tmp_path / "photos/b.png": "good",
    }
    assert examples[0].has_boxes


def test_summary_over_a_saved_copy_follows_its_decisions(
    reviewed_page, make_sheet, two_model_results, tmp_path
):
    reviewed_page.press_keys("j", "j", "2")
    exported = reviewed_page.export_rows("summary")
    copy = reviewed_page.save_copy(tmp_path / "copy.html")
    make_sheet(dict(list(two_model_results.items())[:4]), name=copy)
    assert read_rows(copy.with_suffix(".csv")) == exported
    columns = ("level", "n_severe", "set_aside", "decided", "to_review", "defects")
    assert [exported[0][column] for column in columns] == ["poor", "0", "1", "4", "0", "2"]


def make_random_outcomes(rng, directory):
    """Photos with duplicates, a swapped model and failures, and a video."""
    outcomes = []
    for index in range(60):
        path = directory / rng.choice(["=east", "west/span 2", "west/span 10"]) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 12), (index % 45, 0, 0)).save(path)
        level = rng.choice(LEVELS["corrosion"])
        corrosion = make_assessment(
            level,
            extent=rng.random(),
            findings=(Finding(Region(1, 1, 4, 4), "poor"),)[: rng.randrange(2)],
            review_reasons=(ReviewReason.UNCERTAIN,)[: rng.randrange(2)],
        )
        if index % 7 == 0:
            corrosion = make_not_applicable(level)
        elif index > 56:
            corrosion = replace(corrosion, levels=(*corrosion.levels, "critical"), level="critical")
        crack = make_crack([(1, 1), (9, 8)], rng.choice([None, 1.25, 9.0]), rng.choice([None, 0.2]))
        cracked = make_assessment("cracked", findings=(crack,))
        other = rng.choice([cracked, make_assessment("sound"), make_not_applicable("sound")])
        outcomes.append(Outcome(str(path), (corrosion, other)))
    error, video = GradingError(Reason.PHOTO_TRUNCATED, "Cut short."), directory / "west/pan.mp4"
    for index in range(6):
        crack = make_crack([(1, 1), (9, 8 + index)], defect_id=index // 2)
        cracked = make_assessment("cracked", findings=(crack, crack._replace(score=0.5)))
        outcomes.append(make_keyframe(video, index, make_assessment("good"), cracked))
    return [
        *outcomes,
        Outcome(str(video), error=error, frame=VideoFrame(9, 0.9)),
        Outcome(str(directory / "north/empty.png"), error=error),
    ]


def make_random_log(rng, photos):
    """Entries of three authors, with every kind of field, reference and path."""
    values = {
        "level/corrosion": [*LEVELS["corrosion"], "(not applicable)", "unknown", None],
        "level/crack": [*LEVELS["crack"], None],
        "aside": ["yes", "yes", None],
        "dismissed/corrosion/1,1,4,4/poor": ["yes", None],
        "dismissed/crack/1,1,9,8/cracked": ["yes", None],
        "added/corrosion/2,2,5,5": ["fair", "severe", None],
    }
    entries = []
    for index in range(400):
        photo, field = rng.choice(photos), rng.choice([*values, "undo"])
        content, copy_index = photo["id"].split("-")
        earlier = [entry for entry in entries if entry["content"] == content]
        if field == "undo" and not earlier:
            continue
        path = f"photos/{photo['name']}"
        entry = {
            "id": f"e{index}",
            "content": content,
            "field": field,
            "value": rng.choice(values.get(field) or [entry["id"] for entry in earlier]),
            "at": index + 2,
            "author": rng.choice("abc"),
            "replaces": [e["id"] for e in earlier if e["field"] == field and rng.random() < 0.5],
            "covers": [entry["id"] for entry in earlier if rng.random() < 0.9],
        }
        locations = [
            {"path": path},
            {"path": path.replace("photos", "old")},
            {"path": "old/gone.png", "siblings": [path][: rng.randrange(2)]},
            {"copyIndex": int(copy_index) + rng.randrange(2)},
        ]
        entries.append(entry | rng.choice(locations))
    return {"entries": entries, "reviewers": {}}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_page_and_python_compute_the_same_summary_from_any_log(blank_page, tmp_path, seed):
    rng, directory, sheet = random.Random(seed), tmp_path / "photos", tmp_path / "sheet.html"
    outcomes = make_random_outcomes(rng, directory)
    files = [*dict.fromkeys(Path(outcome.photo_id) for outcome in outcomes), directory / "z/z.png"]
    page = blank_page.open(write_reports(sheet, directory, outcomes, files))
    log = make_random_log(rng, json.loads(page.get_text("#survey"))["photos"])
    sheet.write_text(f'<script type="application/json" id="decisions">{json.dumps(log)}</script>')
    page.open(write_reports(sheet, directory, outcomes, files))
    assert read_saved_copy(sheet).log == log

    rows = read_rows(sheet.with_suffix(".csv"))
    assert page.export_rows("summary") == rows
    totals = {
        column: sum(int(row[column]) for row in rows[:2])
        for column in ("to_review", "decided", "conflicts", "set_aside")
    }
    assert all(totals.values())
    pending_count, decided_count = str(totals["to_review"]), str(totals["decided"])
    assert page.get_overview_total("To review") == pending_count
    assert page.get_overview_total("Decided") == decided_count
    assert page.get_text("#count").startswith(f"{pending_count} to review · {decided_count} of ")
    assert f"{pending_count} to review{decided_count} of " in page.get_text("#headlines")
