"""Applies a card's calibration: which levels are plausible, and which photos need review.

The rules are plain Python, which is much faster than NumPy on one photo's few values.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from confabn.array_types import Floats
from confabn.assessment import ReviewReason
from confabn.checkpoints.card import Calibration
from confabn.checkpoints.outputs import Outputs


class Review(NamedTuple):
    plausible_levels: range
    reasons: tuple[ReviewReason, ...]
    is_other_material: bool
    """Whether the photo shows a material that the model doesn't grade."""


def apply_review_rules(
    probabilities: Sequence[float],
    checks: Sequence[float],
    calibration: Calibration,
    *,
    is_disputed: bool = False,
) -> Review:
    """`probabilities` and `checks` are one photo's rows of `p_per` and `checks`.

    `is_disputed` means that an extra view suggests a more severe level than `probabilities` does.
    """
    novelty, brightness, sharpness, *material_probabilities = checks
    is_dark = brightness < calibration.min_brightness
    is_bright = brightness > calibration.max_brightness
    min_sharpness = calibration.min_sharpness
    if calibration.min_distressed_sharpness is not None and _argmax(probabilities):
        min_sharpness = calibration.min_distressed_sharpness  # Blur only ever hides distress.
    is_blurred = sharpness < min_sharpness
    # Badly exposed or blurred steel can resemble concrete.
    is_other_material = (
        bool(material_probabilities)
        and material_probabilities[0] > calibration.max_other_material
        and not (is_dark or is_bright or is_blurred)
    )
    worst_level = len(probabilities) - 1
    plausible = _find_plausible_range(probabilities, calibration, is_disputed=is_disputed)

    reasons = []
    if worst_level in plausible and _argmax(probabilities) < worst_level:
        reasons.append(ReviewReason.MAY_BE_MORE_SEVERE)
    if len(plausible) > min(calibration.max_plausible, worst_level):
        reasons.append(ReviewReason.UNCERTAIN)
    if not calibration.sufficient:
        reasons.append(ReviewReason.UNCALIBRATED)
    if novelty > calibration.max_novelty or is_other_material:
        reasons.append(ReviewReason.UNFAMILIAR)
    if is_dark:
        reasons.append(ReviewReason.TOO_DARK)
    if is_bright:
        reasons.append(ReviewReason.TOO_BRIGHT)
    if is_blurred and not (is_dark or is_bright):
        reasons.append(ReviewReason.BLURRED)
    return Review(plausible, tuple(reasons), is_other_material)


def find_review_reasons(
    outputs: Outputs, calibration: Calibration
) -> list[tuple[ReviewReason, ...]]:
    """The reasons from `apply_review_rules`, for each photo of a batch."""
    rows = zip(outputs.p_per.tolist(), outputs.checks.tolist(), strict=True)
    return [apply_review_rules(*row, calibration).reasons for row in rows]


def find_plausible_levels(p_per: Floats, calibration: Calibration) -> NDArray[np.bool_]:
    """B×N: the plausible levels from `apply_review_rules`, as a mask."""
    is_plausible = np.zeros(p_per.shape, np.bool_)
    for row, probabilities in zip(is_plausible, p_per.tolist(), strict=True):
        levels = _find_plausible_range(probabilities, calibration)
        row[levels.start : levels.stop] = True
    return is_plausible


def compute_plausibility(p_per: Floats) -> Floats:
    """B×N: the scores that `Calibration.plausible_from` is compared with."""
    return np.array(list(map(_score_levels, p_per.tolist())), p_per.dtype).reshape(p_per.shape)


def _score_levels(probabilities: Sequence[float]) -> list[float]:
    """The probabilities with local minima filled in, so that any threshold selects a range."""
    level = _argmax(probabilities)
    below = accumulate(probabilities[:level], max)
    above = list(accumulate(probabilities[:level:-1], max))
    return [*below, 1.0, *reversed(above)]  # The graded level is always plausible.


def _find_plausible_range(
    probabilities: Sequence[float], calibration: Calibration, *, is_disputed: bool = False
) -> range:
    """The range extends to the most severe level whenever that can't be ruled out."""
    threshold, scores = calibration.plausible_from, _score_levels(probabilities)
    levels = [level for level, score in enumerate(scores) if score >= threshold]
    may_be_worst = is_disputed or probabilities[-1] >= calibration.review_from
    return range(levels[0], len(scores) if may_be_worst else levels[-1] + 1)


def _argmax(values: Sequence[float]) -> int:
    return values.index(max(values))
