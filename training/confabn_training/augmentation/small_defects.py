"""Augmentation for a small defect in a wide photo, in wide and in close-up views.

Pasting leaves a seam and upscaling leaves a blur. Mild and severe scenes get both equally often,
so neither artifact predicts the level.
"""

from collections.abc import Sequence
from dataclasses import replace

from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps

from confabn_training.augmentation.scene import (
    Sample,
    Scene,
    augment_basic,
    choose_sample,
    sample_box,
)

COMPOSITE_PROBABILITY = 0.45
"""The other training images get only the basic augmentation."""
_MIN_GRADABLE_WIDTH = 0.33
"""A patch narrower than this fraction of the view is localized, but not graded."""


class SmallDefectAugmenter:
    def __init__(self, samples: Sequence[Sample], level_count: int) -> None:
        self._worst_level = level_count - 1
        severe = [sample for sample in samples if sample.level == self._worst_level]
        self._severe = severe or samples
        self._milder = [sample for sample in samples if sample.level < self._worst_level] or samples
        self._mild = [sample for sample in samples if sample.level < level_count / 2] or samples
        self._large = [
            sample for sample in self._milder if sample.original not in ("", sample.photo)
        ]

    def __call__(self, sample: Sample, size: int, rng: Generator) -> Scene:
        if rng.random() > COMPOSITE_PROBABILITY:
            return augment_basic(sample, size, rng)
        is_close_up = rng.random() < 0.6
        use_large_photo = self._large and rng.random() < 0.4
        background = choose_sample(self._large if use_large_photo else self._milder, rng)
        scene = (
            _zoom_in(background, size, rng) if is_close_up else augment_basic(background, size, rng)
        )
        if is_close_up and rng.random() < 0.35:
            return scene
        for _ in range(0 if is_close_up else 2):  # Otherwise the seam alone would locate the patch.
            distractor = choose_sample(self._mild, rng)
            scene = self._paste_patch(scene, distractor, rng.uniform(0.1, _MIN_GRADABLE_WIDTH), rng)
        patch = choose_sample(self._severe if rng.random() < 0.55 else self._milder, rng)
        width = (
            rng.uniform(_MIN_GRADABLE_WIDTH, 0.8)
            if is_close_up
            else rng.uniform(0.1, _MIN_GRADABLE_WIDTH)
        )
        return self._paste_patch(scene, patch, width, rng)

    def _paste_patch(self, scene: Scene, sample: Sample, width: float, rng: Generator) -> Scene:
        size = scene.photo.width
        patch = augment_basic(sample, size, rng).crop(max(8, round(width * size)))
        corner = tuple(rng.integers(0, size - patch.photo.width + 1, 2).tolist())
        blend_mask = make_feathered_mask(
            patch.photo.size, float(rng.choice([0, rng.uniform(0, 0.1)]))
        )
        distress, annotated, _ = patch.masks.split()
        is_worst = Image.new("L", patch.masks.size, 255 * (sample.level == self._worst_level))
        scene.photo.paste(patch.photo, corner, blend_mask)
        scene.masks.paste(Image.merge("RGB", (distress, annotated, is_worst)), corner)
        return replace(
            scene,
            min_level=max(scene.min_level, sample.level * (width >= _MIN_GRADABLE_WIDTH)),
            max_level=max(scene.max_level, sample.level),
            teacher_probabilities=(),
        )


def make_feathered_mask(size: tuple[int, int], softness: float) -> Image.Image:
    """Return a paste mask that fades over `softness` of its width at each edge."""
    margin = round(softness * min(size) / 2)
    core = Image.new("L", (size[0] - 2 * margin, size[1] - 2 * margin), 255)
    return ImageOps.expand(core, margin).filter(ImageFilter.BoxBlur(margin))


def _zoom_in(sample: Sample, size: int, rng: Generator) -> Scene:
    """Magnified surface rust looks severe, but a crop's level never exceeds its photo's."""
    width = rng.uniform(0.25, 0.6)
    scene = Scene.from_sample(sample, round(size / width), full_resolution=True)
    scene = scene.crop(size, sample_box(rng, width, width))
    scene = replace(scene, min_level=0, teacher_probabilities=())
    return scene.transpose(int(rng.choice([0, -1]))).jitter_color(rng)
