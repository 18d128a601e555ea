"""Draws an attention map over its photo, on one fixed scale from blue (0) to red (1)."""

import io

import numpy as np
from PIL import Image

from confabn.array_types import Floats

COLOR_STOPS = ((33, 62, 212), (32, 190, 230), (250, 230, 60), (245, 130, 30), (220, 20, 30))
"""Evenly spaced from 0 to 1."""
OPACITY = 0.45

_PALETTE = np.stack(
    [
        np.interp(np.arange(256), np.linspace(0, 255, len(COLOR_STOPS)), channel)
        for channel in zip(*COLOR_STOPS, strict=True)
    ],
    axis=1,
).astype(np.uint8)


def render_heat_map(attention_map: Floats, size: tuple[int, int]) -> Image.Image:
    grayscale = Image.fromarray((attention_map.clip(0, 1) * 255).round().astype(np.uint8))
    heat_map = grayscale.resize(size, Image.Resampling.BILINEAR)
    heat_map.putpalette(_PALETTE.tobytes())
    return heat_map


def draw_overlay(photo: Image.Image, attention_map: Floats) -> Image.Image:
    return Image.blend(photo, render_heat_map(attention_map, photo.size).convert("RGB"), OPACITY)


def encode_jpeg(image: Image.Image, quality: int = 85) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
