"""Measures reading an export of dacl10k's size, and rasterizing its masks.

    python -m benchmarks.annotations [PHOTO_COUNT]

Each synthetic labelme file has nine polygons of 40 vertices, on a photo of 4000×3000 pixels.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from confabn_training.data.labels import read_labels
from confabn_training.data.validation import read_mask

SIZE = (4000, 3000)


def write_export(root, photo_count):
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    for name in ("images", "annotations"):
        (root / name / "train").mkdir(parents=True)
    Image.effect_noise((400, 300), 40).resize(SIZE).save(photo := root / ".photo.jpg")
    for index in range(photo_count):
        (root / f"images/train/{index}.jpg").hardlink_to(photo)
        offsets = rng.uniform(200, 400, (9, 40, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        polygons = (offsets + rng.uniform(0.2, 0.8, (9, 1, 2)) * SIZE).round(1).tolist()
        shapes = [{"label": f"class {rng.integers(19)}", "points": points} for points in polygons]
        document = {"imagePath": f"images/train/{index}.jpg", "shapes": shapes}
        document |= {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}
        (root / f"annotations/train/{index}.json").write_text(json.dumps(document))


def get_peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as directory:
        write_export(Path(directory), int(sys.argv[1]) if sys.argv[1:] else 7000)
        start, baseline_mib = time.process_time(), get_peak_mib()
        examples, problems = read_labels(Path(directory), ("none", "present"), None, "class 0")
        assert not problems, problems
        seconds, added_mib = time.process_time() - start, get_peak_mib() - baseline_mib
        print(f"read: {seconds:.1f} CPU-seconds, {added_mib:.0f} MiB")

    masks = [example.mask for example in examples if example.level][:50]
    start = time.process_time()
    for mask in masks:
        read_mask(mask)
    print(f"rasterize: {1000 * (time.process_time() - start) / len(masks):.0f} CPU-ms per mask")


if __name__ == "__main__":
    main()
