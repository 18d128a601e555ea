"""An augmented scene's level range and masks must be consistent with its pixels."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from confabn_training.augmentation.lines.augmenter import CrackAugmenter
from confabn_training.augmentation.lines.cracks import add_crack, render_crack
from confabn_training.augmentation.lines.stains import add_seepage, add_stain, paint_surface
from confabn_training.augmentation.scene import Sample, Scene
from confabn_training.augmentation.small_defects import SmallDefectAugmenter


def generate_scenes(augment, samples, count=120):
    rng = np.random.default_rng(0)
    return [augment(samples[index % len(samples)], 96, rng) for index in range(count)]


def test_scene_has_worst_level_only_if_it_contains_a_severe_photo(tmp_path):
    samples = []
    for level, color in enumerate([(0, 0, 200), (0, 200, 0), (200, 0, 0)]):
        Image.new("RGB", (200, 200), color).save(path := tmp_path / f"{level}.png")
        samples.append(Sample(str(path), level))
    scenes = generate_scenes(SmallDefectAugmenter(samples, 3), samples)
    for scene in scenes:
        pixels, patch = np.asarray(scene.photo).astype(int), np.asarray(scene.masks)[..., 2] > 0
        red = pixels[..., 0] > pixels[..., 1:].max(axis=2) + 40
        assert red.any() == (scene.max_level == 2)
        assert scene.min_level < 2 or red.mean() > 0.06
        assert not patch.any() or (patch[red].all() and red[patch].mean() > 0.6)
    assert {(0, 1), (1, 2), (2, 2)} <= {(scene.min_level, scene.max_level) for scene in scenes}


@pytest.fixture
def concrete(tmp_path):
    photo, mask = Image.new("RGB", (128, 128), "silver"), Image.new("L", (128, 128))
    photo.save(tmp_path / "sound.png")
    ImageDraw.Draw(mask).line([20, 0, 30, 64, 15, 128], 255, 4)
    photo.paste("black", mask=mask)
    photo.save(tmp_path / "cracked.png")
    mask.save(tmp_path / "mask.png")
    cracked = Sample(str(tmp_path / "cracked.png"), 1, str(tmp_path / "mask.png"))
    return Sample(str(tmp_path / "sound.png"), 0), cracked


def test_each_source_gives_sound_and_cracked_scenes_with_consistent_masks(concrete):
    for sample in concrete:
        scenes = generate_scenes(CrackAugmenter(concrete), [sample])
        assert {scene.max_level for scene in scenes} == {0, 1}
        for scene in scenes:
            marked = np.asarray(scene.masks)[..., 0].any()
            assert scene.min_level <= marked <= scene.max_level


def test_crack_scenes_are_reproducible(concrete):
    first, second = (generate_scenes(CrackAugmenter(concrete), concrete, 30) for _ in range(2))
    assert first == second


def test_crack_without_a_mask_keeps_its_level_and_is_never_synthesized(concrete):
    sound, cracked = concrete[0], Sample(concrete[1].photo, 2)
    for sample in (sound, cracked):
        scenes = generate_scenes(CrackAugmenter([sound, cracked]), [sample], 40)
        assert {(scene.min_level, scene.max_level) for scene in scenes} == {(sample.level,) * 2}


def make_sound_scene(color):
    return Scene(Image.new("RGB", (256, 256), color), Image.new("RGB", (256, 256), "lime"), 0, 0)


def test_rendered_cracks_range_from_hairlines_to_splits_and_are_darker_than_the_surface():
    rng, areas = np.random.default_rng(0), []
    for _ in range(30):
        crack = render_crack(256, rng)
        scene = add_crack(make_sound_scene("silver"), crack, 1, rng)
        if scene.max_level:
            is_marked = np.asarray(scene.masks)[..., 0] > 127
            assert np.asarray(scene.photo.convert("L"))[is_marked].min() < 182
            assert np.asarray(crack.mask)[is_marked].all()
            areas.append(np.count_nonzero(np.asarray(crack.depth) > 50))
    assert len(areas) >= 25
    assert max(areas) > 10 * min(areas)


def test_invisible_crack_leaves_the_scene_sound():
    rng, scene = np.random.default_rng(0), make_sound_scene("black")
    crack = render_crack(256, rng)
    results = [add_crack(scene, crack, 1, rng) for _ in range(10)]
    # Only efflorescence, which is white, can make a crack visible on black.
    assert all(result is scene or np.asarray(result.photo).max() > 10 for result in results)
    assert sum(result is scene for result in results) >= 7


def test_crack_stays_visible_under_paint_and_stains(concrete):
    rng, scene = np.random.default_rng(0), Scene.from_sample(concrete[1], 128)
    mask = scene.masks.getchannel(0)
    is_crack = np.asarray(mask) > 127
    for _ in range(20):
        for photo in (
            paint_surface(scene.photo, rng),
            add_stain(scene.photo, rng),
            add_seepage(scene.photo, mask, rng),
        ):
            gray = np.asarray(photo.convert("L"), int)
            assert np.median(np.roll(gray, 6, axis=1)[is_crack] - gray[is_crack]) > 40
