"""Limits how much of a model may change, by the levels that the labels cover.

A fit is validated on the same labels, so validation cannot detect the loss of a level they lack.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from confabn.array_types import Floats

MIN_PHOTOS_TO_COVER = 2
MIN_PHOTOS_TO_LEARN = 5
_MAX_LEVEL_FRACTION = 0.9
_MIN_MIXING_WEIGHT = 0.75


@dataclass(frozen=True)
class LevelCoverage:
    train_counts: NDArray[np.int64]
    """Photos per level."""
    held_out_counts: NDArray[np.int64]
    is_same_scale: bool
    """Whether the base model's outputs already represent these levels."""

    @property
    def is_covered(self) -> NDArray[np.bool_]:
        return self.train_counts >= MIN_PHOTOS_TO_COVER

    @property
    def min_photos_to_learn(self) -> int:
        """More evidence is needed to replace a working model than to start a new scale."""
        return MIN_PHOTOS_TO_LEARN if self.is_same_scale else MIN_PHOTOS_TO_COVER

    @property
    def allows_learning(self) -> bool:
        """Whether weights may be fitted, in the last layer or in the whole network."""
        has_train_photos = self.train_counts.min() >= self.min_photos_to_learn
        return bool(has_train_photos and self.held_out_counts.min() >= MIN_PHOTOS_TO_COVER)

    @property
    def spans_scale(self) -> bool:
        """Whether three levels occur (or both of two), two are covered, and none dominates."""
        counts = self.train_counts
        return self.allows_learning or bool(
            np.count_nonzero(counts) >= min(3, len(counts))
            and self.is_covered.sum() >= 2
            and counts.max() < _MAX_LEVEL_FRACTION * counts.sum()
        )

    @property
    def allows_matching(self) -> bool:
        """Whether the model's levels may be mapped to others, or its thresholds refitted."""
        if self.is_same_scale:
            return self.spans_scale and bool(self.is_covered[-1])
        return bool(self.is_covered.sum() >= 2)

    def is_level_lost(self, mixing: Floats) -> bool:
        """Whether the old × new matrix `mixing` maps nothing to a level that has few photos."""
        old_count, new_count = mixing.shape
        is_lost = mixing.max(axis=0) < _MIN_MIXING_WEIGHT
        is_lost &= self.train_counts < MIN_PHOTOS_TO_LEARN
        if new_count > old_count:  # A finer scale always has inner levels without a source.
            is_lost[1:-1] = False
        if (mixing.argmax(axis=1) > np.arange(old_count))[:2].all() and self.spans_scale:
            is_lost[0] = False  # A stricter scale moves the next level too, which the labels show.
        return bool(is_lost.any())
