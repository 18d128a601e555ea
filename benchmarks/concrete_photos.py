"""Writes the photos of concrete that the bundled corrosion model's material head is fitted on.

They are tiles and close-ups from `crack/`, and regions of `corrosion-masks/` photos that show a
pier or an abutment without steel. Those regions are model-labelled. They are the only concrete at
the distance, in the light and with the rust stains of an inspection. No test photo is used.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.corrosion_labels import read_rows
from confabn_training.augmentation.synthetic_photos import open_photo

CONCRETE_REGIONS = {
    3: (0.25, 0.22, 0.85, 1),
    11: (0, 0.45, 0.85, 1),
    13: (0, 0.7, 0.55, 1),
    44: (0.1, 0.42, 1, 1),
    45: (0, 0.4, 1, 1),
    48: (0.15, 0.5, 0.85, 1),
    55: (0, 0.42, 1, 1),
    57: (0, 0.42, 1, 1),
    58: (0, 0.15, 1, 1),
    95: (0, 0.6, 1, 1),
    98: (0.1, 0.7, 0.9, 1),
    121: (0, 0.45, 1, 1),
    127: (0, 0.4, 1, 1),
    128: (0, 0.3, 1, 1),
    137: (0, 0.72, 1, 1),
    138: (0, 0.48, 1, 1),
    161: (0, 0.25, 1, 1),
    200: (0, 0.6, 1, 1),
    208: (0, 0.45, 1, 1),
    209: (0, 0.25, 1, 1),
    211: (0, 0.3, 1, 1),
    212: (0, 0.28, 1, 1),
    219: (0, 0.52, 1, 1),
    286: (0, 0.75, 1, 1),
    292: (0, 0.68, 0.8, 1),
}
"""By file number: left, top, right and bottom, as fractions of the photo's width and height."""
CROPS_PER_REGION = 5
PHOTOS_PER_CRACK_SOURCE = 100
CROP_SIZE = 384


def write_concrete_photos(data_directory: Path, output_directory: Path) -> None:
    rng = np.random.default_rng(0)
    for number, region in CONCRETE_REGIONS.items():
        photo = open_photo(
            str(data_directory / f"corrosion-masks/photos/train-{number:03}.jpeg"), (900, 900)
        )
        left, top, right, bottom = np.array(region) * photo.width
        for index in range(CROPS_PER_REGION):
            inset = rng.uniform(0, 0.25 if index else 0, 4) * ([right - left, bottom - top] * 2)
            box = (left + inset[0], top + inset[1], right - inset[2], bottom - inset[3])
            crop = photo.resize((CROP_SIZE, CROP_SIZE), Image.Resampling.BILINEAR, box)
            crop = ImageOps.mirror(crop) if index % 2 else crop
            crop.save(output_directory / f"region-{number:03}-{index}.bmp")

    rows = [row for row in read_rows(data_directory / "crack") if row["split"] == "train"]
    for is_close_up in (True, False):
        paths = [row["path"] for row in rows if bool(row["mask"]) == is_close_up]
        for path in map(Path, rng.permutation(paths)[:PHOTOS_PER_CRACK_SOURCE]):
            path.copy_into(output_directory)
