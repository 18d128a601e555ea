"""The output arrays of a checkpoint's network."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from confabn.array_types import Floats


class Outputs(NamedTuple):
    """The outputs for B views and N levels."""

    p_per: Floats
    """B×N."""
    p_att: Floats
    """B×N."""
    t: Floats
    """B."""
    attention_map: Floats
    """B×(1+N)×h×w: M, then each cell's probability of each level. Format 1 has M alone."""
    checks: Floats
    """B×3: each view's novelty, brightness and sharpness. A checkpoint with a material head adds a
    fourth column, the probability that the surface is a material that the model doesn't grade."""

    @classmethod
    def concatenate(cls, parts: Iterable[Sequence[Floats]]) -> "Outputs":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))
