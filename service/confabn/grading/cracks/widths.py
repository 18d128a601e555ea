"""Measures a crack's width at full resolution, as a robust maximum along it."""

import numpy as np
from scipy import ndimage

from confabn.array_types import Numbers, Pixels
from confabn.grading.cracks.centerlines import Branch, TracedCrack
from confabn.grading.cracks.profiles import TYPICAL_DEPTH, Stations, fit_width, measure_sections

_MAX_STATIONS = 6000
"""The number of profiles in a photo, above which they are spaced further apart."""
_MIN_WINDOW, _WINDOW_WIDTHS = 80, 5
"""A width counts if it holds for half of a window of this many pixels, and this many widths."""


def measure_widths(luminance: Pixels, cracks: list[TracedCrack]) -> list[float]:
    """In pixels. A width is 0 if no dark line is found along the centerline."""
    total_length = sum(branch.length for crack in cracks for branch in crack.branches)
    min_step = max(2, total_length / _MAX_STATIONS)
    widths = []
    for crack in cracks:
        longest, *others = crack.branches
        max_width = _measure_branch(luminance, longest, min_step)
        for branch in others:  # Most of a short branch lies in its junction.
            if branch.length > _MIN_WINDOW:
                width = _measure_branch(luminance, branch, min_step)
                if max_width < width < branch.length / _WINDOW_WIDTHS / 2:
                    max_width = width
        widths.append(max_width)
    return widths


def _measure_branch(luminance: Pixels, branch: Branch, min_step: float) -> float:
    """The first pass locates the crack, and the second fits each profile's length to it."""
    distances, step = branch.distances, min(min_step, branch.length / 4)
    x, y, scales = (
        np.interp(np.arange(0, distances[-1], step), distances, column)
        for column in (*branch.positions.T, branch.scales)
    )
    scale = float(np.median(branch.scales)) / step
    radii = 4 + 6 * _filter_median(scales, 12 * scale)
    sections = measure_sections(luminance, _make_stations(np.stack([x, y], 1), radii, 2 * scale))

    widths = _filter_median(sections.widths, 12 * scale)
    smoothing = max(2, float(np.median(widths)) / 2) / step
    stations = _make_stations(sections.centers, 5 + 1.25 * widths, smoothing)
    centers, widths, depths = measure_sections(luminance, stations)

    # A pale stretch looks wide through blur and noise, so it is discounted.
    window = _find_widest_window(widths * np.minimum(1, depths / TYPICAL_DEPTH), widths, step)
    apparent_width = float(np.median(widths[window]))
    if apparent_width <= 0:
        return 0.0
    widest = Stations(centers[window], stations.normals[window], stations.radii[window])
    return fit_width(luminance, widest, apparent_width)


def _make_stations(centers: Numbers, radii: Numbers, smoothing: float) -> Stations:
    """`smoothing` is the standard deviation, in stations, for the centerline's direction."""
    tangents = ndimage.gaussian_filter1d(np.gradient(centers, axis=0), smoothing, axis=0)
    tangents /= np.hypot(*tangents.T)[:, None] + 1e-9
    return Stations(centers, tangents[:, ::-1] * (-1, 1), radii)


def _find_widest_window(openings: Numbers, widths: Numbers, step: float) -> slice:
    """The window with the greatest median of `openings`. No pit or junction can fill half of it."""
    half = max(3, int(_MIN_WINDOW / step / 2))
    while 2 * half < len(widths):
        start = int(_filter_median(openings, 2 * half)[half:-half].argmax())
        window = slice(start, start + 2 * half + 1)
        if _WINDOW_WIDTHS * np.median(widths[window]) <= 2 * half * step:
            return window
        half = half * 3 // 2
    return slice(None)


def _filter_median(values: Numbers, window: float) -> Numbers:
    return ndimage.median_filter(values, min(int(window), len(values) - 1) | 1, mode="reflect")
