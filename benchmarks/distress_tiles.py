"""Cuts labeled tiles from photos with masks, so that rust or cracks stand in for a new distress.

Every masked photo shows distress, so sound tiles are cut from the same photos. Their source then
does not predict their level.
"""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from benchmarks.corrosion_labels import Rows, read_corrosion_sources, read_rows
from confabn_training.augmentation.scene import Sample, sample_box
from confabn_training.augmentation.synthetic_photos import open_photo
from confabn_training.data.validation import read_mask

TILE_SIZE = 384
_TILE_WIDTHS = {"rust": 0.33, "cracks": 0.45}
"""As a fraction of the photo's width."""
_MARKED_FRACTION_RANGE = (0.03, 0.7)


def write_tiles(
    data_directory: Path, distress: str, split: str, count: int, output_directory: Path
) -> list[Sample]:
    """Write `count` tiles from the photos of `split`, alternately sound and distressed."""
    masked_rows = (
        read_corrosion_sources(data_directory)[1]
        if distress == "rust"
        else [row for row in read_rows(data_directory / "crack") if row["mask"]]
    )
    rows = [row for row in masked_rows if row["split"] == split]
    output_directory.mkdir(parents=True, exist_ok=True)
    rng, samples = np.random.default_rng(0), []
    for level in (0, 1):
        tiles = _generate_tiles(rows, _TILE_WIDTHS[distress], rng, is_distressed=bool(level))
        for index, (tile, mask) in enumerate(islice(tiles, count // 2)):
            path = output_directory / f"{index:03}-{level}.jpg"
            tile.save(path, quality=92)
            mask.save(mask_path := path.with_suffix(".png"))
            samples.append(Sample(str(path), level, str(mask_path), original=str(path)))
    return sorted(samples, key=lambda sample: sample.photo)


def select_other_source(
    data_directory: Path, distress: str, split: str, count: int
) -> list[Sample]:
    """Return `count` photos from other cameras, without masks. Half of them are sound."""
    directory, levels = {
        "rust": ("corrosion", ({"good"}, {"fair", "poor", "severe"})),
        "cracks": ("crack", ({"sound"}, {"cracked"})),
    }[distress]
    rows = [
        row
        for row in read_rows(data_directory / directory)
        if row["split"] == split and not row.get("mask")
    ]
    np.random.default_rng(0).shuffle(rows)
    return [
        Sample(row["path"], level, original=row["path"])
        for level, names in enumerate(levels)
        for row in [row for row in rows if row["level"] in names][: count // 2]
    ]


def _generate_tiles(
    rows: Rows, width: float, rng: Generator, *, is_distressed: bool
) -> Iterator[tuple[Image.Image, Image.Image]]:
    low, high = _MARKED_FRACTION_RANGE if is_distressed else (0, 0)
    for row in cycle(rng.permutation(rows)):
        mask = read_mask(row["mask"])
        for _ in range(20):
            box = np.array(sample_box(rng, width, width))
            tile_mask = _crop_tile(mask, box).point(lambda value: 255 * (value > 127))
            if low <= np.mean(tile_mask) / 255 <= high:
                photo = open_photo(row["path"], (round(TILE_SIZE / width),) * 2)
                yield _crop_tile(photo, box), tile_mask
                break


def _crop_tile(image: Image.Image, box: np.ndarray) -> Image.Image:
    return image.resize((TILE_SIZE,) * 2, Image.Resampling.BILINEAR, tuple(box * image.width))
