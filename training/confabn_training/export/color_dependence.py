"""Measures whether a model's grades degrade on grayscale photos."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from confabn.array_types import Floats
from confabn.engines.interface import Engine
from confabn.system.terminal import track_progress
from confabn_training.augmentation.degradations import remove_color
from confabn_training.augmentation.synthetic_photos import open_first_view
from confabn_training.data.labels import Example
from confabn_training.data.splits import Indices, get_labels

_MAX_PHOTO_COUNT = 60
_MAX_PROBABILITY_LOSS = 0.05
_Z_90 = 1.28


def measure_color_dependence(engine: Engine, examples: Sequence[Example], size: int) -> bool:
    """Return `ModelCard.requires_color`, by grading a sample of `examples` in color and in gray."""
    indices = np.random.default_rng(0).permutation(len(examples))[:_MAX_PHOTO_COUNT]
    sample = [examples[index] for index in indices]
    color, gray = [], []
    batches = list(batched(sample, engine.max_batch_size))
    for batch in track_progress(batches, "Grading in grayscale", unit="batches"):
        views = [open_first_view(example.path, size) for example in batch]
        color.append(engine.run([np.asarray(view) for view in views]).p_per)
        gray.append(engine.run([np.asarray(remove_color(view)) for view in views]).p_per)
    return has_degraded(np.concatenate(color), np.concatenate(gray), get_labels(sample))


def has_degraded(color: Floats, gray: Floats, levels: Indices) -> bool:
    """Compare B×N probabilities, by the 90% upper confidence bound of two mean losses.

    The first is the loss of the true level's probability. The second, over distressed photos, is
    that of the true level or worse: a model that sees no distress in gray gains on sound photos.
    """
    loss, level_indices = color - gray, np.arange(color.shape[1])
    true_level_losses = loss[np.arange(len(levels)), levels]
    tail_losses = (loss * (level_indices >= levels[:, None])).sum(1)[levels > 0]
    return any(
        losses.mean() + _Z_90 * losses.std() / np.sqrt(len(losses)) > _MAX_PROBABILITY_LOSS
        for losses in (true_level_losses, tail_losses)
        if len(losses)
    )
