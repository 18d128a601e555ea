"""Assessments and errors as plain fields under their proto names, for protobuf and for JSON."""

import base64
from typing import Any

from confabn.assessment import Assessment, Finding
from confabn.errors import GradingError, Reason

SIZE_KEY = "confabn-bytes"
"""A header that declares a request's approximate size, which gRPC doesn't expose."""

_STATUS_NAMES = {
    Reason.MODEL_NOT_FOUND: "NOT_FOUND",
    Reason.UNAUTHENTICATED: "UNAUTHENTICATED",
    Reason.OVERLOADED: "UNAVAILABLE",
    Reason.TOO_MANY_STREAMS: "UNAVAILABLE",
    Reason.SHUTTING_DOWN: "UNAVAILABLE",
    Reason.ENGINE_FAILED: "UNAVAILABLE",
    Reason.UNREACHABLE: "UNAVAILABLE",
    Reason.DROPPED: "CANCELLED",
    Reason.TIMED_OUT: "DEADLINE_EXCEEDED",
    Reason.OUTPUT_NOT_FINITE: "INTERNAL",
    Reason.PHOTO_STOPS_SERVER: "INTERNAL",
    Reason.INTERNAL: "INTERNAL",
}


def get_status_name(reason: Reason) -> str:
    """The name of the status code that the proto lists this reason under."""
    return _STATUS_NAMES.get(reason, "INVALID_ARGUMENT")


def serialize_assessment(assessment: Assessment) -> dict[str, Any]:
    """Returns the fields of a `confabn.v1.Assessment`. The attention map remains an array."""
    return {
        "model": assessment.model,
        "model_version": assessment.model_version,
        "level": assessment.level,
        "levels": assessment.levels,
        "perception_probabilities": assessment.perception_probabilities,
        "attention_probabilities": assessment.attention_probabilities,
        "confidence": assessment.confidence,
        "plausible_levels": assessment.plausible_levels,
        "needs_review": assessment.needs_review,
        "review_reasons": assessment.review_reasons,
        "findings": [serialize_finding(finding) for finding in assessment.findings],
        "extent": assessment.extent,
        "look": assessment.look._asdict() if assessment.look else None,
        "not_applicable": assessment.not_applicable,
        "photo_width": assessment.photo_width,
        "photo_height": assessment.photo_height,
        "max_width_mm": assessment.max_width_mm,
        "width_class": assessment.width_class,
        "attention_map": assessment.attention_map,
        "overlay": assessment.overlay,
    }


def serialize_finding(finding: Finding) -> dict[str, Any]:
    """Returns the fields of a `confabn.v1.Finding` that apply, and two more in a video."""
    fields = {"region": finding.region._asdict(), "level": finding.level, "score": finding.score}
    if finding.centerlines:
        fields |= {
            "centerlines": [
                {"points": [{"x": x, "y": y} for x, y in centerline.points]}
                for centerline in finding.centerlines
            ],
            "length_px": finding.length_px,
            "width_px": finding.width_px,
            "length_mm": finding.length_mm,
            "width_mm": finding.width_mm,
            "width_class": finding.width_class,
            "too_thin": finding.too_thin,
        }
    if finding.defect_id is not None:
        fields |= {"defect_id": finding.defect_id, "new_length_px": finding.new_length_px}
    return fields


def build_assessment_json(assessment: Assessment) -> dict[str, Any]:
    """Returns JSON-serializable fields. The overlay is in base64, and omitted if empty."""
    fields, (height, width) = serialize_assessment(assessment), assessment.attention_map.shape
    values = assessment.attention_map.astype(float).round(4).ravel().tolist()
    fields["attention_map"] = {"height": height, "width": width, "values": values}
    if overlay := fields.pop("overlay"):
        fields["overlay"] = base64.b64encode(overlay).decode()
    return fields


def build_error_json(error: GradingError) -> dict[str, str]:
    """Returns the fields of a `confabn.v1.Error`, with the status code as a name."""
    return {"code": get_status_name(error.reason), "reason": error.reason, "message": error.message}
