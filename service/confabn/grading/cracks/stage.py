"""The pipeline's second stage, for a photo in which a crack model has findings.

It decodes the photo again, so a photo without a crack neither keeps nor decodes full resolution.
"""

from dataclasses import replace
from typing import NamedTuple

from confabn.assessment import Assessment
from confabn.checkpoints.card import ModelCard
from confabn.grading.cracks.width_classes import grade_widths
from confabn.imaging.crack_overlay import annotate_overlay
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import MIB, PhotoInput, WidthLimits

MAX_WORKING_PIXELS = 4_500_000
"""A larger photo is downscaled to find centerlines. Widths are measured at full resolution."""
_MIN_SUSPECT_ATTENTION = 0.3
"""A photo that is graded sound, and whose map stays below this, shows nothing to trace."""
_BYTES_PER_WORKING_PIXEL, _OVERHEAD_BYTES = 64, 12 * MIB


class TracingPlan(NamedTuple):
    decoder: PhotoDecoder | None
    """None if the photo can't be traced within the memory limit at any scale."""
    scale: int
    """The decoder's downscaling factor: 1, unless that would exceed the memory limit."""
    peak_bytes: int


def needs_tracing(assessment: Assessment, card: ModelCard) -> bool:
    if not assessment.findings or assessment.not_applicable or not card.is_crack_model:
        return False
    return bool(assessment.severity or assessment.attention_map.max() >= _MIN_SUSPECT_ATTENTION)


def plan_tracing(photo: PhotoInput, max_pixels: int, max_bytes: int) -> TracingPlan:
    decoder = PhotoDecoder(photo, max_pixels)
    for scale in decoder.scales:
        pixel_count = (decoder.region.width // scale + 1) * (decoder.region.height // scale + 1)
        working_bytes = _BYTES_PER_WORKING_PIXEL * min(pixel_count, MAX_WORKING_PIXELS)
        peak_bytes = max(decoder.estimate_luminance_memory(scale), pixel_count + working_bytes)
        if peak_bytes + _OVERHEAD_BYTES <= max_bytes:
            return TracingPlan(decoder, scale, peak_bytes + _OVERHEAD_BYTES)
    return TracingPlan(None, 1, 0)


def trace_photo(
    plan: TracingPlan,
    assessments: list[Assessment],
    mm_per_pixel: float | None,
    limits: WidthLimits,
) -> list[Assessment]:
    """Returns `assessments` with cracks as their findings. Where none is traced, the boxes stay."""
    if plan.decoder is None:
        return [grade_widths(assessment, mm_per_pixel, limits) for assessment in assessments]
    # OpenCV and SciPy's graphs take half a second to import, and only cracks need them.
    from confabn.grading.cracks.findings import trace_findings

    luminance, region = plan.decoder.load_luminance(plan.scale), plan.decoder.region
    results = []
    for assessment in assessments:
        findings, is_complete = trace_findings(luminance, region, assessment)
        traced = replace(assessment, findings=findings or assessment.findings)
        traced = grade_widths(traced, mm_per_pixel, limits, plan.scale, is_complete=is_complete)
        if traced.overlay and findings:
            overlay = annotate_overlay(traced.overlay, traced.findings, region)
            traced = replace(traced, overlay=overlay)
        results.append(traced)
    return results
