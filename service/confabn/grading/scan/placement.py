"""Relates the data of a photo with no-data margins to the whole photo's coordinates."""

from dataclasses import replace

import numpy as np
from PIL import Image

from confabn.array_types import Floats
from confabn.assessment import Assessment
from confabn.imaging.decoding import DecodedImage
from confabn.imaging.margins import resize_mask
from confabn.photo import Region

_MAX_MAP_SIZE = 256


def locate_data(image: DecodedImage, region: Region) -> Region:
    """Return the data's bounding box in the upright photo, of which `image` shows `region`."""
    data = image.data_region
    if data is None:
        return region
    x_scale, y_scale = region.width / image.size[0], region.height / image.size[1]
    left, right = round(data.x * x_scale), round((data.x + data.width) * x_scale)
    top, bottom = round(data.y * y_scale), round((data.y + data.height) * y_scale)
    return Region(region.x + left, region.y + top, right - left, bottom - top)


def project_assessment(
    assessment: Assessment, mask: Image.Image | None, data: Region, region: Region
) -> Assessment:
    """Convert an assessment of the box `data`, which `mask` spans, to one of `region`."""
    attention_map = assessment.attention_map
    if mask:
        data_fraction = float(resize_mask(mask, attention_map.shape[::-1]).mean())
        assessment = replace(assessment, extent=min(1.0, assessment.extent / data_fraction))
    if data == region:
        return assessment
    return replace(assessment, attention_map=_embed_map(attention_map, data, region))


def _embed_map(attention_map: Floats, data: Region, region: Region) -> Floats:
    """Return a map that spans `region`: `attention_map` over `data`, and 0 elsewhere."""
    row_count, rows = _fit_axis(len(attention_map), data.y - region.y, data.height, region.height)
    column_count, columns = _fit_axis(
        attention_map.shape[1], data.x - region.x, data.width, region.width
    )
    embedded = np.zeros((row_count, column_count), np.float32)
    size = (columns.stop - columns.start, rows.stop - rows.start)
    resized = Image.fromarray(attention_map).resize(size, Image.Resampling.NEAREST)
    embedded[rows, columns] = np.asarray(resized)
    return embedded


def _fit_axis(cell_count: int, offset: int, length: int, total_length: int) -> tuple[int, slice]:
    """Return the whole map's cell count along an axis, and the cells that the data covers."""
    total = max(cell_count, min(_MAX_MAP_SIZE, round(cell_count * total_length / length)))
    start = min(total - 1, round(offset * total / total_length))
    return total, slice(start, max(start + 1, round((offset + length) * total / total_length)))
