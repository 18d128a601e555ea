"""Measures training's peak memory by dataset size, and its load time for camera photos.

python -m benchmarks.training_scale CAMERA_PHOTOS
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from confabn.imaging.discovery import find_photos
from confabn_training.data.dataset import Sample, TrainingDataset
from confabn_training.data.labels import Example
from confabn_training.data.validation import validate_examples
from confabn_training.recipes import Recipe

TINY_NETWORK_OPTIONS = (
    "--backbone test_resnet --no-pretrained --input-size 64 --batch-size 64 --epochs 1"
)


def measure_peak_rss_megabytes(count: int) -> float:
    """Run `confabn train` with a tiny network, so that the photos dominate memory."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for index in range(count):
            path = Path(directory, "photos", "ab"[index % 2], f"{index}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            noise = Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8))
            noise.resize((112, 112)).save(path)
        arguments = (
            f"-m confabn train photos --levels a,b --out model.pt {TINY_NETWORK_OPTIONS}".split()
        )
        process = subprocess.Popen([sys.executable, *arguments], cwd=directory)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1000


def measure_loading_time(photos: Path) -> None:
    recipe, examples = Recipe(), [Example(str(path), 0) for path in find_photos(photos)]
    with tempfile.TemporaryDirectory() as cache_directory:
        start_time = time.process_time()
        valid_pairs, _ = validate_examples(examples, recipe.input_size, Path(cache_directory))
        validated_time = time.process_time()
        samples = [Sample(photo.photo, 0, original=example.path) for example, photo in valid_pairs]
        dataset = TrainingDataset(samples, 2, recipe, recipe.epochs)
        for index in range(len(valid_pairs)):
            dataset[index]
        validation_ms, epoch_ms = (
            1000 * seconds / len(valid_pairs)
            for seconds in (validated_time - start_time, time.process_time() - validated_time)
        )
    print(f"CPU time per photo: {validation_ms:.1f} ms to validate, {epoch_ms:.1f} ms per epoch")


def main(photos: Path) -> None:
    measure_loading_time(photos)
    for count in (3000, 30_000):
        print(
            f"{count:,} photos: peak memory {measure_peak_rss_megabytes(count):.0f} MB", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
