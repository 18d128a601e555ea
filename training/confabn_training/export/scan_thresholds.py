"""Configures a model's scan, and fits its thresholds on large negative control photos."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, cycle, islice

import numpy as np
from numpy.random import Generator
from PIL import Image

from confabn.checkpoints.card import ModelCard, ScanConfig
from confabn.engines.interface import Engine
from confabn.grading.review_rules import find_review_reasons
from confabn.grading.scan.planning import SINGLE_VIEW, compute_layout
from confabn.grading.scan.scan_result import ScanResult
from confabn.system.terminal import track_progress
from confabn_training.augmentation.synthetic_photos import (
    make_mosaic,
    open_photo,
    paste_patch,
    read_photo_size,
)
from confabn_training.data.labels import Example
from confabn_training.data.splits import get_group_ids
from confabn_training.evaluate.scans import scan_image
from confabn_training.recipes import Recipe

_CONTROL_FLAG_RATES = {"worst": 0.05, "any": 0.15}
"""The fraction of controls that extra views may flag. It adds to the first view's rate, which is
a fifth of mild photos for the target "worst", and low for "any"."""
_MIN_RAISE_THRESHOLD = 0.8
_MIN_PHOTOS = 20
_MIN_CAMERA_PHOTO_COUNT = 10
_CAMERA_CONTROL_COUNT = 60
_ADDED_REVIEW_RATE = 0.125
"""The fraction of camera controls that pass on their first view and that an extra view flags."""


def fit_scan(
    card: ModelCard, engine: Engine, examples: Sequence[Example], recipe: Recipe
) -> ScanConfig:
    """With fewer than `_MIN_PHOTOS` mild photos, thresholds keep their conservative defaults."""
    if recipe.branches == "linear":  # Never trained on pasted patches or mosaics.
        return card.scan
    val = [example for example in examples if example.split == "val"]
    rng, size = np.random.default_rng(recipe.seed), card.input_size
    if recipe.scenes == "lines":
        scan = ScanConfig(
            tile_side=size * 3 // 2, max_tiles=64, zooms=0, finding_share=1 / 6, seeks="any"
        )
        mild = [example for example in val if example.level == 0]
        # A real photo is mostly one surface. A mosaic of many surfaces has more distractors.
        typical = _generate_mosaics(_group_examples(mild), size, rng)
        hardest = _generate_mosaics([mild] * 10, size, rng)
    else:
        # Only a network trained on pasted defects detects them reliably with fewer tiles.
        is_trained_on_patches = recipe.scenes == "spots"
        scan = (
            ScanConfig(tile_side=2000, max_tiles=12, zoom_from=0.3)
            if is_trained_on_patches
            else ScanConfig()
        )
        mild = [example for example in val if example.level < len(card.levels) / 2]
        typical = _generate_pasted_controls(mild, size, rng)
        hardest = _generate_pasted_controls(
            [example for example in val if example.level < len(card.levels) - 1], size, rng
        )
    if len(mild) < _MIN_PHOTOS:
        return scan

    card = card.model_copy(update={"scan": scan})
    alarm_scores, raise_scores = [], []
    for scan_result in _scan_controls(typical, card, engine):
        alarm_scores.append(_get_alarm_score(scan_result, card))
        raise_scores.append(get_raise_score(scan_result, card))
    raise_scores += [
        get_raise_score(result, card) for result in _scan_controls(hardest, card, engine)
    ]
    thresholds = {
        "review_above": np.quantile(alarm_scores, 1 - _CONTROL_FLAG_RATES[scan.seeks]).item(),
        "raise_above": max(_MIN_RAISE_THRESHOLD, *raise_scores),
    }
    scan = scan.model_copy(update=thresholds)
    if scan.seeks == "any":
        return scan
    return refit_on_camera_photos(card.model_copy(update={"scan": scan}), engine, examples)


def refit_on_camera_photos(
    card: ModelCard, engine: Engine, examples: Sequence[Example]
) -> ScanConfig:
    """Refit `card.scan` on mild photos that are large enough to be scanned, if there are enough.

    An enlarged close-up is smooth when magnified. Real rust is not, and raises more false alarms.
    """
    backgrounds = _select_camera_photos(examples, card)
    patches = _select_mild_paths(examples, "val", card)
    if len(backgrounds) < _MIN_CAMERA_PHOTO_COUNT or not patches:
        return card.scan
    scores, unflagged_scores = [], []
    for scan_result in _scan_controls(generate_camera_controls(backgrounds, patches), card, engine):
        (reasons,) = find_review_reasons(scan_result.first.outputs, card.calibration)
        scores.append(_get_alarm_score(scan_result, card))
        unflagged_scores.append(0 if reasons else scores[-1])
    review_above = np.quantile(unflagged_scores, 1 - _ADDED_REVIEW_RATE).item()
    thresholds = {
        "review_above": max(card.scan.review_above, review_above),
        "raise_above": max(card.scan.raise_above, *scores),
    }
    return card.scan.model_copy(update=thresholds)


def generate_camera_controls(
    backgrounds: Sequence[str], patches: Sequence[str]
) -> Iterator[Image.Image]:
    """Yield each of `backgrounds` at its original size, with one of `patches` pasted in."""
    rng = np.random.default_rng(0)
    for path in islice(cycle(rng.permutation(backgrounds)), _CAMERA_CONTROL_COUNT):
        photo = open_photo(path)
        paste_patch(photo, rng.choice(patches), float(rng.choice([0.02, 0.05])), rng)
        yield photo


def _select_camera_photos(examples: Sequence[Example], card: ModelCard) -> list[str]:
    """Fall back to training photos if there are too few. They score lower, which favors review."""
    paths: list[str] = []
    for split in ("val", "train"):
        if len(paths) < _MIN_PHOTOS:
            mild = _select_mild_paths(examples, split, card)
            paths += [
                path for path in mild if compute_layout(read_photo_size(path), card) != SINGLE_VIEW
            ]
    return paths


def _select_mild_paths(examples: Sequence[Example], split: str, card: ModelCard) -> list[str]:
    return [
        example.path
        for example in examples
        if example.split == split and example.level < len(card.levels) / 2
    ]


def _scan_controls(
    photos: Iterable[Image.Image], card: ModelCard, engine: Engine
) -> Iterator[ScanResult]:
    return (scan_image(photo, card, engine) for photo in track_progress(photos, "Fitting the scan"))


def _get_alarm_score(scan_result: ScanResult, card: ModelCard) -> float:
    """The highest probability that an extra view gives to the scan's target level."""
    target_level = card.scan.get_target_level(len(card.levels))
    return max(
        (view.get_tail_probability(target_level) for view in scan_result.extra_views), default=0
    )


