"""Plans a model's views of a photo, and their memory, from the photo's size alone."""

import math
from typing import NamedTuple

from confabn.checkpoints.card import ModelCard
from confabn.imaging.views import Layout

SINGLE_VIEW = Layout(1, 1, 1, 1)
"""One view of the whole photo, with no tiles or zooms."""

_MIN_RESOLUTION = 0.85  # Upscaling a view slightly saves many JPEGs a decode of 4× the pixels.


class ScanPlan(NamedTuple):
    layout: Layout
    input_size: int
    min_size: tuple[int, int]
    """The upright width and height to decode."""
    max_view_count: int
    retained_bytes: int
    """An upper bound on the decoded image that is kept for zooms, in addition to the views."""


def plan_scan(size: tuple[int, int], card: ModelCard, *, enabled: bool = True) -> ScanPlan:
    layout = compute_layout(size, card) if enabled else SINGLE_VIEW
    width, height = layout.get_canvas_size(card.input_size)
    return ScanPlan(
        layout,
        card.input_size,
        min_size=(int(_MIN_RESOLUTION * width), int(_MIN_RESOLUTION * height)),
        max_view_count=1 + len(layout.tiles) + layout.can_zoom * card.scan.zooms,
        retained_bytes=4 * min(layout.get_max_canvas_pixels(card.input_size), math.prod(size)),
    )


def compute_layout(size: tuple[int, int], card: ModelCard) -> Layout:
    layout = Layout.from_size(size, card.input_size, card.scan.tile_side, card.scan.max_tiles)
    return layout if card.scan.zooms else layout._replace(zoom_factor_x=1, zoom_factor_y=1)


def fit_layout(size: tuple[int, int], limit: Layout, card: ModelCard) -> Layout:
    """The layout for data of `size`, with no more views than the whole photo's `limit`."""
    max_tiles = limit.columns * limit.rows
    layout = Layout.from_size(size, card.input_size, card.scan.tile_side, max_tiles)
    return layout if limit.can_zoom else layout._replace(zoom_factor_x=1, zoom_factor_y=1)
