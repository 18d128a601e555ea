"""Review sheets from fake assessments, to test the page without running a model."""

from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from confabn.assessment import (
    Assessment,
    Centerline,
    Finding,
    Outcome,
    Point,
    ReviewReason,
    VideoFrame,
    WidthClass,
)
from confabn.imaging.overlay import encode_jpeg
from confabn.photo import Region, WidthLimits
from confabn.review.path_tree import PathTree
from confabn.review.sheet import ReviewSheet
from confabn.review.summary import Summary

LEVELS = {"corrosion": ("good", "fair", "poor", "severe"), "crack": ("sound", "cracked")}


def make_assessment(level: str, probability: float = 0.8, **fields: object) -> Assessment:
    """The model is the one in `LEVELS` that has `level`."""
    model, levels = next(item for item in LEVELS.items() if level in item[1])
    other_probability = (1 - probability) / (len(levels) - 1)
    probabilities = tuple(probability if name == level else other_probability for name in levels)
    defaults = {
        "model": model,
        "model_version": "0123456789ab",
        "level": level,
        "levels": levels,
        "perception_probabilities": probabilities,
        "attention_probabilities": probabilities,
        "confidence": 0.11,
        "attention_map": np.linspace(0, 1, 24, dtype=np.float32).reshape(4, 6),
        "plausible_levels": (level,),
        "review_reasons": (),
    }
    return Assessment(**defaults | fields)


def make_not_applicable(level: str) -> Assessment:
    """An assessment whose `level`, extent and finding must be excluded from every count."""
    return make_assessment(
        level,
        not_applicable=True,
        review_reasons=(ReviewReason.UNFAMILIAR,),
        findings=(Finding(Region(8, 8, 16, 16), level),),
        extent=0.9,
    )


def make_disputed() -> Assessment:
    """Sound at 98% in the first view, with a cracked finding from a closer view."""
    return make_assessment(
        "sound",
        0.98,
        plausible_levels=LEVELS["crack"],
        review_reasons=(ReviewReason.MAY_BE_MORE_SEVERE,),
        findings=(Finding(Region(8, 8, 16, 16), "cracked"),),
    )


def make_crack(points, width_px=4.0, mm_per_pixel=None, **fields: object) -> Finding:
    """A crack along `points`, which is too thin to measure if `width_px` is None."""
    (left, top), (right, bottom) = np.min(points, 0).tolist(), np.max(points, 0).tolist()
    length_px = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    width_mm = width_px * mm_per_pixel if width_px and mm_per_pixel else None
    return Finding(
        Region(left, top, right - left + 1, bottom - top + 1),
        "cracked",
        centerlines=(Centerline(tuple(Point(*point) for point in points)),),
        length_px=length_px,
        width_px=width_px,
        length_mm=mm_per_pixel and length_px * mm_per_pixel,
        width_mm=width_mm,
        width_class=width_mm and list(WidthClass)[bisect(WidthLimits(), width_mm)],
        too_thin=width_px is None,
    )._replace(**fields)


def make_keyframe(
    video: Path, index: int, *assessments: Assessment, size: tuple[int, int] = (64, 48)
) -> Outcome:
    """A frame of a video with 10 frames per second, whose gray level is `index`."""
    jpeg = encode_jpeg(Image.new("RGB", size, (index % 256,) * 3))
    return Outcome(str(video), assessments, frame=VideoFrame(index, index / 10, jpeg))


def write_reports(
    path: Path,
    directory: Path,
    outcomes: Iterable[Outcome],
    files: Sequence[Path],
    region: Region | None = None,
) -> Path:
    """Write the sheet, and its summary beside it with the suffix .csv. `files` is the listing."""
    tree = PathTree([directory])
    sheet = ReviewSheet(tree, files, region, path)
    summary, pending = Summary(sheet), set(files)
    for outcome in outcomes:
        sheet.add(outcome)
        summary.add(outcome)
        pending.discard(Path(outcome.photo_id))
    sheet.write(path)
    summary.write(path.with_suffix(".csv"), tree, pending)
    return path


def write_sheet(
    path: Path,
    directory: Path,
    results: Mapping[str, Sequence[Assessment]],
    region: Region | None = None,
) -> Path:
    """`results` is keyed by the names of the photos in `directory`."""
    outcomes = [Outcome(str(directory / name), tuple(results[name])) for name in results]
    return write_reports(path, directory, outcomes, [directory / name for name in results], region)
