"""Plans a photo's decoding from its header, so that the memory is reserved before it is used."""

from collections.abc import Sequence
from typing import NamedTuple

from confabn.grading.model import ModelInfo
from confabn.grading.scan.planning import ScanPlan
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, Region

OVERLAY_SIZE = 768


class DecodePass(NamedTuple):
    """One decode, for all the models that would each choose the same scale if requested alone.

    The scale changes the pixels, and an assessment must not depend on the other models requested.
    """

    decoder: PhotoDecoder
    input_size: int
    min_size: tuple[int, int]
    scan_plans: dict[int, ScanPlan]
    """By the model's index in the request."""


class DecodePlan(NamedTuple):
    passes: list[DecodePass]
    region: Region
    pixel_count: int
    decode_bytes: int
    """Needed until the views are built. The passes run in sequence, so this is their maximum."""
    view_bytes: int
    """Needed until the photo is graded."""
    extra_view_count: int
    """The most views beyond the first of each model."""

    @property
    def peak_bytes(self) -> int:
        return self.decode_bytes + self.view_bytes


def plan_decoding(
    photo: PhotoInput, models: Sequence[ModelInfo], max_pixels: int, scan: bool, overlay: bool
) -> DecodePlan:
    decoder = PhotoDecoder(photo, max_pixels)
    region = decoder.region
    plans_by_scale: dict[int, dict[int, ScanPlan]] = {}
    for index, model in enumerate(models):
        plan = model.plan_scan((region.width, region.height), enabled=scan)
        scale = decoder.get_scale(plan.input_size, plan.min_size)
        plans_by_scale.setdefault(scale, {})[index] = plan

    passes: list[DecodePass] = []
    decode_bytes = view_bytes = extra_view_count = 0
    for plans_by_index in plans_by_scale.values():
        if passes:  # A decoder can load only once.
            decoder = PhotoDecoder(photo, max_pixels)
        input_size = width = height = retained_bytes = 0
        for plan in plans_by_index.values():
            input_size = max(input_size, plan.input_size)
            width, height = max(width, plan.min_size[0]), max(height, plan.min_size[1])
            retained_bytes += plan.retained_bytes
            view_bytes += 3 * plan.max_view_count * plan.input_size**2
            extra_view_count += plan.max_view_count - 1
        pass_bytes = decoder.estimate_memory(input_size, (width, height))
        retained_bytes = min(retained_bytes, pass_bytes)  # It is part of them, but lives longer.
        decode_bytes = max(decode_bytes, pass_bytes - retained_bytes)
        view_bytes += retained_bytes + 4 * OVERLAY_SIZE**2 * overlay
        passes.append(DecodePass(decoder, input_size, (width, height), plans_by_index))
    return DecodePlan(
        passes, region, decoder.pixel_count, decode_bytes, view_bytes, extra_view_count
    )
