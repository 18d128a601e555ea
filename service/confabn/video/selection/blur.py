"""Measures each frame's sharpness, and detects blur from motion or defocus.

Smooth concrete has as little detail as a blurred frame. A frame is therefore compared with the
same surface in the last sharp frame. Only heavy blur is detected without that reference.
"""

from typing import NamedTuple

import cv2
import numpy as np

from confabn.video.selection.registration import IDENTITY
from confabn.video.selection.thumbnail import Array, Thumbnail

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))  # Motion blur removes detail along one of them.
_CELL_SIZE = 10
_CELLS_TO_PIXELS = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1 / _CELL_SIZE]])
_PIXELS_TO_CELLS = np.linalg.inv(_CELLS_TO_PIXELS)
_COARSE_STEP = 3
_DARK_OFFSET = 8

_MIN_RETAINED_DETAIL = 0.4
"""A frame is blurred below this fraction of the reference's amplitude, in any direction."""
_MIN_RETAINED_DETAIL_IF_SUSPECT = 0.6
"""It applies after a blurred frame, and to a frame below `_SOFT_FINE_RATIO`."""
_MIN_FINE_RATIO = 0.18
"""Of fine to coarse detail. It is 0.3 to 0.6 in sharp photos, and tends to 1/9 with blur."""
_SOFT_FINE_RATIO, _SHARP_FINE_RATIO = 0.215, 0.3
_MIN_REFERENCE_OVERLAP = 0.3
_MAX_REFERENCE_SECONDS = 1.0
_MAX_REFERENCE_ZOOM = 1.05


class Sharpness(NamedTuple):
    score: float
    """The amplitude of fine detail. It is comparable between views of one surface."""
    is_blurred: bool


class _Reference(NamedTuple):
    energy: Array
    brightness: Array
    """Of each cell, to cancel changes of exposure."""
    fine_ratio: float
    time: float
    from_current: Array


class BlurDetector:
    def __init__(self) -> None:
        self._reference: _Reference | None = None
        self._had_lost_detail = False

    def measure_frame(self, thumbnail: Thumbnail, time: float, step: Array | None) -> Sharpness:
        """`step` maps `thumbnail` to the last tracked frame. It is None if the track is lost."""
        gray = thumbnail.gray.astype(np.float32)
        padded = np.pad(gray, _COARSE_STEP, "reflect")
        energy = _compute_energy(padded, 1)
        fine_ratio = _compute_fine_ratio(energy, _compute_energy(padded, _COARSE_STEP))
        cell_centers = gray[_CELL_SIZE // 2 :: _CELL_SIZE, _CELL_SIZE // 2 :: _CELL_SIZE]
        brightness = cell_centers[: energy.shape[0], : energy.shape[1]] + _DARK_OFFSET
        current = _Reference(energy, brightness, fine_ratio, time, IDENTITY)
        has_lost_detail = self._had_lost_detail = self._update_reference(current, step)
        score = float(np.exp(np.log(energy.mean((0, 1))).mean() / 2) / brightness.mean())
        return Sharpness(score, has_lost_detail or fine_ratio < _MIN_FINE_RATIO)

    def _update_reference(self, current: _Reference, step: Array | None) -> bool:
        """Returns whether `current` is blurred relative to the reference."""
        reference, self._reference = self._reference, current
        if reference is None or reference.energy.shape != current.energy.shape:
            return False
        if step is not None:
            reference = reference._replace(from_current=reference.from_current @ step)
        elif current.fine_ratio > min(_SHARP_FINE_RATIO, 0.7 * reference.fine_ratio):
            return False  # It may be a cut to a smoother surface.
        retained, overlap = _compare_detail(reference, current)
        is_suspect = self._had_lost_detail or current.fine_ratio < _SOFT_FINE_RATIO
        threshold = _MIN_RETAINED_DETAIL_IF_SUSPECT if is_suspect else _MIN_RETAINED_DETAIL
        is_blurred = bool(retained.min() < threshold)
        if overlap >= _MIN_REFERENCE_OVERLAP:
            is_recent = current.time - reference.time < _MAX_REFERENCE_SECONDS
            # Zooming in lowers the detail per pixel. The determinant is 1, so w is scale^(2/3).
            is_same_scale = reference.from_current[2, 2] < _MAX_REFERENCE_ZOOM ** (2 / 3)
            if is_blurred or (is_recent and is_same_scale and retained.min() < 0.9):
                self._reference = reference
        elif is_blurred and current.fine_ratio < _SHARP_FINE_RATIO + 0.1:
            # The blur outlasts the reference's surface, so the detail it removes is extrapolated.
            gain = 1 / np.clip(retained, _MIN_RETAINED_DETAIL, 1) ** 2
            energy = (current.energy * gain).astype(np.float32)
            self._reference = current._replace(energy=energy, fine_ratio=reference.fine_ratio)
        return is_blurred


def _compute_energy(padded: Array, step: int) -> Array:
    """Rows × columns × directions: each cell's squared second differences, on every other row."""
    rows, columns = ((length - 2 * _COARSE_STEP) // _CELL_SIZE for length in padded.shape)

    def shift_image(y: int, x: int) -> Array:
        shifted = padded[_COARSE_STEP + y :, _COARSE_STEP + x :]
        return shifted[: rows * _CELL_SIZE : 2, : columns * _CELL_SIZE]

    doubled, cells = 2 * shift_image(0, 0), []
    for y, x in _DIRECTIONS:
        difference = shift_image(y * step, x * step) + shift_image(-y * step, -x * step)
        difference -= doubled
        difference *= difference
        row_sums = difference.reshape(rows, _CELL_SIZE // 2, -1).sum(1)
        cells.append(row_sums.reshape(rows, columns, -1) @ np.ones(_CELL_SIZE, np.float32))
    return np.stack(cells, -1) + 0.2


def _compute_fine_ratio(fine: Array, coarse: Array) -> float:
    """The amplitude ratio in the quarter of cells with the most detail, in the worst direction."""
    fine, coarse = (energy.reshape(-1, len(_DIRECTIONS)).T.copy() for energy in (fine, coarse))
    quartile_index = 3 * coarse.shape[1] // 4
    is_detailed = coarse >= np.partition(coarse, quartile_index)[:, quartile_index, None]
    ratios = (fine * is_detailed).sum(1) / (coarse * is_detailed).sum(1)
    return float(np.sqrt(ratios.min()))


def _compare_detail(reference: _Reference, current: _Reference) -> tuple[Array, float]:
    """Returns each direction's amplitude relative to `reference`, and the overlap's fraction."""
    energy, brightness = (
        cv2.warpPerspective(
            cells,
            _PIXELS_TO_CELLS @ reference.from_current @ _CELLS_TO_PIXELS,
            current.brightness.shape[::-1],
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        )
        for cells in (reference.energy, reference.brightness)
    )
    is_shared = brightness > 0
    # An edge that lies just outside the frame must not count as lost detail.
    is_shared[[0, -1]] = is_shared[:, [0, -1]] = False
    if not is_shared.any():
        return np.ones(len(_DIRECTIONS)), 0.0
    overlap = float(is_shared.mean())
    # In the other cells, sensor noise would hide the loss.
    totals = energy.sum(2) * is_shared
    is_detailed = totals >= np.quantile(totals[is_shared], 0.9)
    is_shared &= cv2.dilate(is_detailed.astype(np.uint8), np.ones((3, 3))) > 0
    exposure = current.brightness[is_shared].sum() / brightness[is_shared].sum()
    amplitudes = np.sqrt(current.energy[is_shared].sum(0) / energy[is_shared].sum(0))
    return amplitudes / exposure, overlap
