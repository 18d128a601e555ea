"""Finds near-duplicate photos: resized, recompressed, mirrored, rotated or changed in brightness.

Each photo's fine detail is sampled on concentric rings. A rotation shifts the rings and a mirror
reverses them, so their Fourier magnitudes are an invariant key for a nearest-neighbor search, and
their circular cross-correlation verifies each candidate.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial import KDTree

_THUMBNAIL_SIZE = 64
_RING_COUNT = 12
_ANGLE_COUNT = 96
_RADII = np.linspace(5, 28, _RING_COUNT)
_ANGLES = np.linspace(0, 2 * np.pi, _ANGLE_COUNT, endpoint=False)
_RING_COORDINATES = (_THUMBNAIL_SIZE - 1) / 2 + np.stack(
    [np.outer(_RADII, np.sin(_ANGLES)), np.outer(_RADII, np.cos(_ANGLES))]
)
_NOISE_VARIANCE = 0.1  # In gray levels squared. Weaker detail is rounding error.
_KEY_DIMENSIONS = 20  # More would degrade the k-d tree to a linear scan.
_NEIGHBOR_COUNT = 32
_MIN_CORRELATION = 0.75  # Photos of different surfaces reach 0.65.
_CHUNK_SIZE = 128


class PerceptualHash(NamedTuple):
    rings: tuple[bytes, ...]
    """int8 ring samples of the photo stretched to a square and, if it is oblong, unstretched."""
    colors: bytes
    """A 4×4 thumbnail, which distinguishes photos without detail."""


def compute_perceptual_hash(
    image: Image.Image, original_size: tuple[int, int] | None = None
) -> PerceptualHash:
    """`original_size` is the photo's width and height, if `image` was resized from it."""
    width, height = original_size or image.size
    gray = image.convert("L").convert("F")
    boxes = [(0.0, 0.0, float(gray.width), float(gray.height))]
    if width != height:  # Stretching turns a rotation by an arbitrary angle into a shear.
        x = gray.width * max(0, 1 - height / width) / 2
        y = gray.height * max(0, 1 - width / height) / 2
        boxes.append((x, y, gray.width - x, gray.height - y))
    thumbnails = (gray.resize((_THUMBNAIL_SIZE,) * 2, box=box) for box in boxes)
    colors = image.resize((4, 4), Image.Resampling.BOX).tobytes()
    return PerceptualHash(tuple(map(_sample_rings, thumbnails)), colors)


def find_duplicates(photos: Sequence[PerceptualHash]) -> Iterator[tuple[int, int]]:
    """Yield enough index pairs to connect all duplicates of each photo."""
    first_indices: dict[PerceptualHash, int] = {}
    for index, photo in enumerate(photos):
        if first_indices.setdefault(photo, index) != index:
            yield first_indices[photo], index
    if len(first_indices) < 2:
        return
    photo_indices = np.array([index for photo, index in first_indices.items() for _ in photo.rings])
    samples = b"".join(rings for photo in first_indices for rings in photo.rings)
    spectra = _compute_spectra(np.frombuffer(samples, np.int8))
    pairs = np.sort(photo_indices[_find_correlated_pairs(spectra)], axis=1)
    yield from ((a, b) for a, b in np.unique(pairs, axis=0).tolist() if a != b)


def _sample_rings(thumbnail: Image.Image) -> bytes:
    """Band-pass and normalize local contrast, so that neither exposure nor one edge dominates."""
    pixels = np.asarray(thumbnail)
    detail = gaussian_filter(pixels, 1.2) - gaussian_filter(pixels, 3)
    detail /= np.sqrt(gaussian_filter(detail**2, 3) + _NOISE_VARIANCE)
    rings = map_coordinates(detail, _RING_COORDINATES, order=1)
    return bytes((32 * rings).round().clip(-127, 127).astype(np.int8))


def _compute_spectra(samples: NDArray[np.int8]) -> NDArray[np.complex64]:
    """N × rings × harmonics, of rings weighted by their length and scaled to unit norm."""
    rings = samples.reshape(-1, _RING_COUNT, _ANGLE_COUNT).astype(np.float32)
    rings *= np.sqrt(_RADII[:, None])
    rings /= np.sqrt(np.einsum("nra,nra->n", rings, rings)).clip(1)[:, None, None]
    return fft.rfft(rings)


def _find_correlated_pairs(spectra: NDArray[np.complex64]) -> NDArray[np.int64]:
    """M×2 indices of the spectra that correlate at some angle, mirrored or not."""
    keys = np.abs(spectra[:, :, :16]).reshape(len(spectra), -1)
    keys -= keys.mean(axis=0)
    keys = keys @ np.linalg.eigh(keys.T @ keys).eigenvectors[:, -_KEY_DIMENSIONS:]
    _, neighbors = KDTree(keys).query(keys, min(_NEIGHBOR_COUNT, len(keys)), eps=2)
    pairs = []
    for start in range(0, len(spectra), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        queries, candidates = spectra[chunk], spectra[neighbors[chunk]]
        products = [np.einsum("nrh,nkrh->nkh", q, candidates) for q in (queries.conj(), queries)]
        # Zero padding interpolates the correlation between the sampled angles.
        correlations = 2 * fft.irfft(np.stack(products), 2 * _ANGLE_COUNT).max(axis=(0, 3))
        rows, columns = np.nonzero(correlations >= _MIN_CORRELATION)
        pairs.append(np.c_[start + rows, neighbors[start + rows, columns]])
    return np.concatenate(pairs)
