"""Fits a few-shot model's input limits and scan on the cross-validated views of its photos."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm

from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn_training.export.calibration import rescale_probabilities
from confabn_training.few_shot.branch_fitting import BranchFit

# A few photos, often from one camera, span a small part of what is ordinary. So the limits lie
# well beyond them, and never inside the range that photos of bridges usually have.
_NOVELTY_MARGIN = 1.4
_USUAL_BRIGHTNESS = (0.1, 0.9)
_USUAL_MIN_SHARPNESS = 0.15

_MAX_TILES = 16
_MAX_TILE_SIZE = 1000
_MIN_CONTROL_COUNT = 10
_REVIEW_RATE, _RAISE_RATE = 0.15, 0.02
"""The fractions of mild photos in which one of `_MAX_TILES` tiles may exceed each threshold."""
_REVIEW_THRESHOLD_RANGE = (0.5, 0.9)
_MIN_RAISE_THRESHOLD = 0.8


def fit_wide_limits(fit: BranchFit) -> Calibration:
    novelty, brightness, sharpness = Outputs.concatenate(fit.view_outputs).checks.T
    return Calibration(
        max_novelty=_NOVELTY_MARGIN * np.quantile(novelty, 0.95).item(),
        min_brightness=min(_USUAL_BRIGHTNESS[0], 0.75 * brightness.min().item()),
        max_brightness=max(_USUAL_BRIGHTNESS[1], 1 - 0.75 * (1 - brightness.max().item())),
        min_sharpness=min(_USUAL_MIN_SHARPNESS, 0.9 * sharpness.min().item()),
    )


def fit_tile_scan(
    fit: BranchFit, card: ModelCard, photo_sizes: Sequence[tuple[int, int]]
) -> ScanConfig:
    """Return a scan whose tiles have the scale of the training photos, or of their crops.

    The controls are the mild views. They are too few for an extreme quantile, so it comes from a
    normal distribution that is fitted to their log-odds.
    """
    level_count = len(card.levels)
    photo_size = np.median([math.sqrt(width * height) for width, height in photo_sizes])
    scan = ScanConfig(
        tile_side=round(max(1.5 * card.input_size, min(_MAX_TILE_SIZE, photo_size))),
        max_tiles=_MAX_TILES,
        zooms=0,
        seeks="any" if level_count == 2 else "worst",
    )
    levels = fit.view_levels.T.ravel()
    p_per = Outputs.concatenate(fit.view_outputs).p_per[(levels >= 0) & (levels < level_count / 2)]
    if len(p_per) < _MIN_CONTROL_COUNT or not card.calibration.sufficient:
        return scan
    probabilities = rescale_probabilities(p_per.astype(float), card.calibration.temperature)
    log_odds = logit(probabilities[:, -1].clip(1e-6, 1 - 1e-6))
    review_above, raise_above = expit(
        log_odds.mean()
        + log_odds.std(ddof=1) * norm.isf(np.array([_REVIEW_RATE, _RAISE_RATE]) / _MAX_TILES)
    ).tolist()
    thresholds = {
        "review_above": np.clip(review_above, *_REVIEW_THRESHOLD_RANGE).item(),
        "raise_above": max(_MIN_RAISE_THRESHOLD, raise_above),
    }
    return scan.model_copy(update=thresholds)
