"""Reads an export, and reduces its examples to values that tests compare."""

from pathlib import Path

import numpy as np

from confabn_training.data.labels import read_labels
from confabn_training.data.masks import open_mask
from tests.training.data.annotations.exporters import LEVELS


def read_examples(path, levels=LEVELS, **options):
    examples, problems = read_labels(path, levels, **options)
    assert problems == []
    return examples


def read_levels(path, levels=LEVELS, **options):
    """Return each photo's level name, by the photo's stem."""
    examples = read_examples(path, levels, **options)
    return {Path(example.path).stem: levels[example.level] for example in examples}


def read_problem(path, levels=LEVELS, **options):
    (problem,) = read_labels(path, levels, **options)[1]
    return problem


def get_mask_bounds(example):
    """Return the left, top, right and bottom of the marked pixels."""
    rows, columns = np.nonzero(open_mask(example.mask).marked)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
