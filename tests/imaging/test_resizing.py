from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from confabn.imaging import resizing
from tests.imaging.photos import make_gradient, make_noise
from tests.support.fuzzing import seeded

lengths = st.integers(1, 600)


@seeded
@given(st.sampled_from(["L", "RGB", "CMYK"]), lengths, lengths, st.integers(20, 400))
@example("RGB", 3000, 2500, 384)  # Pillow keeps so large an image in several blocks.
@example("RGB", 384, 384, 384)
def test_resize_matches_pillow_within_one_step(mode, width, height, size):
    noise = np.random.default_rng(0).bytes(width * height * len(mode))
    image = Image.frombuffer(mode, (width, height), noise, "raw", mode, 0, 1)
    resized = resizing.resize(image, (size, size))
    expected = image.resize((size, size), Image.Resampling.BILINEAR)
    assert resized.mode == mode
    assert np.abs(np.asarray(resized, int) - expected).max() <= 1


@pytest.mark.parametrize("simd", [resizing.simd, None])
@pytest.mark.parametrize("size", [(5_000_000, 1), (1, 5_000_000), (7000, 7000)])
def test_extreme_downscaling_preserves_constant_value(size, simd, monkeypatch):
    monkeypatch.setattr(resizing, "simd", simd)
    assert resizing.resize(Image.new("L", size, 201), (64, 64)).getextrema() == (201, 201)


@pytest.mark.parametrize("size", [(512, 512), (100, 700), (2000, 1500), (5000, 20)])
def test_arrays_match_images_and_do_not_share_buffers(size):
    images = [make_noise(*size), make_gradient(*size)] * 4
    targets = [(288, 288), (288, 288), (64, 32), (288, 288)] * 2
    with ThreadPoolExecutor(3) as executor:
        arrays = list(executor.map(resizing.resize_to_array, images, targets))
    for image, target, array in zip(images, targets, arrays, strict=True):
        assert np.array_equal(array, resizing.resize(image, target))
