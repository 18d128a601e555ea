"""Detects an image without color information: grayscale, or grayscale with a uniform tint."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from confabn.array_types import Floats, Pixels

MIN_CHROMA_RESIDUAL = 4.0
"""In 8-bit steps. docs/photos.md gives the rates at this threshold."""

_PERCENTILE = 95  # A colored date stamp or logo on a grayscale photo covers less than the rest.
_TINT_DEGREE = 5
_MAX_FLAT_TONES = 3
_BLOCK_SIZE = 9  # In samples. Averaging over a block removes chroma noise.
_DENSE_SAMPLES, _SPARSE_SAMPLES = 144, 12  # Per axis.
_CLEAR_CHROMA_DIFFERENCE = 8


def is_monochrome(pixels: Pixels) -> bool:
    """Return whether the chroma of the H×W×3 image is a function of its luma alone."""
    return not _has_clear_color(pixels) and measure_chroma_residual(pixels) < MIN_CHROMA_RESIDUAL


def measure_chroma_residual(pixels: Pixels) -> float:
    """Return a high percentile, over blocks, of the chroma that luma does not predict."""
    red, green, blue = pixels.take(_get_dense_indices(*pixels.shape[:2])).astype(np.float32)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    tone_counts = np.sort(np.bincount(luma.astype(np.uint8).ravel()))
    if tone_counts[-_MAX_FLAT_TONES:].sum() >= 0.9 * luma.size:
        # A tint would fit any colors of so few tones, so none is fitted.
        return float(np.percentile(np.hypot(red - green, blue - green), _PERCENTILE))
    luma = luma / 127.5 - 1
    # The tint is a polynomial in luma. It is fitted to block means, since JPEG blurs chroma.
    planes = np.empty((3 + _TINT_DEGREE, *luma.shape), np.float32)  # Chroma, then luma's powers.
    planes[0], planes[1], planes[2] = red - green, blue - green, 1
    for index in range(3, len(planes)):
        np.multiply(planes[index - 1], luma, out=planes[index])
    means = _average_blocks(planes)
    chroma, terms = means[:, :2], means[:, 2:]
    inliers = np.arange(len(means))
    for _ in range(2):  # The second fit omits the outliers, which bias the first.
        coefficients = np.linalg.lstsq(terms[inliers], chroma[inliers])[0]
        distances = np.hypot(*(chroma - terms @ coefficients).T)
        inliers = distances.argsort()[: len(means) * _PERCENTILE // 100]
    return float(distances[inliers[-1]])


def _average_blocks(planes: Floats) -> Floats:
    """Return blocks × C means of the C×h×w `planes`."""
    strips = np.einsum("ijk->ik", planes.reshape(-1, _BLOCK_SIZE, _DENSE_SAMPLES))
    sums = np.einsum("cij->ic", strips.reshape(len(planes), -1, _BLOCK_SIZE))
    return np.asarray(sums / _BLOCK_SIZE**2)


@lru_cache(maxsize=8)
def _get_dense_indices(height: int, width: int) -> NDArray[np.intp]:
    """Return the flat indices of an H×W×3 array's nearest-neighbor samples, as 3×h×w."""
    offsets = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
    samples = offsets.resize((_DENSE_SAMPLES, _DENSE_SAMPLES), Image.Resampling.NEAREST)
    return 3 * np.asarray(samples, np.intp) + np.arange(3)[:, None, None]


def _has_clear_color(pixels: Pixels) -> bool:
    """The fast path: whether many sparse samples of similar luma differ widely in chroma."""
    samples = pixels.take(_get_sparse_indices(*pixels.shape[:2])).astype(np.int16)
    chroma = (samples[0] - samples[2]).take(samples[1].argsort())
    differences = np.abs(chroma[1:] - chroma[:-1])
    # JPEG blurs a strong tint across edges, so the threshold grows with the mean chroma.
    threshold = _CLEAR_CHROMA_DIFFERENCE + int(np.abs(chroma).sum()) // (3 * len(chroma))
    return bool(10 * np.count_nonzero(differences > threshold) > len(differences))


@lru_cache(maxsize=8)
def _get_sparse_indices(height: int, width: int) -> NDArray[np.intp]:
    """Return the flat indices of a sparse grid of an H×W×3 array, as 3×n."""
    step = max(1, height // _SPARSE_SAMPLES)
    offsets = np.arange(height * width).reshape(height, width)[step // 2 :: step, step // 2 :: step]
    return 3 * offsets.ravel() + np.arange(3)[:, None]
