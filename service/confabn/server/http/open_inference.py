"""The endpoints of the Open Inference Protocol, under `/v2`."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from confabn.server.http.inference_body import (
    JSON_LENGTH_HEADER,
    build_inference_response,
    parse_inference_body,
)
from confabn.server.http.request_context import (
    HttpRequestContext,
    make_json_response,
    wrap_with_admission,
)
from confabn.server.open_inference.operations import (
    InferenceRequest,
    Operations,
    get_server_metadata,
)

LIVE_PATH, READY_PATH = "/v2/health/live", "/v2/health/ready"


class OpenInferenceEndpoints:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def create_routes(self) -> list[Route]:
        infer = wrap_with_admission(self._operations.grader, "HttpInfer", self._run_inference)
        model_paths = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
        return [
            *(Route(f"{path}/infer", infer, methods=["POST"]) for path in model_paths),
            *(Route(f"{path}/ready", self._check_model_ready) for path in model_paths),
            *(Route(path, self._get_model_metadata) for path in model_paths),
            Route(LIVE_PATH, self._check_liveness),
            Route(READY_PATH, self._check_readiness),
            Route("/v2", self._get_server_metadata),
        ]

    async def _check_liveness(self, _: Request) -> Response:
        is_alive = self._operations.get_health_status().is_alive
        return make_json_response({"live": is_alive}, 200 if is_alive else 503)

    async def _check_readiness(self, _: Request) -> Response:
        return self._make_readiness_response()

    async def _get_server_metadata(self, _: Request) -> Response:
        return make_json_response(get_server_metadata())

    async def _check_model_ready(self, request: Request) -> Response:
        return self._make_readiness_response(
            name=self._operations.find_model(*_get_model_parameters(request)).name
        )

    async def _get_model_metadata(self, request: Request) -> Response:
        return make_json_response(
            self._operations.get_model_metadata(*_get_model_parameters(request))
        )

    async def _run_inference(self, http_context: HttpRequestContext) -> Response:
        request, limits = http_context.request, self._operations.grader.limits
        json_length = request.headers.get(JSON_LENGTH_HEADER)
        body = parse_inference_body(
            await http_context.read_body(limits.max_request_bytes), json_length, limits
        )
        inference_request = InferenceRequest(
            *_get_model_parameters(request), body.photos, list(body.outputs), body.parameters
        )
        return await self._operations.infer(
            http_context.request_context, inference_request, partial(build_inference_response, body)
        )

    def _make_readiness_response(self, **fields: str) -> Response:
        is_ready = self._operations.get_health_status().is_ready
        return make_json_response({**fields, "ready": is_ready}, 200 if is_ready else 503)


def _get_model_parameters(request: Request) -> tuple[str, str]:
    return request.path_params["name"], request.path_params.get("version", "")
