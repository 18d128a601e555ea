"""Converts between confabn's own types and their protobuf messages, for server and client."""

from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import NDArray

from confabn.assessment import (
    Assessment,
    Centerline,
    Finding,
    Point,
    Result,
    ReviewReason,
    WidthClass,
)
from confabn.errors import GradingError, Reason
from confabn.photo import Frame, PhotoInput, PixelFormat, Region
from confabn.serialization import build_error_json, get_status_name, serialize_assessment
from confabn.v1 import grading_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["GradingService"].full_name
REASON_KEY = "confabn-reason"
REQUEST_ID_KEY = "x-request-id"
SERVER_KEY = "confabn-server"
"""In a stream's initial metadata: an ID that changes on each server start."""
WORKERS_KEY = "confabn-workers"
"""In a stream's initial metadata: the server's number of worker processes."""

Request = pb.GradeRequest | pb.GradeBatchRequest | pb.GradeStreamRequest

PhotoFields = dict[str, Any]
"""The fields of a `pb.Photo`. A message's bytes would be copied at each level of nesting."""

_MAP_VALUES_TAG = bytes([pb.AttentionMap.VALUES_FIELD_NUMBER << 3 | 2])
_PIXEL_FORMATS: dict[int, PixelFormat] = {
    pb.PIXEL_FORMAT_RGB: "rgb",
    pb.PIXEL_FORMAT_BGR: "bgr",
    pb.PIXEL_FORMAT_RGBA: "rgba",
    pb.PIXEL_FORMAT_BGRA: "bgra",
    pb.PIXEL_FORMAT_GREY: "grey",
}


def serialize_photo(photo: PhotoInput) -> PhotoFields:
    region = pb.Region(**photo.region._asdict()) if photo.region else None
    fields = {"region": region, "mm_per_pixel": photo.mm_per_pixel}
    if not isinstance(frame := photo.content, Frame):
        return {"encoded": frame, **fields}
    raw = {
        "width": frame.width,
        "height": frame.height,
        "pixel_format": pb.PixelFormat.Value(f"PIXEL_FORMAT_{frame.pixel_format.upper()}"),
        "data": frame.data,
        "stride": frame.stride,
    }
    return {"raw": raw, **fields}


def parse_photo(message: pb.Photo) -> PhotoInput:
    region = _parse_region(message.region) if message.HasField("region") else None
    mm_per_pixel = _get_optional(message, "mm_per_pixel")
    if not message.HasField("raw"):
        return PhotoInput(message.encoded, region, mm_per_pixel)
    raw = message.raw
    if raw.pixel_format not in _PIXEL_FORMATS:
        raise GradingError(
            Reason.FRAME_INVALID,
            f"The frame's pixel_format is {raw.pixel_format}. "
            "Set it to RGB, BGR, RGBA, BGRA or GREY.",
        )
    frame = Frame(raw.width, raw.height, _PIXEL_FORMATS[raw.pixel_format], raw.data, raw.stride)
    return PhotoInput(frame, region, mm_per_pixel)


def get_model_names(request: Request) -> Sequence[str]:
    """Empty if the request uses the server's default model."""
    if request.model and request.models:
        raise GradingError(Reason.REQUEST_INVALID, "Set model or models, not both.")
    return [request.model] if request.model else request.models


def serialize_assessments(
    assessments: Sequence[Assessment],
    first_field: str = "assessment",
    repeated_field: str = "assessments",
) -> dict[str, Any]:
    """Returns a response's fields: the first assessment, and all of them if there are several."""
    fields = [
        serialize_assessment(assessment) | {"attention_map": _pack_map(assessment.attention_map)}
        for assessment in assessments
    ]
    return {
        first_field: fields[0] if fields else None,
        repeated_field: fields if len(fields) > 1 else None,
    }


def parse_assessments(
    first: pb.Assessment, repeated: Sequence[pb.Assessment]
) -> tuple[Assessment, ...]:
    return tuple(map(parse_assessment, repeated or [first]))


def parse_assessment(message: pb.Assessment) -> Assessment:
    grid = message.attention_map
    return Assessment(
        model=message.model,
        model_version=message.model_version,
        level=message.level,
        levels=tuple(message.levels),
        perception_probabilities=tuple(message.perception_probabilities),
        attention_probabilities=tuple(message.attention_probabilities),
        confidence=message.confidence,
        attention_map=np.array(grid.values, np.float32).reshape(grid.height, grid.width),
        plausible_levels=tuple(message.plausible_levels),
        review_reasons=tuple(map(ReviewReason, message.review_reasons)),
        findings=tuple(map(_parse_finding, message.findings)),
        extent=message.extent,
        look=_parse_region(message.look) if message.HasField("look") else None,
        not_applicable=message.not_applicable,
        photo_width=message.photo_width,
        photo_height=message.photo_height,
        max_width_mm=_get_optional(message, "max_width_mm"),
        width_class=_parse_width_class(message.width_class),
        overlay=message.overlay,
    )


def get_status_code(reason: Reason) -> grpc.StatusCode:
    return grpc.StatusCode[get_status_name(reason)]


def serialize_outcome(photo_id: str, result: Result) -> dict[str, Any]:
    if isinstance(result, GradingError):
        code = get_status_code(result.reason).value[0]
        error = {**build_error_json(result), "code": code, "request_id": result.request_id}
        return {"photo_id": photo_id, "error": error}
    return {"photo_id": photo_id, **serialize_assessments(result)}


def parse_result(message: pb.Outcome) -> Result:
    if message.HasField("error"):
        error = message.error
        return GradingError(Reason(error.reason), error.message, error.request_id)
    return parse_assessments(message.assessment, message.assessments)


def _parse_finding(message: pb.Finding) -> Finding:
    finding = Finding(_parse_region(message.region), message.level, message.score)
    if not message.centerlines:
        return finding
    return finding._replace(
        centerlines=tuple(
            Centerline(tuple(Point(point.x, point.y) for point in centerline.points))
            for centerline in message.centerlines
        ),
        length_px=_get_optional(message, "length_px"),
        width_px=_get_optional(message, "width_px"),
        length_mm=_get_optional(message, "length_mm"),
        width_mm=_get_optional(message, "width_mm"),
        width_class=_parse_width_class(message.width_class),
        too_thin=message.too_thin,
    )


def _parse_width_class(name: str) -> WidthClass | None:
    return WidthClass(name) if name else None


def _get_optional(message: Message, name: str) -> float | None:
    return getattr(message, name) if message.HasField(name) else None


def _parse_region(message: pb.Region) -> Region:
    return Region(message.x, message.y, message.width, message.height)


def _pack_map(attention_map: NDArray[np.float32]) -> pb.AttentionMap:
    """Parses the floats in their packed encoding, which is up to 40 times faster than a list."""
    height, width = attention_map.shape
    message = pb.AttentionMap(height=height, width=width)
    # A bytes field is length-delimited too, and differs only in its first byte: the tag.
    encoded = BytesValue(value=attention_map.astype("<f4").tobytes()).SerializeToString()
    message.MergeFromString(_MAP_VALUES_TAG + encoded[1:])
    return message
