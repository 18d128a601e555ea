"""Detects no-data margins: the transparent, black or white area around an orthomosaic.

Black and white also occur in photos, as shadow, sky and holes. They count as a margin only if they
reach a corner, are perfectly flat, and end at a sharp and smooth boundary.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It imports a submodule on first use, and most photos need none.
from numpy.typing import NDArray
from PIL import Image, ImageChops

from confabn.array_types import Pixels
from confabn.imaging.orientation import Box

Mask = NDArray[np.bool_]

GRID_SIZE = 512
"""Margins are detected on a grid of at most this many cells per axis."""

_MIN_MARGIN_FRACTION = 0.01
_MIN_DATA_FRACTION, _MIN_DATA_PIXELS = 0.02, 64  # Less area, or a smaller width, is a sliver.
_MIN_GAP_FRACTION = 0.05  # A smaller enclosed transparent area may be a hole in the surface.
# In 8-bit steps from pure black or white:
_FILL_TOLERANCE = 2  # JPEG quantization shifts a flat area by up to this.
_RINGING_TOLERANCE = 6
_MIN_BOUNDARY_CONTRAST = 12
_MIN_STEP_RATIO = 0.6  # Of the signal at the boundary to the signal further inside.
_MIN_FLAT_FRACTION = 0.97
_MAX_ROUGHNESS = 0.3
_MIN_WHITE_PERIMETER = 0.9
_RINGING_PIXELS = 8  # One JPEG block.


class Footprint(NamedTuple):
    """The part of an image that holds data, in the image's stored orientation."""

    box: Box
    """The bounding box of the data, in pixels."""
    mask: Image.Image | None
    """Spans `box`: 255 over data and 0 elsewhere. None if the data fills `box`."""


