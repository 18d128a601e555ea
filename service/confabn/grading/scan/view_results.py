"""The outputs for each view of a photo, and the whole-photo maps that are merged from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from confabn.array_types import Floats
from confabn.checkpoints.outputs import Outputs
from confabn.imaging.views import RelativeBox


class ViewResult(NamedTuple):
    box: RelativeBox
    outputs: Outputs
    """With a batch size of 1."""
    probabilities: tuple[float, ...]
    """`outputs.p_per` as Python floats."""

    @property
    def level(self) -> int:
        return self.probabilities.index(max(self.probabilities))

    @property
    def worst_probability(self) -> float:
        return min(1.0, self.probabilities[-1])

    def get_tail_probability(self, level: int) -> float:
        """The probability of `level` or a more severe one."""
        return min(1.0, float(self.outputs.p_per[0, level:].sum()))

    @property
    def saliency(self) -> Floats:
        """h×w: each cell's probability of the worst level. Format 1 has only the attention map."""
        return self.outputs.attention_map[0, -1]


class Maps(NamedTuple):
    """Grids of one shape over the whole photo."""

    attention: Floats
    priority: Floats
    """Ranks the cells: the view's probability of the worst level, scaled by relative saliency."""
    levels: Floats
    """Each cell's level, which is never worse than that of its view."""


def split_outputs(boxes: Sequence[RelativeBox], outputs: Outputs) -> list[ViewResult]:
    results = []
    for index, box in enumerate(boxes):
        row = Outputs(*[column[index : index + 1] for column in outputs])
        results.append(ViewResult(box, row, tuple(row.p_per[0].tolist())))
    return results


def build_view_maps(view: ViewResult) -> Maps:
    channels, saliency = view.outputs.attention_map[0], view.saliency
    if len(channels) > 1:
        levels = np.minimum(channels[1:].argmax(axis=0), view.level).astype(np.float32)
    else:
        levels = np.full_like(saliency, view.level)
    priority = view.worst_probability * saliency / (saliency.max() + 1e-12)
    return Maps(channels[0], priority, levels)


def merge_maps(
    first: ViewResult,
    tiles: Sequence[ViewResult],
    zooms: Sequence[ViewResult],
    size: tuple[int, int],
) -> Maps:
    """Returns maps of `size` (width, height), with tiles and then zooms over the first view."""
    merged = Maps(*(resize_grid(grid, size) for grid in build_view_maps(first)))
    for tile in tiles:
        # Among many tiles some cell is always high, so weight by the probability of distress.
        tile_maps, weight = build_view_maps(tile), tile.get_tail_probability(1)
        _paste_maps(merged, tile_maps._replace(attention=tile_maps.attention * weight), tile.box)
    for zoom in sorted(zooms, key=lambda view: view.worst_probability):
        cells = zoom.box.get_slices(merged.attention.shape)
        background = merged.attention[cells].copy()
        _paste_maps(merged, build_view_maps(zoom), zoom.box)
        # A zoom lacks context, so it is averaged with the wider views.
        merged.attention[cells] = (merged.attention[cells] + background) / 2
    return merged


def _paste_maps(target: Maps, source: Maps, box: RelativeBox) -> None:
    for grid, values in zip(target, source, strict=True):
        cells = grid[box.get_slices(grid.shape)]
        cells[...] = resize_grid(values, (cells.shape[1], cells.shape[0]))


def resize_grid(grid: Floats, size: tuple[int, int]) -> Floats:
    """Returns a new array of `size` (width, height)."""
    if grid.shape[::-1] == size:
        return grid.copy()
    return np.array(Image.fromarray(grid).resize(size, Image.Resampling.BILINEAR))
