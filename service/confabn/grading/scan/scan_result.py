"""The outputs of all the views of one photo."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from confabn.grading.scan.planning import SINGLE_VIEW
from confabn.grading.scan.view_results import Maps, ViewResult, build_view_maps, merge_maps
from confabn.imaging.margins import resize_mask
from confabn.imaging.views import Layout


class ScanResult(NamedTuple):
    layout: Layout
    first: ViewResult
    tiles: list[ViewResult]
    zooms: list[ViewResult]
    mask: Image.Image | None = None
    """255 over data, in the frame of the views' boxes. None if the data fills that frame."""
    is_hazy: bool = False
    lacks_color: bool = False
    """Whether the photo is grayscale and the model requires color."""

    @property
    def extra_views(self) -> list[ViewResult]:
        return self.tiles + self.zooms

    def build_maps(self) -> Maps:
        if self.layout == SINGLE_VIEW:
            maps = build_view_maps(self.first)
        else:
            size = self.layout.get_canvas_size(len(self.first.saliency))
            maps = merge_maps(self.first, self.tiles, self.zooms, size)
        if self.mask is None:
            return maps
        data = resize_mask(self.mask, maps.attention.shape[::-1])
        return Maps(maps.attention * data, np.where(data, maps.priority, -1), maps.levels)
