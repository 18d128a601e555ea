"""What sending a frame as JPEG does to its level, at several qualities.

python -m benchmarks.jpeg_frames DATA [--count 120]

The photos are JPEGs already, and recompression on the same block grid would be nearly lossless. So
each is first cropped by 3 pixels and resampled, as a camera's frame would be.
"""

import csv
import io
import random
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from confabn import Assessment, Grader

SETTINGS = ((50, "4:2:0"), (75, "4:2:0"), (90, "4:2:0"), (75, "4:4:4"), (90, "4:4:4"))
"""The quality and the chroma subsampling."""


def load_frames(directory: Path, count: int) -> list[Image.Image]:
    with (directory / "labels.csv").open(encoding="utf-8") as file:
        paths = [row["path"] for row in csv.DictReader(file) if row["split"] == "val"]
    frames = []
    for path in random.Random(0).sample(paths, min(count, len(paths))):
        with Image.open(directory / path) as image:
            size, box = (image.width * 15 // 16, image.height * 15 // 16), (3, 3, *image.size)
            frames.append(image.convert("RGB").resize(size, Image.Resampling.LANCZOS, box))
    return frames


def encode_frame(frame: Image.Image, quality: int, subsampling: str) -> bytes:
    file = io.BytesIO()
    frame.save(file, "JPEG", quality=quality, subsampling=subsampling)
    return file.getvalue()


def count_changes(raw: list[Assessment], compressed: list[Assessment]) -> tuple[int, int, float]:
    """Returns the changed levels, those that fell unflagged, and the mean probability shift."""
    pairs = list(zip(raw, compressed, strict=True))
    shifts = [
        np.abs(np.subtract(old.perception_probabilities, new.perception_probabilities)).max()
        for old, new in pairs
    ]
    return (
        sum(old.level != new.level for old, new in pairs),
        sum(new.severity < old.severity and not new.needs_review for old, new in pairs),
        float(np.mean(shifts)),
    )


def main(data: Path, count: int = 120) -> None:
    print(
        "| model | quality | bytes, of raw | levels changed | fell unflagged | probability shift |"
    )
    with Grader() as grader:

        def grade_all(photos: list, model: str) -> list[Assessment]:
            return [outcome.assessment for outcome in grader.grade_stream(photos, model=model)]

        for model in ("corrosion", "crack"):
            frames = load_frames(data / model, count)
            raw, raw_bytes = grade_all(frames, model), sum(len(frame.tobytes()) for frame in frames)
            for quality, subsampling in SETTINGS:
                files = [encode_frame(frame, quality, subsampling) for frame in frames]
                changed_count, fallen_count, shift = count_changes(raw, grade_all(files, model))
                size_ratio = sum(map(len, files)) / raw_bytes
                print(
                    f"| `{model}` | {quality}, {subsampling} | {size_ratio:.1%} "
                    f"| {changed_count} of {len(frames)} | {fallen_count} | {shift:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    typer.run(main)
