"""Renders a photo's images for the sheet: its thumbnail, finding crops and attention maps."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

from PIL import Image

from confabn.assessment import Assessment, Finding
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.overlay import encode_jpeg, render_heat_map
from confabn.photo import Region

_JPEG_QUALITY = 70
_MIN_VIEW_PIXELS, _MAX_VIEW_PIXELS = 256 * 192, 800 * 600
_MAX_DECODED_PIXELS = 50_000_000
_MIN_SCALE_RATIO = 1.5  # A crop is embedded only from this multiple of the thumbnail's scale.


@dataclass(frozen=True, slots=True)
class ImageBudget:
    """The pixels that one photo may add to a sheet, so that a large sheet opens quickly."""

    thumbnail_size: int
    """The maximum width and height of the thumbnail."""
    view_pixels: int
    """The total for all of the photo's crops."""

    @classmethod
    def from_photo_count(cls, photo_count: int) -> Self:
        thumbnail_size = 1024 if photo_count <= 150 else 768 if photo_count <= 500 else 512
        return cls(thumbnail_size, max(3 * _MIN_VIEW_PIXELS, 300_000_000 // photo_count))


def build_evidence(
    decoder: PhotoDecoder, assessments: Sequence[Assessment], budget: ImageBudget
) -> dict[str, Any]:
    """The `Evidence` of page/script/data.js, from one decode."""
    bounds = decoder.region
    thumbnail_scale = min(1.0, budget.thumbnail_size / max(bounds.width, bounds.height))
    # Interleave the models, so that each one's worst findings are within the budget.
    ranks = zip_longest(*(assessment.findings for assessment in assessments))
    views = {
        finding: _compute_view(finding, bounds) for rank in ranks for finding in rank if finding
    }
    scales = _select_crop_scales(list(views.values()), bounds, thumbnail_scale, budget)

    max_scale = max(scales.values(), default=thumbnail_scale)
    decoded = decoder.load(1, _scale_size(bounds, max_scale))
    detail_image = decoded.resize(*_scale_size(bounds, max_scale))
    thumbnail = decoded.resize(*_scale_size(bounds, thumbnail_scale)) if scales else detail_image

    def encode_crop(view: Region) -> str:
        if view not in scales:
            return ""
        x, y, width, height = _normalize_region(view, bounds)
        left, top = x * detail_image.width, y * detail_image.height
        right = min(1, x + width) * detail_image.width
        bottom = min(1, y + height) * detail_image.height
        crop_size, box = _scale_size(view, scales[view]), (left, top, right, bottom)
        return _encode_image(detail_image.resize(crop_size, Image.Resampling.BILINEAR, box))

    def serialize_finding(finding: Finding) -> dict[str, Any]:
        return {
            "view": _normalize_region(views[finding], bounds),
            "image": encode_crop(views[finding]),
            "centerlines": [
                [[round(x, 1), round(y, 1)] for x, y in centerline.points]
                for centerline in finding.centerlines
            ],
        }

    return {
        "image": _encode_image(thumbnail),
        "results": [
            {
                "heat": _encode_heat_map(assessment, budget),
                "findings": list(map(serialize_finding, assessment.findings)),
            }
            for assessment in assessments
        ],
    }


def _compute_view(finding: Finding, bounds: Region) -> Region:
    """The finding's region with a margin, at 4:3 where `bounds` allows."""
    x, y, width, height = finding.region
    padded_width = 1.25 * max(width, height * 4 / 3, 96)
    view_width = min(bounds.width, round(padded_width))
    view_height = min(bounds.height, round(padded_width * 3 / 4))
    left = min(max(bounds.x, x + (width - view_width) // 2), bounds.x + bounds.width - view_width)
    top = min(
        max(bounds.y, y + (height - view_height) // 2), bounds.y + bounds.height - view_height
    )
    return Region(left, top, view_width, view_height)


def _select_crop_scales(
    views: Sequence[Region], bounds: Region, thumbnail_scale: float, budget: ImageBudget
) -> dict[Region, float]:
    """The scale of each view that gets a crop of its own, in crop pixels per photo pixel."""
    pixels_per_view = budget.view_pixels / max(1, len(views))
    pixels_per_view = min(max(pixels_per_view, _MIN_VIEW_PIXELS), _MAX_VIEW_PIXELS)
    max_scale = min(1.0, math.sqrt(_MAX_DECODED_PIXELS / (bounds.width * bounds.height)))
    scales = {
        view: min(max_scale, math.sqrt(pixels_per_view / (view.width * view.height)))
        for view in views
    }
    candidates = [
        (view, scale)
        for view, scale in scales.items()
        if scale >= _MIN_SCALE_RATIO * thumbnail_scale
    ]
    return dict(candidates[: round(budget.view_pixels / pixels_per_view)])


def _scale_size(region: Region, scale: float) -> tuple[int, int]:
    return max(1, round(region.width * scale)), max(1, round(region.height * scale))


def _normalize_region(region: Region, bounds: Region) -> list[float]:
    x, y = (region.x - bounds.x) / bounds.width, (region.y - bounds.y) / bounds.height
    fractions = (x, y, region.width / bounds.width, region.height / bounds.height)
    return [round(fraction, 6) for fraction in fractions]


def _encode_heat_map(assessment: Assessment, budget: ImageBudget) -> str:
    # Upsample before coloring, as a browser would interpolate colors and not values.
    height, width = (
        min(max(length, 48), budget.thumbnail_size // 6)
        for length in assessment.attention_map.shape
    )
    return _encode_image(render_heat_map(assessment.attention_map, (width, height)).convert("RGB"))


def _encode_image(image: Image.Image) -> str:
    return encode_data_url("image/jpeg", encode_jpeg(image, _JPEG_QUALITY))


def encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
