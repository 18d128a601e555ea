"""Synthesizes large photos from labeled ones, to fit and evaluate a scan."""

import math
from collections.abc import Sequence
from pathlib import Path

from numpy.random import Generator
from PIL import Image

from confabn.imaging.decoding import PhotoDecoder, decode_photo
from confabn.photo import PhotoInput, Region, read_photo


def open_photo(path: str, size: tuple[int, int] | None = None) -> Image.Image:
    """Return the upright photo, at its original size or stretched to `size`."""
    decoder = PhotoDecoder(PhotoInput(read_photo(Path(path))))
    size = size or (decoder.region.width, decoder.region.height)
    return decoder.load(1, size).resize(*size)


def open_first_view(path: str, size: int) -> Image.Image:
    """The whole photo as the model receives it."""
    return Image.fromarray(decode_photo(PhotoInput(read_photo(Path(path))), size))


def read_photo_size(path: str) -> tuple[int, int]:
    """The upright width and height, from the file's header."""
    decoder = PhotoDecoder(PhotoInput(read_photo(Path(path))))
    return decoder.region.width, decoder.region.height


def paste_patch(
    photo: Image.Image, patch_path: str, area_fraction: float, rng: Generator
) -> Region:
    """Paste `patch_path` over `area_fraction` of `photo` at random, and return its region."""
    patch_size = round(math.sqrt(area_fraction * photo.width * photo.height))
    x, y = (int(rng.integers(length - patch_size + 1)) for length in photo.size)
    photo.paste(open_photo(patch_path, (patch_size, patch_size)), (x, y))
    return Region(x, y, patch_size, patch_size)


def make_mosaic(tiles: Sequence[Image.Image], size: tuple[int, int], rng: Generator) -> Image.Image:
    """Return an image of `size`, filled with random `tiles`, which must be of equal size."""
    photo = Image.new("RGB", size)
    for y in range(0, size[1], tiles[0].height):
        for x in range(0, size[0], tiles[0].width):
            photo.paste(tiles[int(rng.integers(len(tiles)))], (x, y))
    return photo
