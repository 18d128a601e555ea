"""Composes walls from real photos, with defects at known positions."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.corrosion_labels import read_corrosion_sources, read_rows

WALL_SIZE = (6400, 1600)
_CELL_SIZE = 800
_LABEL_RADIUS = 12


class Wall(NamedTuple):
    pixels: np.ndarray
    labels: np.ndarray
    """Each pixel's defect, from 1, or 0 on the sound surface."""


def read_rgb(path: str) -> np.ndarray:
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def make_crack_wall(data_directory: Path, split: str, rng: Generator) -> Wall:
    """Sound SDNET2018 tiles, darkened by the cracks of close-ups.

    Each upper cell has a short crack. Below them, two parallel cracks run along the whole wall.
    """
    rows = [row for row in read_rows(data_directory / "crack") if row["split"] == split]
    sound = [row["path"] for row in rows if row["level"] == "sound"]
    pixels = _blend_tiles([read_rgb(path) for path in rng.choice(sound, 60)], rng)
    shade, labels = np.ones(WALL_SIZE[::-1], np.float32), np.zeros(WALL_SIZE[::-1], np.uint8)
    cracks = _extract_cracks([row for row in rows if row["mask"]], rng)

    def paste_crack(crack: np.ndarray, x: int, y: int, label: int) -> None:
        box = np.s_[y : y + crack.shape[0], x : x + crack.shape[1]]
        shade[box] = np.minimum(shade[box], crack)
        labels[box][crack < 0.7] = label

    for label, x in enumerate(range(0, WALL_SIZE[0], _CELL_SIZE), 3):
        paste_crack(np.rot90(next(cracks), rng.integers(2)), x + rng.integers(400), 400, label)
    strip = _straighten_cracks(cracks)
    paste_crack(strip, 0, 800, 1)
    paste_crack(strip, 0, 880, 2)
    kernel = np.ones((2 * _LABEL_RADIUS + 1,) * 2, np.uint8)
    return Wall((pixels * shade[..., None]).astype(np.uint8), cv2.dilate(labels, kernel))


def make_corrosion_wall(data_directory: Path, split: str, rng: Generator) -> Wall:
    """A sound steel photo's paint, with a patch of poor or severe corrosion in each cell."""
    rows = [row for row in read_corrosion_sources(data_directory)[1] if row["split"] == split]
    paint, rust = [], []
    for row in rng.permutation(rows):
        photo = cv2.resize(read_rgb(row["path"]), (1024, 1024), interpolation=cv2.INTER_AREA)
        mask = cv2.resize(read_rgb(row["mask"]), (1024, 1024), interpolation=cv2.INTER_NEAREST)
        for y, x in rng.integers(1024 - 256, size=(30, 2)):
            box = np.s_[y : y + 256, x : x + 256]
            if (mask[box][..., 1] > 64).mean() > 0.8:
                rust.append(photo[box])
            elif not mask[box].any() and photo[box].std((0, 1)).max() < 10:
                paint.append(photo[box])
    pixels, labels = _blend_tiles(paint, rng), np.zeros(WALL_SIZE[::-1], np.uint8)
    alpha = cv2.circle(np.zeros((256, 256), np.float32), (128, 128), 115, 1, -1)
    alpha = cv2.blur(alpha, (21, 21))[..., None]
    for label, x in enumerate(range(0, WALL_SIZE[0], _CELL_SIZE), 1):
        x, y = x + rng.integers(200), rng.integers(450, 900)
        box = np.s_[y : y + 256, x : x + 256]
        pixels[box] += alpha * (rust[rng.integers(len(rust))] - pixels[box])
        labels[box] = label
    return Wall(pixels.astype(np.uint8), labels)


def _blend_tiles(tiles: list[np.ndarray], rng: Generator) -> np.ndarray:
    """Overlaps the 256-pixel `tiles` by half, at one mean color, so that no seam shows."""
    color = np.median([tile.mean((0, 1)) for tile in tiles], axis=0)
    window = np.sin(np.pi * (np.arange(256) + 0.5) / 256)
    weights = np.outer(window, window)[..., None]  # Their squares sum to 1, which keeps contrast.
    pixels = np.zeros((WALL_SIZE[1] + 512, WALL_SIZE[0] + 512, 3), np.float32)
    for y in range(0, WALL_SIZE[1] + 256, 128):
        for x in range(0, WALL_SIZE[0] + 256, 128):
            tile = np.rot90(tiles[rng.integers(len(tiles))], rng.integers(4))
            pixels[y : y + 256, x : x + 256] += weights * (tile - tile.mean((0, 1)))
    return np.clip(pixels[128:, 128:][: WALL_SIZE[1], : WALL_SIZE[0]] + color, 0, 255)


def _extract_cracks(rows: list[dict[str, str]], rng: Generator):
    """Yields the brightness relative to the surface, of cracks that cross from left to right."""
    while True:
        row = rows[rng.integers(len(rows))]
        gray = cv2.imread(row["path"], cv2.IMREAD_GRAYSCALE)
        mask = cv2.imread(row["mask"], cv2.IMREAD_GRAYSCALE) > 0
        shade = np.where(mask, np.minimum(1, gray / np.median(gray[~mask])), 1)
        for crack in (shade, shade.T):
            is_dark = crack < 0.7
            spans = np.ptp(np.where(is_dark, np.arange(320)[:, None], crack.argmin(0)), axis=0)
            if is_dark.any(0).mean() > 0.97 and np.percentile(spans, 95) < 25:
                yield crack.astype(np.float32)
                break


def _straighten_cracks(cracks) -> np.ndarray:
    """Returns a strip of the wall's width, with cracks sheared so that their ends meet."""
    pieces = []
    for _ in range(WALL_SIZE[0] // 320):
        crack = next(cracks)
        left, right = crack[:, :6].mean(1).argmin(), crack[:, -6:].mean(1).argmin()
        shear = np.array([[1, 0, 0], [(left - right) / 320, 1, 100 - left]])
        pieces.append(cv2.warpAffine(crack, shear, (320, 200), borderValue=1))
    return np.hstack(pieces)
