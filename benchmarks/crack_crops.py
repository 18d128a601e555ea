"""Evaluates the crack model on crops like an inspector's: python -m benchmarks.crack_crops DATA

No openly licensed crops of cracked bridges or of tunnel linings were available, so these are
proxies, cut from the three data sets. The cracks of `crack_regions` are in neither split.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from numpy.random import Generator
from PIL import Image, ImageOps

from benchmarks.corrosion_labels import Rows, read_corrosion_sources, read_rows
from benchmarks.crack_labels import exclude_cracked_rows, select_mild_rows
from benchmarks.crack_regions import CRACKED_REGIONS, generate_crops
from benchmarks.small_defects import print_metrics
from confabn.checkpoints.loader import find_checkpoint
from confabn.grading.model import Model, load_model
from confabn.imaging.views import RelativeBox
from confabn_training.augmentation.lines.distractors import add_distractors
from confabn_training.augmentation.synthetic_photos import open_photo
from confabn_training.evaluate.scans import grade_image

CONTEXT_MARGINS = (0, 0.04, 0.12)
"""Each cracked region is cropped with each of these margins, as fractions of its photo."""


def generate_cracked_crops(rows: Rows) -> Iterator[Image.Image]:
    for row in rows:
        for region in CRACKED_REGIONS.get(Path(row["path"]).stem, ()):
            photo = open_photo(row["path"])
            for margin in CONTEXT_MARGINS:
                box = RelativeBox(*region).expand(margin, margin)
                yield photo.crop(tuple(np.multiply(box, photo.size * 2).round().tolist()))


def generate_narrow_crops(rows: Rows, rng: Generator) -> Iterator[Image.Image]:
    """Yield each close-up cropped to its mask's bounding box, at a quarter to all of its scale."""
    for row in rows:
        photo, mask = open_photo(row["path"]), Image.open(row["mask"]).convert("L")
        crop = photo.crop(mask.resize(photo.size).getbbox())
        scale = max(0.25 ** rng.random(), 32 / min(crop.size))
        yield crop.resize((round(crop.width * scale), round(crop.height * scale)))


def generate_steel_crops(rows: Rows, rng: Generator) -> Iterator[Image.Image]:
    for row in exclude_cracked_rows(select_mild_rows(rows)):
        yield from generate_crops(open_photo(row["path"]), (0, 0, 1, 1), 1, 0.3, rng)


def build_image_sets(data_directory: Path, split: str) -> dict[str, list[Image.Image]]:
    rng = np.random.default_rng(0)
    steel_rows = [row for rows in read_corrosion_sources(data_directory) for row in rows]
    crack_rows = [row for row in read_rows(data_directory / "crack") if row["split"] == split]
    sound_tiles = [open_photo(row["path"]) for row in crack_rows if row["level"] == "sound"]
    steel_crops = generate_steel_crops([row for row in steel_rows if row["split"] == split], rng)
    return {
        "Cracks in inspection photos": list(generate_cracked_crops(steel_rows)),
        "Small and narrow crops of close-ups": list(
            generate_narrow_crops([row for row in crack_rows if row["mask"]], rng)
        ),
        "Gray crops of sound steel": [
            ImageOps.grayscale(crop).convert("RGB") for crop in steel_crops
        ],
        "Gray sound tiles with drawn distractors": [
            ImageOps.grayscale(add_distractors(tile, rng)).convert("RGB") for tile in sound_tiles
        ],
    }


def measure_rates(model: Model, images: list[Image.Image]) -> dict[str, float]:
    assessments = [grade_image(image, model) for image in images]
    is_cracked = [assessment.level == "cracked" for assessment in assessments]
    needs_retake = [
        any(reason.asks_for_retake for reason in assessment.review_reasons)
        for assessment in assessments
    ]
    return {"cracked": np.mean(is_cracked), "retake": np.mean(needs_retake)}


def main(data_directory: Path, model: str = "crack", split: str = "test") -> None:
    loaded = load_model(find_checkpoint(model))
    for heading, images in build_image_sets(data_directory, split).items():
        print_metrics(f"{heading} ({len(images)})", measure_rates(loaded, images))


if __name__ == "__main__":
    typer.run(main)
