"""Grayscale and tinted photos are monochrome, and photos with little color are not."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from confabn.imaging.decoding import decode_photo
from confabn.imaging.monochrome import is_monochrome
from confabn.photo import PhotoInput
from tests.imaging.orthomosaics import make_surface
from tests.imaging.photos import encode_to_bytes

GRAY = make_surface((512, 512)).convert("L")


def add_chroma_noise(image):
    noise = np.random.default_rng(0).normal(0, 8, (512, 512, 3))
    return Image.fromarray((np.asarray(image.convert("RGB")) + noise).clip(0, 255).astype(np.uint8))


def add_patch(color, box):
    image = GRAY.convert("RGB")
    image.paste(color, box)
    return image


def is_monochrome_as_jpeg(image, size):
    return is_monochrome(decode_photo(PhotoInput(encode_to_bytes(image, "JPEG")), size))


MONOCHROME_IMAGES = {
    "grayscale": GRAY,
    "chroma noise": add_chroma_noise(GRAY),
    "sepia": ImageOps.colorize(GRAY, "black", "white", (160, 110, 60)),
    "green tint": ImageOps.colorize(GRAY, "black", (120, 255, 140)),
    "date stamp": add_patch("orange", (400, 470, 500, 490)),
}


@pytest.mark.parametrize("size", [32, 288])
@pytest.mark.parametrize("name", MONOCHROME_IMAGES)
def test_photo_without_color_is_monochrome(name, size):
    assert is_monochrome_as_jpeg(MONOCHROME_IMAGES[name], size)


@pytest.mark.parametrize("size", [32, 288])
def test_photo_with_color_is_not_monochrome(size):
    assert not is_monochrome_as_jpeg(make_surface(), size)
    assert not is_monochrome_as_jpeg(Image.new("RGB", (64, 64), (150, 80, 40)), size)
    assert not is_monochrome_as_jpeg(add_patch((150, 115, 100), (100, 100, 260, 260)), size)
