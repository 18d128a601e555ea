"""Model-labelled regions of the corrosion photos that show concrete, with and without cracks.

They are the only concrete at the distance, in the light and with the stains of an inspection.
A region is left, top, right and bottom, as fractions of its photo. Photos are keyed by file stem.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from PIL import Image

from confabn_training.augmentation.scene import RelativeBox

CRACKED_REGIONS: dict[str, list[RelativeBox]] = {
    "train-003": [(0.6, 0.4, 0.72, 0.62)],
    "train-011": [(0.4, 0.62, 0.53, 0.85)],
    "train-016": [(0, 0.47, 0.16, 0.6), (0, 0.62, 0.2, 0.8)],
    "train-044": [(0.35, 0.4, 0.45, 0.62), (0.38, 0.55, 0.7, 0.7), (0.68, 0.46, 0.9, 0.56)],
    "train-045": [(0.33, 0.4, 0.43, 0.6), (0.38, 0.56, 0.7, 0.71), (0.25, 0.65, 0.38, 0.88)],
    "train-048": [(0.38, 0.5, 0.52, 0.8)],
    "train-055": [(0.35, 0.52, 0.5, 1)],
    "train-057": [(0.35, 0.1, 0.46, 0.42)],
    "train-121": [(0.22, 0.45, 0.58, 0.55), (0.58, 0.44, 0.84, 0.53)],
    "train-200": [(0.43, 0.33, 0.62, 0.55)],
    "train-219": [(0.72, 0.5, 0.88, 0.7)],
    "457522": [(0.05, 0.72, 1, 1)],
    "1264457": [(0.35, 0.3, 0.62, 0.85)],
    "1312405": [(0.38, 0.45, 0.6, 0.68)],
    "1729881": [(0.3, 0.78, 0.6, 1)],
    "1737398": [(0.4, 0.08, 0.7, 0.92)],
    "2073621": [(0.52, 0.22, 0.75, 0.6)],
    "2118482": [(0.5, 0.7, 0.8, 1)],
    "2588903": [(0, 0.3, 1, 0.65)],
    "2905295": [(0.05, 0.42, 0.48, 0.55)],
    "3376235": [(0.35, 0.18, 0.95, 0.45)],
    "3392473": [(0.5, 0.4, 0.72, 0.8), (0.05, 0.42, 0.38, 0.72)],
}
"""These photos are for evaluation only."""

AMBIGUOUS_PHOTOS = frozenset(
    {"train-052", "train-054", "2181615", "2208837", "2277461", "2625012", "3075357", "3294535"}
)
"""Mild corrosion photos that may show a crack."""

SOUND_REGIONS: dict[str, list[RelativeBox]] = {
    "train-000": [(0, 0.65, 0.35, 1), (0, 0.2, 0.35, 0.55)],
    "train-013": [(0, 0.76, 0.6, 1)],
    "train-058": [(0, 0.15, 0.45, 0.75), (0.58, 0.15, 0.8, 0.5)],
    "train-082": [(0.4, 0.25, 0.85, 0.55)],
    "train-085": [(0.05, 0.7, 0.7, 1)],
    "train-095": [(0, 0.68, 1, 1)],
    "train-098": [(0.1, 0.7, 0.9, 1)],
    "train-127": [(0.1, 0.6, 1, 1), (0.6, 0.35, 1, 0.85)],
    "train-134": [(0, 0.75, 0.62, 1)],
    "train-137": [(0.1, 0.72, 0.95, 1)],
    "train-138": [(0, 0.4, 0.5, 1)],
    "train-161": [(0.3, 0.2, 1, 0.65), (0.05, 0.25, 0.5, 0.55)],
    "train-208": [(0.45, 0.65, 0.95, 1)],
    "train-209": [(0, 0.55, 1, 0.9), (0, 0, 0.3, 0.5)],
    "train-211": [(0, 0.78, 1, 1)],
    "train-212": [(0.5, 0.42, 0.8, 0.8)],
    "train-291": [(0.33, 0.75, 0.85, 1)],
    "train-370": [(0.05, 0.68, 1, 1)],
}


def generate_crops(
    photo: Image.Image, region: RelativeBox, count: int, min_fraction: float, rng: Generator
) -> Iterator[Image.Image]:
    """Yield `count` unscaled crops that span at least `min_fraction` of `region` on each axis."""
    corner, far_corner = np.reshape(region, (2, 2)) * photo.size
    for _ in range(count):
        size = (far_corner - corner) * min_fraction ** rng.random(2)
        start = rng.uniform(corner, far_corner - size)
        yield photo.crop(tuple(np.concatenate([start, start + size]).round().tolist()))
