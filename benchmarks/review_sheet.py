"""Times a large review sheet in each browser: python -m benchmarks.review_sheet PHOTOS

The photos in that directory are repeated to reach the count, ten per bridge member. Their
assessments are synthetic, from two models and with findings, so nothing is graded.
"""

import itertools
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer
from selenium.webdriver.remote.webdriver import WebDriver

from confabn.assessment import Assessment, Finding, ReviewReason
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.discovery import find_photos
from confabn.photo import PhotoInput, Region
from tests.support.browser import BROWSERS, open_browser, set_viewport
from tests.support.fake_reports import LEVELS, make_assessment, write_sheet

# Each action is timed inside the page, up to the end of the frame that shows it.
TIMING_SCRIPT = """
const done = arguments[0], started = performance.now();
%s;
requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
"""
KEY_SCRIPT = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: '%s', bubbles: true}))"
ACTIONS = {
    "a filter": "document.querySelector('[name=review]').click()",
    "a key that decides and goes on": KEY_SCRIPT % "Enter",
    "an undo": KEY_SCRIPT % "Backspace",
    "a jump down the list": "scrollBy(0, document.body.scrollHeight / 25)",
}


def make_synthetic_assessment(
    region: Region, levels: Sequence[str], rng: np.random.Generator
) -> Assessment:
    severity = rng.integers(len(levels))
    size = (region.width // 8, region.height // 8)
    corners = rng.integers(0, 7, (rng.integers(1, 7) if severity else 0, 2)) * size
    needs_review = severity < len(levels) - 1 and rng.random() < 0.3
    return make_assessment(
        levels[severity],
        rng.uniform(0.55, 0.99),
        findings=tuple(
            Finding(Region(*corner, *size), levels[severity]) for corner in corners.tolist()
        ),
        extent=len(corners) / 64,
        attention_map=np.kron(rng.random((12, 16), np.float32), np.ones((10, 10), np.float32)),
        review_reasons=(ReviewReason.MAY_BE_MORE_SEVERE,) if needs_review else (),
    )


def make_survey(photo_directory: Path, directory: Path, count: int) -> dict[str, list[Assessment]]:
    originals = find_photos(photo_directory.resolve())[:count]
    regions = {path: PhotoDecoder(PhotoInput(path.read_bytes())).region for path in originals}
    rng, results = np.random.default_rng(0), {}
    for index, path in zip(range(count), itertools.cycle(originals)):
        member = (
            f"bridge {index // 200 + 1}/span {index // 50 % 4 + 1}/girder {index // 10 % 5 + 1}"
        )
        name = f"{member}/{index:05}{path.suffix}"
        (directory / member).mkdir(parents=True, exist_ok=True)
        (directory / name).symlink_to(path)
        results[name] = [
            make_synthetic_assessment(regions[path], levels, rng) for levels in LEVELS.values()
        ]
    return results


def measure_browser(browser: WebDriver, sheet: Path, downloads: Path) -> dict[str, str]:
    set_viewport(browser, 1440, 900)
    started_at = time.perf_counter()
    browser.get(sheet.as_uri())
    times = {"reading the whole file": f"{time.perf_counter() - started_at:.1f} s"}
    shown_ms = browser.execute_script("return performance.getEntriesByName('shown')[0].startTime")
    times = {"showing the overview": f"{shown_ms / 1000:.1f} s"} | times
    for label, action in ACTIONS.items():
        durations = [browser.execute_async_script(TIMING_SCRIPT % action) for _ in range(20)]
        times[label] = f"{statistics.median(durations):.0f} ms"
    started_at = time.perf_counter()
    browser.find_element("id", "save-copy").click()
    while not any(saved_copy.stat().st_size for saved_copy in downloads.glob("*.html")):
        time.sleep(0.05)
    return times | {"saving a copy": f"{time.perf_counter() - started_at:.1f} s"}


def main(photo_directory: Path, count: int = 5000) -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        directory, columns = Path(temp_directory, "survey"), []
        results = make_survey(photo_directory, directory, count)
        started_at = time.perf_counter()
        sheet = write_sheet(Path(temp_directory, "sheet.html"), directory, results)
        seconds, megabytes = time.perf_counter() - started_at, sheet.stat().st_size / 1e6
        print(f"{count:,} photos: {megabytes:.0f} MB, written in {seconds:.1f} s\n", flush=True)
        for name in BROWSERS:
            (downloads := Path(temp_directory, name)).mkdir()
            with open_browser(name, downloads, shutil.which) as browser:
                columns.append(measure_browser(browser, sheet, downloads))
    print(f"| | {' | '.join(name.title() for name in BROWSERS)} |\n| --- | --- | --- |")
    for label in columns[0]:
        print(f"| {label} | {' | '.join(column[label] for column in columns)} |")


if __name__ == "__main__":
    typer.run(main)
