"""Synthetic photos for end-to-end runs, in which the rust patch grows with the level."""

import numpy as np
from PIL import Image

LEVELS = ("C", "B", "A")  # Not in alphabetical order.
TINY_NETWORK_OPTIONS = [
    "--backbone",
    "test_resnet",
    "--no-pretrained",
    "--input-size",
    "64",
    "--batch-size",
    "8",
]
OPTIONS = [
    "--levels",
    ",".join(LEVELS),
    *TINY_NETWORK_OPTIONS,
    "--epochs",
    "8",
    "--learning-rate",
    "0.001",
]


def make_rust_photo(rng, rust_size):
    """Return a photo with a rust square of `rust_size` pixels, and its mask."""
    steel = Image.fromarray(rng.integers(90, 150, (12, 12, 3), np.uint8)).resize((96, 96))
    mask, (x, y) = Image.new("L", (96, 96)), rng.integers(0, 32, 2)
    mask.paste(255, (x, y, x + rust_size, y + rust_size))
    steel.paste((190, 70, 20), mask=mask)
    return steel, mask


def write_photos(root, count, seed=0):
    """Write `count` photos per level to photos/LEVEL/, and a table with masks and splits."""
    rng, rows = np.random.default_rng(seed), ["path,level,mask,split"]
    for level, name in enumerate(LEVELS):
        (root / "photos" / name).mkdir(parents=True)
        for index in range(count):
            photo, mask = make_rust_photo(rng, 32 * level)
            photo.save(root / f"photos/{name}/{index}.jpg")
            mask.save(root / f"{name}{index}.png")
            split = {0: "val", 1: "test"}.get(index % 7, "train")
            rows.append(f"photos/{name}/{index}.jpg,{name},{name}{index}.png,{split}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root
