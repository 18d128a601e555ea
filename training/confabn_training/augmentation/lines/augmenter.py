"""Augmentation for cracks, at the scales and with the clutter of a whole bridge.

Cracked and sound photos tend to come from different sources. So cracks are added to sound
photos, and sound crops are taken from cracked photos, to decorrelate the source from the level.
Stains, paints and distractors are added to both levels, for the same reason.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from confabn.imaging.padding import pad_by_reflection
from confabn_training.augmentation.lines.camera import simulate_camera, vary_lighting
from confabn_training.augmentation.lines.cracks import add_crack, copy_crack, render_crack
from confabn_training.augmentation.lines.distractors import add_distractors
from confabn_training.augmentation.lines.drawing import sample_log_uniform
from confabn_training.augmentation.lines.stains import add_seepage, add_stain, paint_surface
from confabn_training.augmentation.scene import (
    Sample,
    Scene,
    choose_sample,
    get_distress_fraction,
    sample_box,
)

_SOUND_MASK_COLOR = (0, 255, 0)  # In `Scene.masks`: annotated, and free of distress.
_MIN_DISTRESS_FRACTION = 0.003


class CrackAugmenter:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._sound = [sample for sample in samples if sample.level == 0]
        self._masked_cracks = [sample for sample in samples if sample.level and sample.mask]

    def __call__(self, sample: Sample, size: int, rng: Generator) -> Scene:
        scene = _crop_sample(sample, size, rng)
        # A crack without a mask may be faint and anywhere, so blur or a crop could remove it.
        is_fragile = bool(sample.level and not sample.mask)
        if is_fragile or sample.mask or rng.random() < 0.75:
            scene = self._add_clutter(scene, rng, 0.4 if is_fragile else 1)
            if not is_fragile:
                scene = self._degrade(self._vary_cracks(scene, rng), rng)
        if rng.random() < 0.6:
            scene = replace(scene, photo=vary_lighting(scene.photo, rng))
        # A cell counts as cracked if a crack runs through it, however thin.
        distress, *other_channels = scene.masks.split()
        dilated = distress.filter(ImageFilter.BoxBlur(6)).point(lambda value: 8 * value)
        return replace(scene, masks=Image.merge("RGB", (dilated, *other_channels)))

    def _add_clutter(self, scene: Scene, rng: Generator, rate: float) -> Scene:
        """`rate` scales the probability of each kind of clutter."""
        if self._sound and rng.random() < 0.15 * rate:
            scene = self._embed_in_mosaic(scene, rng)
        for add, probability in ((paint_surface, 0.25), (add_stain, 0.4), (add_distractors, 0.55)):
            if rng.random() < probability * rate:
                scene = replace(scene, photo=add(scene.photo, rng))
        return scene

    def _vary_cracks(self, scene: Scene, rng: Generator) -> Scene:
        """Stain the crack of a cracked scene, or add a crack to a sound one."""
        if scene.max_level and rng.random() < 0.35:
            return replace(scene, photo=add_seepage(scene.photo, scene.masks.getchannel(0), rng))
        # Without masks, the levels may describe any distress, or a crack of any width.
        if scene.max_level or not self._masked_cracks or rng.random() > 0.35:
            return scene
        size, donor = scene.photo.width, choose_sample(self._masked_cracks, rng)
        crack = copy_crack(donor, size, rng) if rng.random() < 0.4 else render_crack(size, rng)
        return add_crack(scene, crack, donor.level, rng)

    def _degrade(self, scene: Scene, rng: Generator) -> Scene:
        if rng.random() < 0.25:
            scene = _magnify(scene, rng)
        if rng.random() < 0.5:
            scene = replace(scene, photo=simulate_camera(scene.photo, rng))
        return _pad_margin(scene, rng) if rng.random() < 0.07 else scene

    def _embed_in_mosaic(self, scene: Scene, rng: Generator) -> Scene:
        """Downscale `scene` into a grid of sound tiles. A cracked scene uses at most 2×2."""
        size = scene.photo.width
        grid_size = 2 if scene.max_level else int(rng.choice([2, 2, 3, 5, 12]))
        tile_size = -(-size // grid_size)
        sound_tiles = [
            _crop_sample(choose_sample(self._sound, rng), tile_size, rng)
            for _ in range(grid_size + 1)
        ]
        photo, masks = (Image.new("RGB", (size, size)) for _ in range(2))
        scene_index = rng.integers(grid_size**2)
        for index in range(grid_size**2):
            tile = (
                scene.crop(tile_size)
                if index == scene_index
                else sound_tiles[rng.integers(len(sound_tiles))]
            )
            corner = (index % grid_size * tile_size, index // grid_size * tile_size)
            photo.paste(tile.photo, corner)
            masks.paste(tile.masks, corner)
        return replace(scene, photo=photo, masks=masks)


def _crop_sample(sample: Sample, size: int, rng: Generator) -> Scene:
    """Crop tightly only if the crop's level is known: from a mask, or for a sound photo."""
    is_large = sample.original not in ("", sample.photo)
    width = 1.0 if rng.random() < 0.5 else rng.uniform(0.9, 1)
    if (is_large and not sample.level) or (sample.mask and rng.random() < 0.35):
        width = rng.uniform(0.3 if is_large else 0.4, 0.8)
    elif not sample.level and rng.random() < 0.15:
        width = rng.uniform(0.5, 1)
    scene = Scene.from_sample(sample, round(size / width), full_resolution=True)
    scene = scene.crop(size, sample_box(rng, width, width)).transpose(int(rng.integers(8)))
    return scene if sample.level and not sample.mask else _relabel_from_mask(scene)


def _relabel_from_mask(scene: Scene) -> Scene:
    """Return a cropped `scene` as sound if it has no crack, or as ambiguous if it has little."""
    fraction = get_distress_fraction(scene)
    if not scene.max_level or not fraction:
        return Scene(scene.photo, Image.new("RGB", scene.photo.size, _SOUND_MASK_COLOR), 0, 0)
    return replace(scene, min_level=0) if fraction < _MIN_DISTRESS_FRACTION else scene


def _magnify(scene: Scene, rng: Generator) -> Scene:
    """Upscale a small or narrow box around the crack, as serving does with a tight crop."""
    size = scene.photo.width
    extent = rng.permutation([sample_log_uniform(rng, 0.2, 0.7), rng.uniform(0.4, 1)])
    crack_points = np.argwhere(np.asarray(scene.masks)[..., 0].T > 127) / size
    center = rng.choice(crack_points) if len(crack_points) else rng.random(2)
    corner = (center - extent * rng.uniform(0.3, 0.7, 2)).clip(0, 1 - extent)
    left, top, right, bottom = np.concatenate([corner, corner + extent]).clip(0, 1).tolist()
    return _relabel_from_mask(scene.crop(size, (left, top, right, bottom)))


def _pad_margin(scene: Scene, rng: Generator) -> Scene:
    """Replace a rotated photo's corners with reflections, as serving does with no-data margins."""
    data_mask = Image.new("L", scene.photo.size, 255).rotate(
        rng.uniform(0, 90), translate=(scene.photo.width * rng.uniform(-0.25, 0.25, 2)).tolist()
    )
    layers = np.dstack([np.asarray(scene.photo), np.asarray(scene.masks)])
    layers = pad_by_reflection(layers, data_mask)
    photo, masks = Image.fromarray(layers[..., :3]), Image.fromarray(layers[..., 3:])
    return _relabel_from_mask(replace(scene, photo=photo, masks=masks))
