"""Writes the label tables that the bundled crack model is trained and evaluated on.

    python -m benchmarks.crack_labels DATA OUT

OUT gets `crack.csv` to train on, and `tiles.csv` and `close-ups.csv` with each source alone.
`crack.csv` also has half of the good and fair corrosion photos, and all such large ones, as hard
negatives full of edges, bolts and shadows, and crops of their sound concrete, in `OUT/concrete`.
Their level, sound, is model-labelled. Photos in which a crack was noticed are left out, but not
every photo was inspected, so a few may show one.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.corrosion_labels import Rows, read_corrosion_sources, read_rows, write_tables
from benchmarks.crack_regions import (
    AMBIGUOUS_PHOTOS,
    CRACKED_REGIONS,
    SOUND_REGIONS,
    generate_crops,
)
from confabn_training.augmentation.synthetic_photos import open_photo

CROPS_PER_REGION = 14


def select_mild_rows(rows: Rows) -> Rows:
    return [
        row | {"level": "sound", "mask": ""} for row in rows if row["level"] in ("good", "fair")
    ]


def exclude_cracked_rows(rows: Rows) -> Rows:
    excluded = AMBIGUOUS_PHOTOS | CRACKED_REGIONS.keys()
    return [row for row in rows if Path(row["path"]).stem not in excluded]


def write_concrete_crops(camera_rows: Rows, output_directory: Path) -> Rows:
    """Each crop keeps its photo's group and split."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rng, crop_rows = np.random.default_rng(0), []
    for row in camera_rows:
        stem = Path(row["path"]).stem
        for region in SOUND_REGIONS.get(stem, ()):
            for crop in generate_crops(open_photo(row["path"]), region, CROPS_PER_REGION, 0.3, rng):
                path = output_directory / f"{stem}-{len(crop_rows)}.jpg"
                crop.save(path, quality=95)
                crop_rows.append(row | {"path": str(path), "level": "sound", "mask": ""})
    return crop_rows


def main(data_directory: Path, output_directory: Path) -> None:
    crack_rows = read_rows(data_directory / "crack")
    close_up_rows, camera_rows = read_corrosion_sources(data_directory)
    steel_rows = select_mild_rows(close_up_rows)[1::2] + select_mild_rows(camera_rows)
    concrete_rows = write_concrete_crops(camera_rows, output_directory / "concrete")
    tables = {
        "crack": crack_rows + exclude_cracked_rows(steel_rows) + concrete_rows,
        "tiles": [row for row in crack_rows if not row["mask"]],
        "close-ups": [row for row in crack_rows if row["mask"]],
    }
    write_tables(output_directory, tables)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
