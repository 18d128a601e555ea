"""Builds textured surfaces, and places them inside no-data margins."""

import numpy as np
from PIL import Image

BOX = (150, 70, 470, 310)
CANVAS_SIZE = (600, 400)


def make_surface(size=(320, 240)):
    """Green and blue texture. Red is 0, so a test can use it to mark distress."""
    coarse = np.random.default_rng(0).integers(90, 200, (12, 16, 3), np.uint8)
    coarse[..., 0] = 0
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def add_margin(surface, offset=BOX[:2], size=CANVAS_SIZE):
    canvas = Image.new("RGBA", size)
    canvas.paste(surface, offset)
    return canvas


def rotate_surface(surface, angle=30):
    return surface.convert("RGBA").rotate(angle, Image.Resampling.BICUBIC, expand=True)


def fill_margin(image, color):
    canvas = Image.new("RGB", image.size, color)
    canvas.paste(image, mask=image)
    return canvas