def find_alpha_footprint(alpha: Image.Image) -> Footprint | None:
    """Return the footprint of an image with this alpha channel, or None if it has no margin."""
    grid = _sample_signal(alpha, (0, 0, *alpha.size), _get_grid_size(alpha), fill=0)
    labels, _ = scipy.ndimage.label(grid <= grid.max() // 2)
    is_margin = np.bincount(labels.ravel()) >= _MIN_GAP_FRACTION * labels.size
    is_margin[_get_perimeter(labels)] = True
    is_margin[0] = False
    data = ~is_margin[labels]
    return _build_footprint(alpha, 0, data, grid) if _is_usable(data, alpha) else None


def find_fill_footprint(image: Image.Image) -> Footprint | None:
    """Return the footprint of an image with a black or white margin, or else None."""
    for fill in _find_corner_fills(image):
        grid = _sample_signal(image, (0, 0, *image.size), _get_grid_size(image), fill)
        data = _segment_data(grid)
        if not (_is_usable(data, image) and _is_synthetic_margin(grid, data)):
            continue
        footprint = _build_footprint(image, fill, data, grid)
        if fill == 0 or not _may_be_sky(footprint, data, image.size):
            return footprint
    return None


def estimate_detection_bytes(size: tuple[int, int]) -> int:
    """Return an upper bound on the working memory to find the footprint of an image of `size`."""
    return 20 * min(size[0], GRID_SIZE) * min(size[1], GRID_SIZE)


def resize_mask(mask: Image.Image, size: Sequence[int]) -> Mask:
    """Return which cells of a grid of `size` lie mostly over the data of `mask`."""
    coverage = np.asarray(mask.resize(list(size), Image.Resampling.BOX))
    return coverage > coverage.max() // 2  # A strip narrower than a cell still keeps its cells.


def erode_mask(mask: Mask, radius: int) -> Mask:
    """Erode by a square of `radius`. The array's edges do not erode."""
    # Shifted ANDs are about 20 times as fast as ndimage.minimum_filter.
    eroded = mask.copy()
    for view in eroded, eroded.T:
        for shift in _get_doubling_shifts(radius):
            previous = view.copy("K")
            view[shift:] &= previous[:-shift]
            view[:-shift] &= previous[shift:]
    return eroded


def _contains_rectangle(mask: Mask, shape: Sequence[int]) -> bool:
    """Return whether a rectangle of `shape` fits entirely within the true cells of `mask`."""
    for length in shape:
        for shift in _get_doubling_shifts(length - 1):
            mask = mask[shift:] & mask[:-shift]
        mask = mask.T
    return bool(mask.any())


def _get_doubling_shifts(total: int) -> list[int]:
    """Return 1, 2, 4 and so on, with the last value reduced so that they sum to `total`."""
    return [min(1 << bit, total + 1 - (1 << bit)) for bit in range(total.bit_length())]


def _find_corner_fills(image: Image.Image) -> list[int]:
    """Return the values, 0 or 255, that may fill a margin. This rules out most photos."""
    pixels = image.load()
    if pixels is None or min(image.size) < _MIN_DATA_PIXELS:
        return []
    corners = [pixels[0, 0], pixels[-1, 0], pixels[-1, -1], pixels[0, -1]]
    mode = image.mode
    fills = [_classify_pixel(pixel, mode) for pixel in corners]
    candidates = [0] if 0 in fills else []
    if fills.count(255) >= 3:  # A white margin spans at least two edges.
        candidates.append(255)
    return candidates


def _classify_pixel(pixel: float | tuple[int, ...], mode: str) -> int | None:
    """Return 0 for black, 255 for white and None for any other color."""
    channels: Sequence[float] = pixel if isinstance(pixel, tuple) else (pixel,)
    if mode == "CMYK":
        channels = [(255 - ink) * (255 - channels[3]) // 255 for ink in channels[:3]]
    if max(channels) <= _FILL_TOLERANCE:
        return 0
    return 255 if min(channels) >= 255 - _FILL_TOLERANCE else None


def _get_grid_size(image: Image.Image) -> tuple[int, int]:
    return min(image.width, GRID_SIZE), min(image.height, GRID_SIZE)


def _sample_signal(image: Image.Image, box: Box, size: tuple[int, int], fill: int) -> Pixels:
    """Return the distance of luma from `fill`, point-sampled from `box` on a grid of `size`."""
    luma = image.resize(size, Image.Resampling.NEAREST, box).convert("L")
    return np.asarray(ImageChops.invert(luma) if fill else luma)


def _segment_data(grid: Pixels) -> Mask:
    """Return the cells outside the areas of fill that are connected to the grid's perimeter."""
    labels, count = scipy.ndimage.label(grid <= _RINGING_TOLERANCE)
    is_margin = np.zeros(count + 1, bool)
    is_margin[_get_perimeter(labels)] = True
    is_margin[0] = False
    return _open_mask(~is_margin.take(labels), 1)  # Opening removes the specks from ringing.


def _is_usable(data: Mask, image: Image.Image) -> bool:
    """Return whether there is a margin to exclude, and more than a sliver of data inside it."""
    if not _MIN_DATA_FRACTION <= np.count_nonzero(data) / data.size <= 1 - _MIN_MARGIN_FRACTION:
        return False
    lengths = zip(data.shape, image.size[::-1], strict=True)
    window = [math.ceil(_MIN_DATA_PIXELS * cells / pixels) for cells, pixels in lengths]
    return _contains_rectangle(data, window)


def _is_synthetic_margin(grid: Pixels, data: Mask) -> bool:
    """Return whether the area outside `data` was filled by software, not clipped by exposure."""
    interior = grid[erode_mask(~data, _RINGING_PIXELS)]
    if not interior.size:
        interior = grid[~data]
    counts = np.bincount(interior)[: _FILL_TOLERANCE + 1]
    if counts.max() < _MIN_FLAT_FRACTION * interior.size:
        return False
    surface = grid[erode_mask(data, 2)]
    if np.bincount(surface, minlength=1).max() >= _MIN_FLAT_FRACTION * surface.size:
        return False  # Data as flat as the fill is a graphic, not a photo of a surface.
    # Clipping fades out through values near the fill, along a contour of the surface's texture.
    boundary, inside = _get_contour(data, 2), _get_contour(data, 8)
    if not inside.any() or np.median(grid[boundary]) < _MIN_STEP_RATIO * np.median(grid[inside]):
        return False
    if np.percentile(grid[boundary], 40) < _MIN_BOUNDARY_CONTRAST:
        return False
    smoothed = scipy.ndimage.uniform_filter(data.astype(np.float32), 9, mode="nearest") > 0.5
    return bool(np.count_nonzero(smoothed != data) <= _MAX_ROUGHNESS * np.count_nonzero(boundary))


def _may_be_sky(footprint: Footprint, data: Mask, size: tuple[int, int]) -> bool:
    """Overexposed sky is flat and sharply bounded too, and can span one edge along a girder."""
    if footprint.mask:
        return bool(_get_perimeter(~data).mean() < _MIN_WHITE_PERIMETER)
    return bool(np.count_nonzero(np.not_equal(footprint.box, (0, 0, *size))) < 2)


def _build_footprint(image: Image.Image, fill: int, data: Mask, grid: Pixels) -> Footprint:
    rows, columns = np.flatnonzero(data.any(1)), np.flatnonzero(data.any(0))
    cell_width, cell_height = image.width / data.shape[1], image.height / data.shape[0]
    outer = (
        int(columns[0] * cell_width),
        int(rows[0] * cell_height),
        min(image.width, math.ceil((columns[-1] + 1) * cell_width)),
        min(image.height, math.ceil((rows[-1] + 1) * cell_height)),
    )
    left, top, right, bottom = (_refine_edge(image, fill, outer, edge) for edge in range(4))
    cells = np.s_[
        round(top / cell_height) : round(bottom / cell_height),
        round(left / cell_width) : round(right / cell_width),
    ]
    # Dark surface that adjoins a black margin is segmented with it, but is not flat.
    margin = _open_mask(~data[cells], 1)
    flat_count = np.count_nonzero(grid[cells][margin] <= _FILL_TOLERANCE)
    if flat_count < max(0.7 * np.count_nonzero(margin), 0.002 * margin.size):
        return Footprint((left, top, right, bottom), None)
    # Erosion excludes the cells that mix data with fill.
    mask = erode_mask(data[cells], 2).astype(np.uint8) * 255
    return Footprint((left, top, right, bottom), Image.fromarray(mask))


def _refine_edge(image: Image.Image, fill: int, box: Box, edge: int) -> int:
    """Return `box[edge]`, moved to the exact pixel if a straight boundary runs along it."""
    axis, is_end = edge % 2, edge >= 2
    length = image.size[axis]
    if box[edge] in (0, length):
        return box[edge]
    radius = min(
        math.ceil(2 * length / GRID_SIZE) + _RINGING_PIXELS, (box[axis + 2] - box[axis]) // 4
    )
    start, stop = max(0, box[edge] - radius), min(length, box[edge] + radius)
    if axis:
        band = _sample_signal(image, (box[0], start, box[2], stop), (128, stop - start), fill)
    else:
        band = _sample_signal(image, (start, box[1], stop, box[3]), (stop - start, 128), fill).T
    profile = np.median(band[::-1] if is_end else band, axis=1)  # From outside to inside.
    if profile[-1] <= _RINGING_TOLERANCE:
        return box[edge]
    offset = int(np.argmax(profile >= 0.75 * profile[-1]))
    return stop - offset if is_end else start + offset


def _get_contour(mask: Mask, depth: int) -> Mask:
    """Return the cells that lie `depth` cells inside the boundary of `mask`."""
    return erode_mask(mask, depth) & ~erode_mask(mask, depth + 1)


def _open_mask(mask: Mask, radius: int) -> Mask:
    return ~erode_mask(~erode_mask(mask, radius), radius)


def _get_perimeter[T: np.generic](grid: NDArray[T]) -> NDArray[T]:
    return np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
