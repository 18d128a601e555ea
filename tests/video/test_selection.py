"""Keyframe selection, on rendered camera paths whose true positions are known."""

import gc
import itertools
import weakref

import cv2
import numpy as np
import pytest

from confabn.errors import Reason
from confabn.video.selection.registration import transform_points
from confabn.video.selection.selector import KeyframeSelector
from confabn.video.selection.thumbnail import sample_patches
from confabn.video.selection.track import MAX_KEYFRAMES, Keyframe
from confabn.video.sources.frame import SourceFrame
from tests.support.videos import Pose, compute_coverage, make_path, make_surface, render_frame

SIZE = (320, 180)
SURFACE = make_surface(1400, 600)
PAN = make_path(Pose(200, 300), Pose(1200, 300), frame_count=60)
HOVER = make_path(Pose(400, 300), Pose(400, 300), frame_count=45, shake=3)


def render_frames(poses, surface=SURFACE, noise=2):
    rng, gray = np.random.default_rng(0), np.ascontiguousarray(surface[..., 0])
    return [
        add_noise(render_frame(gray, pose, SIZE), noise * rng.standard_normal(SIZE[::-1]))
        for pose in poses
    ]


def add_noise(frame, noise):
    return np.clip(frame + noise, 0, 255).astype(np.uint8)


def select_frames(frames):
    selector, selections = KeyframeSelector(), []
    for index, frame in enumerate(frames):
        selections += selector.add_frame(SourceFrame(index, index / 30, "", frame, bytes))
    return [*selections, *selector.finish()]


def select_indices(frames):
    """Also asserts that there is no error."""
    return [keyframe.frame.source.index for keyframe in select_frames(frames)]


@pytest.mark.parametrize(
    ("poses", "max_count", "min_coverage"),
    [
        (PAN, 7, 0.999),
        (PAN[::5], 7, 0.999),
        (make_path(Pose(200, 300), Pose(1200, 300), frame_count=60, shake=3), 8, 0.96),
        (make_path(Pose(200, 100), Pose(500, 300), frame_count=45), 15, 0.95),
        (make_path(Pose(700, 300, 1.5), Pose(700, 300, 0.5), frame_count=45), 5, 0.999),
        (make_path(Pose(700, 300), Pose(700, 300, 1, 45), frame_count=30), 7, 0.95),
    ],
    ids=["pan", "fast pan", "shaky pan", "diagonal pan", "zoom out", "roll"],
)
def test_few_keyframes_cover_the_surface(poses, max_count, min_coverage):
    indices = select_indices(render_frames(poses))
    assert indices == sorted(set(indices))
    assert len(indices) <= max_count
    assert compute_coverage(poses, indices, SIZE) >= min_coverage


def test_patches_are_sampled_around_each_point():
    image = np.ascontiguousarray(SURFACE[..., 0])
    patches = sample_patches(image, np.array([[20, 50], [300, 10]]))
    assert np.array_equal(patches, [image[43:58:2, 13:28:2], image[3:18:2, 293:308:2]])


def test_links_between_keyframes_match_the_true_motion():
    poses = make_path(Pose(200, 300), Pose(800, 320, 1.2, 8), frame_count=45, shake=3)
    for keyframe in select_frames(render_frames(poses))[1:]:
        assert keyframe.links
        to_surface = poses[keyframe.frame.source.index].build_matrix(SIZE)
        index, matrix = next(iter(keyframe.links.items()))
        expected = np.linalg.inv(poses[index].build_matrix(SIZE)) @ to_surface
        points = np.array([[10, 40], [10, 140]])
        assert transform_points(matrix, points) == pytest.approx(
            transform_points(expected, points), abs=1
        )


def test_zooming_in_grades_the_closer_view():
    poses = make_path(Pose(700, 300, 0.5), Pose(700, 300, 1.5), frame_count=45)
    zooms = np.array([poses[index].zoom for index in select_indices(render_frames(poses))])
    assert zooms[0] == 0.5
    assert zooms[-1] > 1.5 / 1.25
    assert (zooms[1:] / zooms[:-1]).max() < 1.7


@pytest.mark.parametrize("contrast", [14, 3])
def test_hover_with_noise_and_changing_exposure_has_one_keyframe(contrast):
    frames = render_frames(HOVER, make_surface(800, 600, contrast), noise=3)
    gains = 1 + 0.3 * np.sin(np.arange(len(frames)) / 4)
    assert len(select_indices(map(add_noise, frames * gains[:, None, None], 0 * gains))) == 1


def test_return_pass_adds_no_keyframes():
    assert max(select_indices(render_frames([*PAN[:30], *PAN[30::-1]]))) <= 30


