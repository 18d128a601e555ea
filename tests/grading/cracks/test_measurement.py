"""Centerlines and widths on rendered cracks, given an attention map."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from confabn.grading.cracks.centerlines import trace_centerlines
from confabn.grading.cracks.width_classes import MIN_MEASURABLE_WIDTH
from confabn.grading.cracks.widths import measure_widths
from tests.support.rendered_cracks import (
    PROFILES,
    capture_photo,
    count_near,
    draw_crack,
    make_path,
    make_texture,
    resample_path,
)

SIZE, CELL_SIZE = (720, 480), 24


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def trace(surface, marked_points, rng, **camera):
    """Returns the cracks and their widths, with attention around `marked_points`."""
    luminance = np.asarray(
        Image.open(io.BytesIO(capture_photo(surface, rng, **camera))).convert("L")
    )
    attention = np.zeros((SIZE[1] // CELL_SIZE, SIZE[0] // CELL_SIZE), np.float32)
    attention[tuple((marked_points // CELL_SIZE).astype(int).T[::-1])] = 0.9
    cracks = trace_centerlines(luminance, cv2.dilate(attention, np.ones((3, 3), np.uint8)))
    return cracks, measure_widths(luminance, cracks)


def list_points(crack):
    return np.concatenate([resample_path(branch.positions + 0.5, 1) for branch in crack.branches])


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("width", [3, 5, 12, 50])
@pytest.mark.parametrize(("depth", "blur", "gamma"), [(0.5, 0.6, 2.2), (0.8, 1.3, 1)])
def test_width_is_within_tolerance(rng, width, profile, depth, blur, gamma):
    surface, path = (
        make_texture(SIZE, rng),
        make_path((20, 150), (700, 330), rng, max(1, width / 8)),
    )
    draw_crack(surface, path, width, depth, profile)
    _, widths = trace(surface, path, rng, blur=blur, gamma=gamma, quality=75)
    assert widths == [pytest.approx(width, rel=0.25, abs=1)]


@pytest.mark.parametrize("blur", [0.6, 1.2])
def test_blurred_hairline_is_below_measurable_width(rng, blur):
    surface, path = make_texture(SIZE, rng), make_path((20, 150), (700, 330), rng)
    draw_crack(surface, path, 1)
    _, [width] = trace(surface, path, rng, blur=blur)
    assert 0 < width < MIN_MEASURABLE_WIDTH


def test_pit_and_junction_do_not_set_width(rng):
    surface, path = make_texture(SIZE, rng), make_path((20, 100), (700, 160), rng)
    branch = make_path(path[len(path) // 2], (520, 440), rng)
    for points, width in ((path, 5), (branch, 4), (path[300:308], 36)):
        draw_crack(surface, points, width)
    [crack], widths = trace(surface, np.concatenate([path, branch]), rng)
    assert widths == [pytest.approx(5, abs=1)]
    assert len(crack.branches) == 2
    expected_length = (len(path) + len(branch)) / 2
    assert sum(branch.length for branch in crack.branches) == pytest.approx(
        expected_length, rel=0.05
    )


def test_width_is_that_of_widest_stretch(rng):
    surface, path = make_texture(SIZE, rng), make_path((20, 150), (700, 330), rng)
    widths = np.interp(np.linspace(0, 1, len(path)), [0.4, 0.5, 0.7, 0.8], [3, 10, 10, 3])
    draw_crack(surface, path, widths)
    assert trace(surface, path, rng)[1] == [pytest.approx(10, abs=1)]


def test_crack_is_followed_beyond_attention_and_across_gap(rng):
    surface, path = make_texture(SIZE, rng), make_path((100, 150), (620, 330), rng)
    depths = np.full(len(path), 0.6)
    depths[500:524] = 0
    draw_crack(surface, path, 3, depths)
    [crack], _ = trace(surface, path[350:-350], rng)
    assert count_near(path, list_points(crack), 3) > 0.97 * len(path)


def test_formwork_line_and_unmarked_line_are_not_traced(rng):
    surface, path = make_texture(SIZE, rng), make_path((200, 20), (300, 460), rng)
    draw_crack(surface, path, 4)
    draw_crack(surface, resample_path([(0, 240), (720, 250)], 0.5), 3, 0.25)
    draw_crack(surface, make_path((600, 20), (650, 200), rng), 4)
    [crack], _ = trace(surface, path, rng)
    points = list_points(crack)
    assert count_near(points, path, 3) > 0.85 * len(points)


def test_straight_wide_end_is_part_of_crack(rng):
    surface, path = make_texture(SIZE, rng), make_path((20, 150), (400, 240), rng)
    draw_crack(surface, path, 3, 0.5)
    draw_crack(surface, resample_path([path[-1], (700, 310)], 0.5), 10, 0.85)
    assert trace(surface, path[:-100], rng)[1] == [pytest.approx(10, abs=1)]


def test_pale_band_is_not_measured_as_opening(rng):
    surface, path = make_texture(SIZE, rng), make_path((20, 150), (700, 330), rng)
    draw_crack(surface, path, 5, 0.08)
    assert 0 < max(trace(surface, path, rng)[1]) < MIN_MEASURABLE_WIDTH


def test_shadow_edge_and_texture_are_not_traced(rng):
    surface = make_texture(SIZE, rng)
    surface[:, 360:] *= 0.4
    assert trace(surface, resample_path([(360, 0), (360, 479)], 1), rng) == ([], [])


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 900), (900, 5), (40, 40), (300, 300)])
@pytest.mark.parametrize("max_value", [1, 256])
def test_any_image_and_map_can_be_traced(rng, shape, max_value):
    luminance = rng.integers(max_value, size=shape, dtype=np.uint8)
    for attention in (np.zeros((1, 1), np.float32), np.ones((8, 8), np.float32)):
        cracks = trace_centerlines(luminance, attention)
        assert np.isfinite(measure_widths(luminance, cracks)).all()
        assert max_value > 1 or not cracks
