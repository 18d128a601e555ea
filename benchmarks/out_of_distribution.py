"""Measures how often out-of-distribution photos are flagged for a retake.

    python -m benchmarks.out_of_distribution PHOTOS [--model NAME_OR_FILE]

PHOTOS are in-distribution photos, which are degraded in several ways. The unrelated images are
scikit-image's and scikit-learn's samples: a cat, coffee, a rocket, a page of text and so on.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import skimage.data
import typer
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.datasets import load_sample_images

from confabn.checkpoints.loader import find_checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.grading.model import Model, load_model
from confabn.imaging.decoding import decode_photo
from confabn.imaging.discovery import find_photos
from confabn.photo import PhotoInput
from confabn_training.evaluate.evaluation import Predictions

SAMPLES = "astronaut camera chelsea coffee coins colorwheel horse logo page rocket text retina"
DEGRADATIONS = {
    "heavy blur": lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 80)),
    "motion blur": lambda image: image.filter(ImageFilter.BoxBlur((image.width / 30, 0))),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.08),
    "overexposed": lambda image: Image.blend(image, Image.new("RGB", image.size, "white"), 0.92),
}


def load_ood_photos() -> list[Image.Image]:
    arrays = [getattr(skimage.data, name)() for name in SAMPLES.split()]
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    solid_colors = [
        Image.new("RGB", (64, 64), color) for color in ("black", "white", "gray", "skyblue")
    ]
    return [*map(Image.fromarray, [*arrays, *load_sample_images().images, noise]), *solid_colors]


def measure_retake_rate(model: Model, images: Sequence[Image.Image]) -> float:
    size = (model.card.input_size,) * 2
    pixels = (
        np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR)) for image in images
    )
    outputs = Outputs.concatenate(model.engine.run([view]) for view in pixels)
    return float(Predictions.from_outputs(outputs, model.card.calibration).retake.mean())


def measure_retake_rates(model: Model, directory: Path, count: int) -> dict[str, float]:
    paths = find_photos(directory)
    photos = [
        Image.fromarray(decode_photo(PhotoInput(path.read_bytes()), model.card.input_size))
        for path in paths[:: max(1, len(paths) // count)][:count]
    ]
    degraded = {name: list(map(degrade, photos)) for name, degrade in DEGRADATIONS.items()}
    sets = {"ordinary": photos, "unrelated": load_ood_photos()} | degraded
    return {name: measure_retake_rate(model, images) for name, images in sets.items()}


def main(photos: Path, model: str = "corrosion", count: int = 100) -> None:
    for name, rate in measure_retake_rates(
        load_model(find_checkpoint(model)), photos, count
    ).items():
        print(f"{name}: {rate:.0%}")


if __name__ == "__main__":
    typer.run(main)
