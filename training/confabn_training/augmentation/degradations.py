"""Degrades a view as a poor capture would: blur, haze, glare, underexposure or loss of color."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageFilter

type Degradation = Callable[[Image.Image, Generator], Image.Image]


def add_defocus_blur(view: Image.Image, rng: Generator) -> Image.Image:
    return view.filter(ImageFilter.GaussianBlur(view.width * 2 ** rng.uniform(-8.5, -5.5)))


def add_motion_blur(view: Image.Image, rng: Generator) -> Image.Image:
    radius = view.width * rng.uniform(0.005, 0.035)
    return view.filter(ImageFilter.BoxBlur((radius, 0) if rng.integers(2) else (0, radius)))


def add_haze(view: Image.Image, rng: Generator) -> Image.Image:
    airlight = (rng.integers(140, 246) + rng.integers(-5, 6, 3)).tolist()
    return Image.blend(view, Image.new("RGB", view.size, tuple(airlight)), rng.uniform(0.4, 0.85))


def wash_out(view: Image.Image, rng: Generator) -> Image.Image:
    """Lower saturation and contrast together."""
    view = ImageEnhance.Color(view).enhance(rng.uniform(0.15, 0.7))
    return ImageEnhance.Contrast(view).enhance(rng.uniform(0.2, 0.7))


def add_glare(view: Image.Image, rng: Generator) -> Image.Image:
    """Overexpose the whole view, or blend a Gaussian highlight into part of it."""
    if rng.integers(2):
        return ImageEnhance.Brightness(view).enhance(rng.uniform(1.6, 3.5))
    y, x = (np.linspace(0, 1, length) - rng.uniform(0.2, 0.8) for length in view.size[::-1])
    opacity = 1.2 * np.exp(-(y[:, None] ** 2 + x**2) / rng.uniform(0.05, 0.4))
    mask = Image.fromarray((255 * opacity.clip(0, 1)).astype(np.uint8))
    return Image.composite(Image.new("RGB", view.size, "white"), view, mask)


def underexpose(view: Image.Image, rng: Generator) -> Image.Image:
    return ImageEnhance.Brightness(view).enhance(rng.uniform(0.1, 0.45))


def remove_color(view: Image.Image, _rng: Generator | None = None) -> Image.Image:
    return view.convert("L").convert("RGB")


DEGRADATIONS: dict[str, Degradation] = {
    "defocus blur": add_defocus_blur,
    "motion blur": add_motion_blur,
    "haze": add_haze,
    "washed out": wash_out,
    "glare": add_glare,
    "dark": underexpose,
    "grayscale": remove_color,
}
_SAMPLED = [*DEGRADATIONS.values(), add_haze, add_haze, wash_out]
"""Low contrast is sampled most often, because no exposure or blur check detects it."""


def degrade_view(view: Image.Image, rng: Generator) -> Image.Image:
    """Apply one random degradation or, with probability 0.2, two."""
    for index in rng.choice(len(_SAMPLED), 1 + (rng.random() < 0.2), replace=False):
        view = _SAMPLED[index](view, rng)
    return view