def test_sharpest_nearby_frames_are_chosen():
    frames = [
        cv2.blur(frame, (3, 1)) if index % 4 else frame
        for index, frame in enumerate(render_frames(PAN[:57]))
    ]
    indices = select_indices(frames)
    assert [index % 4 for index in indices] == [0] * len(indices)
    assert compute_coverage(PAN[:57], indices, SIZE) > 0.999


def test_first_keyframe_of_a_hover_waits_for_a_sharp_frame():
    frames = render_frames(HOVER[:15])
    frames[:3] = [cv2.GaussianBlur(frame, (0, 0), 1) for frame in frames[:3]]
    (index,) = select_indices(frames)
    assert index >= 3


def test_cut_starts_an_unlinked_keyframe():
    frames = [*render_frames(HOVER[:10]), *render_frames(HOVER[:10], SURFACE[::-1, ::-1])]
    first, second = select_frames(frames)
    assert first.frame.source.index < 10 <= second.frame.source.index
    assert not second.links


def test_each_unrelated_or_resized_frame_is_a_keyframe():
    frames = [make_surface(*SIZE, seed=seed)[..., 0] for seed in range(4)]
    frames += [make_surface(200, 300)[..., 0], np.zeros((1, 1), np.uint8)]
    assert select_indices(frames) == list(range(6))


def test_featureless_surface_is_sampled_by_time():
    indices = select_indices(render_frames(PAN, np.full_like(SURFACE, 140)))
    assert (indices[0], indices[-1], len(indices)) == (0, 59, 5)


def test_faint_texture_that_seems_still_is_sampled_by_time():
    """A codec freezes such texture during a pan."""
    frames = render_frames([HOVER[0]] * 45, make_surface(800, 600, contrast=0.7), noise=0)
    assert select_indices(frames) == [0, 18, 36, 44]


def test_rivets_do_not_hide_a_fast_pan():
    surface = make_surface(1400, 600, contrast=3)
    for x, y in itertools.product(range(0, 1400, 24), range(0, 600, 24)):
        cv2.circle(surface, (x, y), 5, (220, 220, 220), -1)
    indices = select_indices(render_frames(PAN[:30], surface))
    assert compute_coverage(PAN[:30], indices, SIZE) > 0.999


def test_defect_that_passes_a_static_background_gets_a_keyframe():
    frames = render_frames([HOVER[0]] * 45)
    for index, frame in enumerate(frames[20:]):
        cv2.line(frame, (300 - 5 * index, 0), (280 - 5 * index, 180), 0, 2)
    assert max(select_indices(frames)) >= 20


@pytest.mark.parametrize("kernel", [(7, 7), (11, 1)], ids=["defocus", "motion"])
def test_blurred_stretch_is_graded_flagged_and_reported(kernel):
    frames = render_frames(PAN, noise=0)
    frames[15:45] = [cv2.blur(frame, kernel) for frame in frames[15:45]]
    selections = select_frames(frames)
    (error,) = (selection for selection in selections if not isinstance(selection, Keyframe))
    assert error.error.reason == Reason.VIDEO_BLURRED
    assert "from 0:00.50 to 0:01.47 (frames 15 to 44)" in error.error.message
    selections.remove(error)
    is_blurred = {frame.source.index: frame.sharpness.is_blurred for frame, _ in selections}
    assert is_blurred == {index: 15 <= index < 45 for index in is_blurred}
    assert compute_coverage(PAN, is_blurred, SIZE) > 0.999


def test_smooth_or_bright_surface_after_a_rough_one_is_not_blurred():
    surface = SURFACE // 2
    surface[:, 700:] = make_surface(700, 600, contrast=3) + 80
    assert not any(
        frame.sharpness.is_blurred for frame, _ in select_frames(render_frames(PAN, surface))
    )


@pytest.mark.slow
def test_retained_frames_and_thumbnails_are_bounded():
    """Each frame is a new view, and the encoder stands for the decoded frame that it holds."""
    surface, selector = make_surface(6000, 64)[..., 0], KeyframeSelector()
    encoders, thumbnails, keyframe_count = weakref.WeakSet(), weakref.WeakSet(), 0
    for index in range(300):
        encoders.add(encode := lambda: b"")
        frame = SourceFrame(index, index / 30, "", surface[:, 16 * index :][:, :128], encode)
        for keyframe in selector.add_frame(frame):
            thumbnails.add(keyframe.frame.thumbnail)
            keyframe_count += 1
    gc.collect()
    assert keyframe_count > MAX_KEYFRAMES + 10
    assert len(thumbnails) <= MAX_KEYFRAMES + 2
    assert len(encoders) <= 12
