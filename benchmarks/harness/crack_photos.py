"""Photos with known cracks. No full-size photo of a bridge with a crack mask could be had."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from skimage.morphology import skeletonize

from benchmarks.concrete_photos import CONCRETE_REGIONS
from benchmarks.corrosion_labels import read_rows
from confabn_training.augmentation.synthetic_photos import open_photo
from tests.support.rendered_cracks import PROFILES, capture_photo, draw_crack, make_path

UNCRACKED_PIERS = {"val": (292, 95, 127, 137, 161), "test": (58, 98, 128, 138, 286)}
"""Photos of `corrosion-masks/` whose concrete shows no clear crack. They are model-labelled."""


class MaskedPhoto(NamedTuple):
    data: bytes
    mask: np.ndarray

    @property
    def crack_points(self) -> np.ndarray:
        return np.argwhere(self.mask)[:, ::-1] + 0.5

    @property
    def centerline_points(self) -> np.ndarray:
        return np.argwhere(skeletonize(self.mask))[:, ::-1] + 0.5


class CrackPhotos:
    def __init__(self, data_directory: Path, split: str) -> None:
        self._directory, self._split = data_directory, split
        self._rng = np.random.default_rng(list(split.encode()))
        rows = [row for row in read_rows(data_directory / "crack") if row["split"] == split]
        self._close_ups = [row for row in rows if row["mask"]]
        self._sound_tiles = [row["path"] for row in rows if row["level"] == "sound"]

    def read_close_ups(self) -> Iterator[MaskedPhoto]:
        for row in self._close_ups:
            data = Path(row["path"]).read_bytes()
            mask = Image.open(row["mask"]).convert("L").resize(Image.open(io.BytesIO(data)).size)
            yield MaskedPhoto(data, np.asarray(mask) > 127)

    def make_pier(self, index: int, *, is_rendered: bool, size: tuple[int, int]) -> MaskedPhoto:
        """A bridge photo whose concrete gets formwork lines, stains and thin cracks."""
        rng, piers = self._rng, UNCRACKED_PIERS[self._split]
        number = piers[index % len(piers)]
        path = self._directory / f"corrosion-masks/photos/train-{number:03}.jpeg"
        surface, mask = (
            np.array(open_photo(str(path), size), np.float32),
            np.zeros(size[::-1], bool),
        )
        left, top, right, bottom = (np.array(CONCRETE_REGIONS[number]) * (size * 2)).astype(int)
        concrete, concrete_mask = surface[top:bottom, left:right], mask[top:bottom, left:right]
        extent = np.array([right - left, bottom - top])
        for _ in range(2):
            line = np.linspace((0, y := rng.uniform(0, extent[1])), (extent[0], y + 20), size[0])
            draw_crack(concrete, line, rng.uniform(2, 6), rng.uniform(0.1, 0.3), "gaussian")
            stain = np.linspace((x := rng.uniform(0, extent[0]), 0), (x, extent[1]), 100)
            draw_crack(concrete, stain, rng.uniform(10, 40), np.linspace(0.3, 0, 100), "gaussian")
        for _ in range(2 if is_rendered else 4):
            (self._render_crack if is_rendered else self._copy_crack)(concrete, concrete_mask)
        return MaskedPhoto(capture_photo(surface, rng, blur=0.7), mask)

    def make_known_width(self, width: float, index: int) -> bytes:
        """A crack on real concrete. Every other one has a pit, and every third a thinner branch."""
        rng, size = self._rng, 640 if width < 25 else 1024
        tile = np.asarray(open_photo(rng.choice(self._sound_tiles)), np.float32)
        surface = np.pad(tile, ((0, size - 256), (0, size - 256), (0, 0)), "symmetric")
        angle, depth = rng.uniform(0, np.pi), rng.uniform(0.4, 0.9)
        scale = max(1, width / 8)
        reach = 0.45 * size * np.array([np.cos(angle), np.sin(angle)])
        path = make_path(size / 2 - reach, size / 2 + reach, rng, scale)
        draw_crack(surface, path, width, depth, rng.choice(list(PROFILES)) if width > 2 else "box")
        if index % 2:
            draw_crack(surface, path[len(path) // 3 :][:8], max(18, 2.5 * width), depth)
        if index % 3 == 0:
            start = path[len(path) // 2]
            branch = make_path(start, start + 0.6 * reach[::-1] * (-1, 1), rng, scale)
            draw_crack(surface, branch, 0.6 * width, depth)
        blur, quality = rng.uniform(0.5, 1.5), int(rng.integers(70, 95))
        return capture_photo(surface, rng, blur, 3, quality, gamma=rng.choice([1, 2.2]))

    def _render_crack(self, surface: np.ndarray, mask: np.ndarray) -> None:
        """From 1 to 5 pixels wide, with a darkness that varies and fades toward one end."""
        rng, extent = self._rng, np.array(mask.shape[::-1])
        start = rng.uniform(0, 0.3, 2) * extent
        ends = np.array([start, start + rng.uniform(0.3, 0.7, 2) * extent])
        ends[:, 0] = ends[:, 0] if rng.random() < 0.5 else extent[0] - ends[:, 0]
        path = make_path(*ends, rng)
        knots = rng.uniform(0.2, 1.3, len(path) // 60) * np.linspace(1, 0.5, len(path) // 60)
        variation = np.interp(np.linspace(0, len(knots) - 1, len(path)), range(len(knots)), knots)
        width = 5 ** rng.random() * (0.5 + variation / 2)
        draw_crack(surface, path, width, rng.uniform(0.3, 0.7) * variation)
        lines = cv2.polylines(np.zeros(mask.shape, np.uint8), [path.astype(np.int32)], False, 1, 3)
        mask |= lines > 0

    def _copy_crack(self, surface: np.ndarray, mask: np.ndarray) -> None:
        """Darkens `surface` as a close-up's crack darkens its own."""
        rng, size = self._rng, min(320, *mask.shape)
        row, turns = self._close_ups[rng.integers(len(self._close_ups))], rng.integers(4)
        gray, outline = (
            np.rot90(Image.open(row[key]).convert("L").resize((size, size)), turns).copy()
            for key in ("path", "mask")
        )
        depth = (1 - gray / (cv2.medianBlur(gray, 41) + 1.0)).clip(0, 1)
        top, left = (rng.integers(length - size + 1) for length in mask.shape)
        window = np.s_[top : top + size, left : left + size]
        surface[window] *= (1 - depth * cv2.blur(outline, (3, 3)) / 255)[..., None]
        mask[window] |= outline > 127
