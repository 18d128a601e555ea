"""The ASGI application: the routes, behind the checks of origin, host and token."""

from collections.abc import Collection

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from confabn import proto_conversion
from confabn.errors import GradingError, Reason
from confabn.grading import metrics
from confabn.server.auth import TokenStore
from confabn.server.http.grade import create_grade_route
from confabn.server.http.inference_body import JSON_LENGTH_HEADER
from confabn.server.http.open_inference import LIVE_PATH, READY_PATH, OpenInferenceEndpoints
from confabn.server.http.origins import check_host, check_origin
from confabn.server.http.request_context import make_error_response
from confabn.server.open_inference.operations import Operations
from confabn.server.settings import Settings


def create_application(
    operations: Operations, tokens: TokenStore | None, settings: Settings
) -> ASGIApp:
    origins = [origin.rstrip("/") for origin in _split_list(settings.http_origins)]
    is_authenticated = bool(tokens or settings.tls_client_ca)
    hosts = ["*"] if is_authenticated else _split_list(settings.http_hosts)
    routes = [
        create_grade_route(operations.grader),
        *OpenInferenceEndpoints(operations).create_routes(),
    ]
    handlers = {GradingError: _handle_error, HTTPException: _handle_error}
    app: ASGIApp = Starlette(routes=routes, exception_handlers=handlers)
    if tokens:
        app = _wrap_with_authentication(app, tokens)
    if origins:  # This wraps the token check, since a browser's preflight request has no token.
        exposed_headers = [
            proto_conversion.REQUEST_ID_KEY,
            proto_conversion.REASON_KEY,
            JSON_LENGTH_HEADER,
            "retry-after",
        ]
        app = CORSMiddleware(app, origins, ["GET", "POST"], ["*"], expose_headers=exposed_headers)
    return _wrap_with_origin_checks(app, origins, [*hosts, settings.host.lower()])


def _split_list(setting: str | None) -> list[str]:
    return (setting or "").lower().replace(",", " ").split()


def _wrap_with_origin_checks(
    app: ASGIApp, origins: Collection[str], hosts: Collection[str]
) -> ASGIApp:
    """Health is exempt from the host check, as load balancers probe under any name."""

    async def check_request(scope: Scope, receive: Receive, send: Send) -> None:
        handler, headers = app, Headers(scope=scope)
        try:
            check_origin(headers.get("origin"), origins)
            if scope["path"] not in (LIVE_PATH, READY_PATH):
                check_host(headers.get("host", ""), hosts)
        except GradingError as error:
            metrics.count_failure(metrics.NO_MODEL, error.reason)
            handler = make_error_response(error, 403)
        await handler(scope, receive, send)

    return check_request


def _wrap_with_authentication(app: ASGIApp, tokens: TokenStore) -> ASGIApp:
    """Rejects a request without a valid token before its body is read. Health is exempt."""

    async def authenticate_request(scope: Scope, receive: Receive, send: Send) -> None:
        handler, headers = app, Headers(scope=scope)
        try:
            if scope["path"] not in (LIVE_PATH, READY_PATH):
                tokens.authenticate(headers.get("authorization", ""), headers)
        except GradingError as error:
            handler = make_error_response(error)
        await handler(scope, receive, send)

    return authenticate_request


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, GradingError):
        return make_error_response(error)
    assert isinstance(error, HTTPException)
    message = f"{error.detail}. POST a photo file to /v1/grade, or GET /v2/models/NAME."
    response = make_error_response(GradingError(Reason.REQUEST_INVALID, message), error.status_code)
    response.headers.update(error.headers or {})
    return response
