"""`POST /v1/grade`: takes a photo file, and returns its assessment as JSON."""

from functools import partial

from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.routing import Route

from confabn.assessment import Assessment
from confabn.errors import GradingError, Reason
from confabn.grading.core import GradingCore
from confabn.photo import PhotoInput, parse_region
from confabn.serialization import build_assessment_json
from confabn.server.http.request_context import (
    HttpRequestContext,
    make_json_response,
    wrap_with_admission,
)
from confabn.server.parameters import parse_limits_parameter, parse_scale_parameter
from confabn.server.serialization import estimate_response_bytes, run_serializer

_PARAMETERS = ("model", "region", "overlay", "no_scan", "mm_per_pixel", "width_limits")
_BOOLEANS = {"": True, "1": True, "true": True, "0": False, "false": False}


def create_grade_route(grader: GradingCore) -> Route:
    endpoint = wrap_with_admission(grader, "HttpGrade", partial(_grade, grader))
    return Route("/v1/grade", endpoint, methods=["POST"])


async def _grade(grader: GradingCore, http_context: HttpRequestContext) -> Response:
    query = http_context.request.query_params
    if unknown := query.keys() - _PARAMETERS:
        message = f"Unknown parameter {min(unknown)[:64]!r}. Use: {', '.join(_PARAMETERS)}."
        raise GradingError(Reason.REQUEST_INVALID, message)
    if http_context.request.headers.get("content-type", "").startswith("multipart/"):
        message = "Send the file itself as the body, not a form: curl --data-binary @photo.jpg"
        raise GradingError(Reason.REQUEST_INVALID, message)
    model_names = [name for name in query.getlist("model") if name]
    region = parse_region(query["region"]) if "region" in query else None
    options = grader.make_options(
        model_names,
        overlay=_parse_boolean(query, "overlay"),
        scan=not _parse_boolean(query, "no_scan"),
        width_limits=parse_limits_parameter(query.get("width_limits")),
    )
    mm_per_pixel = parse_scale_parameter(query.get("mm_per_pixel"))
    max_bytes = grader.limits.max_photo_bytes
    # No variable refers to the body, so that it is freed once the photo is decoded.
    assessments = await http_context.request_context.grade(
        PhotoInput(await http_context.read_body(max_bytes), region, mm_per_pixel), options
    )
    estimated_bytes = estimate_response_bytes([assessments])
    return await run_serializer(partial(_build_response, assessments), estimated_bytes)


def _build_response(assessments: tuple[Assessment, ...]) -> Response:
    first, *others = serialized = list(map(build_assessment_json, assessments))
    return make_json_response(first | {"assessments": serialized} if others else first)


def _parse_boolean(query: QueryParams, name: str) -> bool:
    if (value := query.get(name, "false").lower()) not in _BOOLEANS:
        message = f"{name} must be true or false, not {value[:64]!r}."
        raise GradingError(Reason.REQUEST_INVALID, message)
    return _BOOLEANS[value]
