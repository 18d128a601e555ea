"""Evaluates the crack model on large held-out photos: python -m benchmarks.cracks DATA

No whole-bridge photos with annotated cracks were available, so these are synthetic: 16-megapixel
mosaics of the split's SDNET2018 tiles at their original size. The corrosion photos provide a
bridge's edges, bolts and shadows.
"""

from pathlib import Path

import numpy as np
import typer
from numpy.random import Generator
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.corrosion_labels import read_corrosion_sources, read_rows
from benchmarks.small_defects import print_metrics
from confabn.assessment import Assessment
from confabn.checkpoints.loader import find_checkpoint
from confabn.grading.model import Model, load_model
from confabn_training.augmentation.lines.distractors import add_distractors
from confabn_training.augmentation.synthetic_photos import make_mosaic, open_photo
from confabn_training.evaluate.scans import grade_image

MOSAIC_SIZE, COLUMN_COUNT, ROW_COUNT = (4608, 3456), 8, 6
CELL_SIZE = MOSAIC_SIZE[0] // COLUMN_COUNT


def compute_rates(assessments: list[Assessment]) -> dict[str, float]:
    cracked = np.array([assessment.level == "cracked" for assessment in assessments])
    is_plausible = np.array(
        ["cracked" in assessment.plausible_levels for assessment in assessments]
    )
    return {"cracked": cracked.mean(), "cracked or may be": is_plausible.mean()}


def add_cracks(photo: Image.Image, tiles: list[Image.Image], count: int, rng: Generator):
    """Paste a cracked tile into `count` of the photo's 48 cells, and return their mask."""
    cells = rng.permutation(ROW_COUNT * COLUMN_COUNT) < count
    for cell in np.flatnonzero(cells):
        tile = tiles[rng.integers(len(tiles))]
        corner = CELL_SIZE * np.array([cell % COLUMN_COUNT, cell // COLUMN_COUNT])
        photo.paste(tile, tuple((corner + rng.integers(CELL_SIZE - tile.width, size=2)).tolist()))
    return cells


def pool_cells(attention_map: np.ndarray) -> list[float]:
    rows = np.array_split(attention_map, ROW_COUNT)
    return [cell.max() for row in rows for cell in np.array_split(row, COLUMN_COUNT, axis=1)]


def measure_rates(
    model: Model, data_directory: Path, split: str, count: int
) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(0)
    rows = [
        row
        for row in read_rows(data_directory / "crack")
        if row["split"] == split and not row["mask"]
    ]
    sound, cracked = (
        [open_photo(row["path"]) for row in rows if row["level"] == level]
        for level in ("sound", "cracked")
    )
    cluttered = [add_distractors(tile, rng) for tile in sound]
    rates = {
        name: compute_rates(
            [grade_image(make_mosaic(tiles, MOSAIC_SIZE, rng), model) for _ in range(count)]
        )
        for name, tiles in (("Sound mosaics", sound), ("With drawn distractors", cluttered))
    }
    for crack_count in (1, 8):
        photos = (make_mosaic(sound, MOSAIC_SIZE, rng) for _ in range(count))
        pairs = [
            (add_cracks(photo, cracked, crack_count, rng), grade_image(photo, model))
            for photo in photos
        ]
        labels = np.concatenate([cells for cells, _ in pairs])
        attention = np.concatenate(
            [pool_cells(assessment.attention_map) for _, assessment in pairs]
        )
        rates[f"With {crack_count} of 48 cells cracked"] = {
            **compute_rates([assessment for _, assessment in pairs]),
            "cells' AUROC": roc_auc_score(labels, attention),
        }
    steel_paths = [
        row["path"] for row in read_corrosion_sources(data_directory)[1] if row["split"] == split
    ]
    rates["Camera photos of steel"] = compute_rates(
        [grade_image(open_photo(path), model) for path in steel_paths]
    )
    return rates


def main(data_directory: Path, model: str = "crack", split: str = "test", count: int = 30) -> None:
    loaded = load_model(find_checkpoint(model))
    for heading, rates in measure_rates(loaded, data_directory, split, count).items():
        print_metrics(heading, rates)


if __name__ == "__main__":
    typer.run(main)