def get_raise_score(scan_result: ScanResult, card: ModelCard) -> float:
    """The lowest `raise_above` at which no extra view decides. A crack needs two adjacent views."""
    if card.scan.seeks != "any":
        return _get_alarm_score(scan_result, card)
    target_level = card.scan.get_target_level(len(card.levels))
    return max(
        (
            min(first.get_tail_probability(target_level), second.get_tail_probability(target_level))
            for first, second in combinations(scan_result.extra_views, 2)
            if first.box.intersects(second.box)
        ),
        default=0,
    )


def _generate_pasted_controls(
    examples: Sequence[Example], size: int, rng: Generator
) -> Iterator[Image.Image]:
    """Yield each photo upscaled, with another of `examples` pasted in."""
    paths = [example.path for example in examples]
    for path in rng.permutation(paths)[:200]:
        photo = open_photo(path, (7 * size, 5 * size))
        paste_patch(photo, rng.choice(paths), float(rng.choice([0.02, 0.05])), rng)
        yield photo


def _group_examples(examples: Sequence[Example]) -> list[list[Example]]:
    groups: dict[int, list[Example]] = {}
    for group_id, example in zip(get_group_ids(examples), examples, strict=True):
        groups.setdefault(group_id, []).append(example)
    return list(groups.values())


def _generate_mosaics(
    example_sets: Sequence[Sequence[Example]], size: int, rng: Generator
) -> Iterator[Image.Image]:
    """Yield a mosaic for each of up to 60 sets, large enough to be scanned with `max_tiles`."""
    for index in rng.permutation(len(example_sets))[:60]:
        paths = rng.permutation([example.path for example in example_sets[index]])[:48]
        yield make_mosaic(
            [open_photo(path, (size, size)) for path in paths], (16 * size, 12 * size), rng
        )
