"""Converts cracks to millimeters, and classifies them by width."""

from dataclasses import replace

from confabn.assessment import (
    Assessment,
    Finding,
    ReviewReason,
    WidthClass,
    get_worst_class,
    sort_reasons,
)
from confabn.photo import WidthLimits

MIN_MEASURABLE_WIDTH = 2.25
"""In decoded pixels. Below it, the width can't be told from the blur."""
_PIXEL_ERROR, _RELATIVE_ERROR = 1.0, 0.15
"""The true width is taken to lie within the larger of these."""


def grade_widths(
    assessment: Assessment,
    mm_per_pixel: float | None,
    limits: WidthLimits,
    decoder_scale: int = 1,
    *,
    is_complete: bool = False,
) -> Assessment:
    """Each crack gets the most severe class that its error interval reaches.

    Without `is_complete`, the photo may also show a crack of any width that was not traced.
    """
    if mm_per_pixel is None:
        return assessment
    findings, min_classes = [], []
    for finding in assessment.findings:
        if finding.length_px is None:
            findings.append(finding)
            continue
        min_width, max_width = _compute_interval(finding, decoder_scale)
        min_classes.append(_classify(min_width * mm_per_pixel, limits))
        findings.append(
            finding._replace(
                length_mm=round(finding.length_px * mm_per_pixel, 6),
                width_mm=finding.width_px and round(finding.width_px * mm_per_pixel, 6),
                width_class=_classify(max_width * mm_per_pixel, limits),
            )
        )
    assessment = replace(assessment, findings=tuple(findings))
    if not assessment.severity:  # Its findings are suspected cracks, for which it needs review.
        return assessment

    width_class = get_worst_class(finding.width_class for finding in findings)
    reasons = set(assessment.review_reasons)
    max_class = width_class if is_complete and width_class else WidthClass.WIDE
    if get_worst_class(min_classes) != max_class:
        reasons.add(ReviewReason.WIDTH_UNCERTAIN)
    return replace(
        assessment,
        max_width_mm=max(filter(None, (finding.width_mm for finding in findings)), default=None),
        width_class=width_class,
        review_reasons=sort_reasons(reasons),
    )


def _compute_interval(finding: Finding, decoder_scale: int) -> tuple[float, float]:
    """The bounds on the true width, in pixels of the photo."""
    if finding.width_px is None:
        return 0, (MIN_MEASURABLE_WIDTH + _PIXEL_ERROR) * decoder_scale
    error = max(_PIXEL_ERROR * decoder_scale, _RELATIVE_ERROR * finding.width_px)
    return finding.width_px - error, finding.width_px + error


def _classify(width_mm: float, limits: WidthLimits) -> WidthClass:
    if width_mm < limits.moderate_mm:
        return WidthClass.HAIRLINE
    return WidthClass.WIDE if width_mm > limits.wide_mm else WidthClass.MODERATE
