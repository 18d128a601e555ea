"""Samples the brightness across a crack, and derives a width from it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from confabn.array_types import Numbers, Pixels

_OFFSETS = np.linspace(-1, 1, 33, dtype=np.float32)
"""A profile's samples, as fractions of its radius."""
_MIDDLE = len(_OFFSETS) // 2
_BACKGROUND_SAMPLES = 4
_MIN_DEPTH = 0.04
TYPICAL_DEPTH = 0.6
"""The fraction of the surface's brightness that an open crack removes, before any blur."""
_DEPTH_DEVIATION = 0.2
_MIN_OPEN_DEPTH = 0.22
"""A paler band is a stain around a thinner crack, and its width is reduced in proportion."""
_PROFILE_ERROR = 0.02
"""How far a real profile departs from a blurred slot's, as a fraction of its depth."""
_INDEPENDENT_SAMPLES = 8
"""How many of a profile's samples count as separate evidence against the prior."""
_BLURS = np.linspace(0.5, 2.3, 13)
"""Standard deviations in pixels, which include the interpolation's own blur."""
_WIDTH_FRACTIONS = np.linspace(0.15, 1.1, 39)


class Stations(NamedTuple):
    """The lines across a crack on which it is sampled."""

    centers: Numbers
    normals: Numbers
    radii: Numbers


class Sections(NamedTuple):
    """Each station's profile, measured on its own."""

    centers: Numbers
    widths: Numbers
    """At half the depth. 0 where there is no dark line."""
    depths: Numbers
    """The fraction of the surface's brightness that is missing in the middle."""


def measure_sections(luminance: Pixels, stations: Stations) -> Sections:
    profiles, reach = _sample_profiles(luminance, stations), _MIDDLE // 3
    darkest = profiles[:, _MIDDLE - reach : _MIDDLE + reach + 1].argmin(axis=1) + _MIDDLE - reach
    right, right_depths = _find_edges(profiles, darkest)
    left, left_depths = _find_edges(profiles[:, ::-1], 2 * _MIDDLE - darkest)
    spacing = np.where(np.minimum(left_depths, right_depths) > _MIN_DEPTH, stations.radii, 0)
    right, left = (right / _MIDDLE - 1) * spacing, (1 - left / _MIDDLE) * spacing
    centers = stations.centers + ((left + right) / 2)[:, None] * stations.normals
    return Sections(centers, right - left, (left_depths + right_depths) / 2)


def fit_width(luminance: Pixels, stations: Stations, apparent_width: float) -> float:
    """Returns the width of the slot that, once blurred, best matches the median profile.

    Blur makes a thin crack wider and paler. Where the profile's shape can't tell a thin, dark
    crack from a wider, paler one, the prior on the depth decides.
    """
    radius = 3 + apparent_width
    radii = np.full(len(stations.centers), radius)
    profile = np.median(_sample_profiles(luminance, stations._replace(radii=radii)), axis=0)
    background = np.linspace(profile[:2].mean(), profile[-2:].mean(), len(profile)) + 1
    darkness = 1 - (profile + 1) / background

    widths = apparent_width * _WIDTH_FRACTIONS[:, None, None]
    offsets, blurs = radius * _OFFSETS, _BLURS[:, None] * max(1, apparent_width / 12)
    slots = special.ndtr((offsets + widths / 2) / blurs) - special.ndtr(
        (offsets - widths / 2) / blurs
    )
    slots -= slots.mean(axis=2, keepdims=True)
    darkness -= darkness.mean()
    depths = slots @ darkness / (slots**2).sum(axis=2)
    errors = ((depths[..., None] * slots - darkness) ** 2).mean(axis=2)
    variance = (_PROFILE_ERROR * np.ptp(darkness)) ** 2 + errors.min() + 1e-9
    costs = (
        _INDEPENDENT_SAMPLES * errors / variance
        + ((depths - TYPICAL_DEPTH) / _DEPTH_DEVIATION) ** 2
    )
    weights = np.exp((costs.min() - costs) / 2)
    openings = widths[..., 0] * np.clip(depths / _MIN_OPEN_DEPTH, 0, 1)
    return float(np.average(openings, weights=weights))


def _sample_profiles(luminance: Pixels, stations: Stations) -> Numbers:
    centers, normals, radii = stations
    samples = centers[:, None] + (radii[:, None] * _OFFSETS)[..., None] * normals[:, None]
    coordinates = samples.transpose(2, 0, 1)[::-1]
    return ndimage.map_coordinates(luminance, coordinates, np.float32, order=1, mode="nearest")


def _find_edges(profiles: Numbers, starts: Numbers) -> tuple[Numbers, Numbers]:
    """Returns the index at which each profile has risen halfway from `starts`, and its depth."""
    rows = np.arange(len(profiles))
    floors, backgrounds = profiles[rows, starts], profiles[:, -_BACKGROUND_SAMPLES:].mean(axis=1)
    halves = (backgrounds + floors) / 2
    is_outside = (profiles > halves[:, None]) & (np.arange(len(_OFFSETS)) > starts[:, None])
    outside = is_outside.argmax(axis=1)
    outer, inner = profiles[rows, outside], profiles[rows, outside - 1]
    edges = outside - (outer - halves) / np.maximum(outer - inner, 1e-6)
    return edges, (backgrounds - floors) / (backgrounds + 1)
