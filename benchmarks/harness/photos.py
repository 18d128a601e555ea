"""The photos that the benchmarks send."""

import io
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from confabn.errors import ConfabnError
from confabn.imaging.discovery import find_photos


def read_photos(directory: Path) -> list[bytes]:
    """In a seeded shuffle, so that the large photos are spread out."""
    return [path.read_bytes() for path in _list_shuffled(directory)]


def load_jpegs(directory: Path | None, size: tuple[int, int], count: int) -> list[bytes]:
    """Up to `count` JPEGs of exactly `size` from `directory`, or synthetic ones if it is None."""
    if directory is None:
        return generate_jpegs(size, count)

    def is_match(path: Path) -> bool:
        with Image.open(path) as image:
            return (image.format, image.size) == ("JPEG", size)

    paths = list(islice(filter(is_match, _list_shuffled(directory)), count))
    if not paths:
        raise ConfabnError(f"{directory} has no JPEG of {size[0]}×{size[1]} pixels.")
    return [path.read_bytes() for path in paths]


def generate_jpegs(size: tuple[int, int], count: int) -> list[bytes]:
    """Rust-colored noise, with about as many bytes per pixel as inspection photos have."""
    (width, height), rng, photos = size, np.random.default_rng(0), []
    for _ in range(count):
        octaves = (rng.normal(0, 24, (height // scale, width // scale)) for scale in (64, 16, 4))
        noise = sum(
            np.asarray(Image.fromarray(np.float32(octave)).resize(size)) for octave in octaves
        )
        pixels = (noise[..., None] + rng.uniform((120, 70, 40), (170, 130, 110))).clip(0, 255)
        photos.append(encode_image(Image.fromarray(np.uint8(pixels)), "JPEG", quality=75))
    return photos


def encode_image(image: Image.Image, image_format: str, **options: object) -> bytes:
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def _list_shuffled(directory: Path) -> list[Path]:
    paths = find_photos(directory)
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
