"""Replaces the no-data pixels of a view with reflections of its data.

A flat fill would dilute the network's pooled features, and add an edge that resembles a crack.
Reflections keep the brightness, sharpness and texture that the checkpoint's checks measure.
"""

import numpy as np
import scipy  # It imports a submodule on first use, and most photos need none.
from PIL import Image

from confabn.array_types import Pixels
from confabn.imaging.margins import erode_mask, resize_mask

PADDING_BYTES_PER_PIXEL = 80
"""An upper bound on the working memory of `pad_by_reflection`."""

_MAX_PASSES = 8  # Each pass triples the width of a strip of data.
_SMOOTHING_SIZE = 15


def pad_by_reflection(pixels: Pixels, mask: Image.Image) -> Pixels:
    """Return the H×W×3 `pixels`, with those outside the data of `mask` replaced."""
    data = resize_mask(mask, (pixels.shape[1], pixels.shape[0]))
    known = erode_mask(data, 1)  # Resampling blends the fill into the adjacent pixels.
    if not known.any():
        known = data.copy()
    if known.all() or not known.any():
        return pixels
    padded = pixels.copy()
    for _ in range(_MAX_PASSES):
        nearest = scipy.ndimage.distance_transform_edt(
            ~known, return_distances=False, return_indices=True
        )
        targets = np.nonzero(~known)
        # On a pixelated boundary the nearest pixel jitters, which would scramble the texture.
        y, x = (
            np.rint(2 * _smooth_indices(indices)[targets] - target).astype(np.int32)
            for indices, target in zip(nearest, targets, strict=True)
        )
        y, x = _fold_indices(y, known.shape[0]), _fold_indices(x, known.shape[1])
        is_reflected = known[y, x]
        y, x = np.where(is_reflected, (y, x), nearest[:, *targets])
        padded[targets] = padded[y, x]
        known[targets] = is_reflected
        if np.count_nonzero(~known) < known.size // 100:  # The rest repeat their nearest pixel.
            break
    return padded


def _smooth_indices(indices: np.typing.NDArray[np.int32]) -> np.typing.NDArray[np.float32]:
    return np.asarray(scipy.ndimage.uniform_filter(indices, _SMOOTHING_SIZE, np.float32, "nearest"))


def _fold_indices(indices: np.typing.NDArray[np.int32], length: int) -> np.typing.NDArray[np.int32]:
    """Reflect indices at the ends of `range(length)`."""
    return np.asarray(length - 1 - np.abs(length - 1 - np.abs(indices)), np.int32).clip(0)
