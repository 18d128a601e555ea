"""Detects haze and veiling glare, which hide rust while brightness and sharpness stay in range."""

import numpy as np

from confabn.array_types import Pixels
from confabn.checkpoints.card import ModelCard

MAX_BLACK_LEVEL = 63
"""In 8-bit steps. About 1% of the corrosion validation photos are above it."""
_OUTLIER_FRACTION = 0.001
_SAMPLE_STRIDE = 3


def detect_haze(view: Pixels, card: ModelCard) -> bool:
    """Whether scattered light has raised the black level of a whole-photo view.

    That is, at most `_OUTLIER_FRACTION` of the pixels have a channel at or below `MAX_BLACK_LEVEL`.
    It applies only to corrosion: rust and shadow give a clear photo of steel some near-black
    samples, whereas a clear photo of concrete may have none.
    """
    if card.distress_type.casefold() != "corrosion":
        return False
    samples = view[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
    max_dark_count = int(_OUTLIER_FRACTION * samples.shape[0] * samples.shape[1])
    # Rust is darkest in blue, so most photos are decided by that channel alone.
    is_dark = samples[..., 2] <= MAX_BLACK_LEVEL
    if np.count_nonzero(is_dark) <= max_dark_count:
        is_dark |= np.minimum(samples[..., 0], samples[..., 1]) <= MAX_BLACK_LEVEL
    return bool(np.count_nonzero(is_dark) <= max_dark_count)
