"""Cuts one photo's views: the whole photo, tiles, then zooms on its worst cells."""

from collections.abc import Callable
from typing import Self

import numpy as np

from confabn.array_types import Floats, Pixels
from confabn.assessment import Assessment
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.outputs import Outputs
from confabn.grading.haze import detect_haze
from confabn.grading.scan.aggregation import assess_scan
from confabn.grading.scan.placement import locate_data, project_assessment
from confabn.grading.scan.planning import fit_layout
from confabn.grading.scan.scan_result import ScanResult
from confabn.grading.scan.view_results import ViewResult, resize_grid, split_outputs
from confabn.imaging.decoding import DecodedImage
from confabn.imaging.margins import resize_mask
from confabn.imaging.monochrome import is_monochrome
from confabn.imaging.views import (
    Layout,
    RelativeBox,
    make_zoom_canvas,
    render_tiles,
    render_zoom,
    select_tiles,
)
from confabn.photo import Region

_ACHROMATIC_DISTRESS_TYPES = frozenset({"crack", "cracks", "cracking"})


class Scanner:
    """One model's scan of one photo, in the steps of `run`. It retains only what zooms need."""

    def __init__(
        self, image: DecodedImage, region: Region, layout: Layout, card: ModelCard
    ) -> None:
        """`image` shows `region` of the upright photo. The views exclude its no-data margins."""
        self._card, self._region, self._data_region = card, region, locate_data(image, region)
        if self._data_region != region:
            layout = fit_layout((self._data_region.width, self._data_region.height), layout, card)
        size, surface = card.input_size, image.exclude_margins()
        self._layout, self._mask = layout, surface.mask
        tile_boxes = select_tiles(layout, surface.mask)
        self._boxes = [RelativeBox(), *tile_boxes]
        """The boxes of the views whose outputs are pending."""
        self._first_views = [
            surface.render_view(size),
            *render_tiles(surface, layout, tile_boxes, size),
        ]
        self._lacks_color = requires_color(card) and is_monochrome(self._first_views[0])
        self._is_hazy = detect_haze(self._first_views[0], card)
        self._zoom_canvas = make_zoom_canvas(surface, layout, size) if layout.can_zoom else None
        self._result: ScanResult | None = None

    @property
    def result(self) -> ScanResult:
        assert self._result is not None
        return self._result

    @property
    def view_count(self) -> int:
        return 1 + len(self.result.tiles) + len(self.result.zooms)

    @property
    def needs_zooms(self) -> bool:
        """False at the worst level, which no zoom could raise."""
        return (
            self._zoom_canvas is not None and self.result.first.level < len(self._card.levels) - 1
        )

    def run(self, infer: Callable[[list[Pixels]], Outputs]) -> Self:
        """The whole scan, for a caller with no event loop."""
        self.add_outputs(infer(self.take_first_views()))
        if self.needs_zooms:
            self.add_outputs(infer(self.build_zoom_views()))
        return self

    def take_first_views(self) -> list[Pixels]:
        """The whole photo, then its tiles. The scanner keeps no reference to them."""
        views, self._first_views = self._first_views, []
        return views

    def add_outputs(self, outputs: Outputs) -> None:
        """`outputs` has a row for each of the views that were last returned."""
        results = split_outputs(self._boxes, outputs)
        if self._result is None:
            self._result = ScanResult(
                self._layout,
                results[0],
                results[1:],
                [],
                self._mask,
                self._is_hazy,
                self._lacks_color,
            )
        else:
            self._result = self._result._replace(zooms=results)

    def build_zoom_views(self) -> list[Pixels]:
        canvas, self._zoom_canvas = self._zoom_canvas, None
        assert canvas is not None
        saliency = _merge_saliency(self.result.first, self.result.tiles, self._layout)
        if self._mask:
            saliency[~resize_mask(self._mask, saliency.shape[::-1])] = -1
        config = self._card.scan
        self._boxes = _select_zoom_boxes(saliency, self._layout, config.zooms, config.zoom_from)
        return [render_zoom(canvas, box, self._card.input_size) for box in self._boxes]

    def build_assessment(self, model_name: str, model_version: str) -> Assessment:
        assessment = assess_scan(
            self.result, self._data_region, self._card, model_name, model_version
        )
        return project_assessment(assessment, self._mask, self._data_region, self._region)


def requires_color(card: ModelCard) -> bool:
    """If the card has no measurement, only a model of cracks is trusted without color."""
    if card.requires_color is None:
        return card.distress_type.casefold() not in _ACHROMATIC_DISTRESS_TYPES
    return card.requires_color


def _merge_saliency(first: ViewResult, tiles: list[ViewResult], layout: Layout) -> Floats:
    """The maximum of the first view's and the tiles', as a defect may straddle two tiles."""
    size = len(first.saliency)
    saliency = resize_grid(first.saliency, (layout.columns * size, layout.rows * size))
    for tile in tiles:
        cells = saliency[tile.box.get_slices(saliency.shape)]
        np.maximum(cells, tile.saliency, out=cells)
    return saliency


def _select_zoom_boxes(
    saliency: Floats, layout: Layout, max_count: int, min_fraction: float
) -> list[RelativeBox]:
    """Centered on the highest peaks, none of which lies in an earlier box."""
    boxes: list[RelativeBox] = []
    threshold = min_fraction * saliency.max()
    row_count, column_count = saliency.shape
    while not boxes or (len(boxes) < max_count and saliency.max() >= threshold):
        row, column = divmod(int(saliency.argmax()), column_count)
        boxes.append(layout.get_zoom_box((column + 0.5) / column_count, (row + 0.5) / row_count))
        saliency[boxes[-1].get_slices(saliency.shape)] = -1
    return boxes
