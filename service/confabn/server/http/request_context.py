"""Wraps endpoints with admission, and maps each `GradingError` to an HTTP status."""

import asyncio
import io
import math
from collections.abc import Awaitable, Callable
from functools import partial

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from confabn import proto_conversion
from confabn.errors import GradingError, Reason
from confabn.grading.core import GradingCore
from confabn.grading.request_context import RequestContext
from confabn.serialization import build_error_json, get_status_name

Endpoint = Callable[[Request], Awaitable[Response]]

IDLE_TIMEOUT_SECONDS = 75
"""For a client that neither sends nor reads. Load balancers keep idle connections for 60 s."""

_CHUNK_BYTES = 64 * 1024
_HTTP_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "NOT_FOUND": 404,
    "DEADLINE_EXCEEDED": 408,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}
_STATUS_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class HttpRequestContext:
    """One admitted request. If its client disconnects, it is cancelled with its photos."""

    def __init__(
        self, request: Request, request_context: RequestContext, cancel_scope: asyncio.Timeout
    ) -> None:
        self.request, self.request_context, self._cancel_scope = (
            request,
            request_context,
            cancel_scope,
        )
        self._disconnect_task: asyncio.Task[None] | None = None

    async def read_body(self, max_bytes: int) -> bytes:
        headers = self.request.headers
        if (encoding := headers.get("content-encoding", "identity")) != "identity":
            message = f"Content-Encoding {encoding[:64]!r} is not supported. Send it uncompressed."
            raise GradingError(Reason.REQUEST_INVALID, message)
        size = int(headers["content-length"]) if "content-length" in headers else None
        _check_body_size(size or 0, max_bytes)
        body = await self.request_context.receive(partial(self._read_chunks, max_bytes), size)
        self._disconnect_task = asyncio.create_task(self._cancel_on_disconnect())
        return body

    def close(self) -> None:
        if self._disconnect_task:
            self._disconnect_task.cancel()

    async def _read_chunks(self, max_bytes: int) -> bytes:
        body, get_time = io.BytesIO(), asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_SECONDS) as idle_timeout:
                async for chunk in self.request.stream():
                    _check_body_size(body.tell() + len(chunk), max_bytes)
                    body.write(chunk)
                    idle_timeout.reschedule(get_time() + IDLE_TIMEOUT_SECONDS)
        except TimeoutError:
            message = (
                f"The body stalled for {IDLE_TIMEOUT_SECONDS} s after {body.tell():,} bytes. "
                "Check its Content-Length."
            )
            raise GradingError(Reason.TIMED_OUT, message) from None
        except ClientDisconnect:
            self._cancel_scope.reschedule(-math.inf)
            await asyncio.Future()  # The cancel scope interrupts this wait.
        return body.getvalue()

    async def _cancel_on_disconnect(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        self._cancel_scope.reschedule(-math.inf)


class _ReservedResponse(Response):
    """Holds its bytes' reservation until the client has read it or has disconnected."""

    def __init__(self, response: Response, request_context: RequestContext) -> None:
        self.status_code, self.raw_headers = response.status_code, response.raw_headers
        self.body = response.body
        self._release_response = request_context.reserve_response(len(self.body))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, headers = self.status_code, self.raw_headers
            await send({"type": "http.response.start", "status": status, "headers": headers})
            # `send` waits while the write buffer is full, so the transport never holds a copy.
            for offset in range(0, len(self.body), _CHUNK_BYTES):
                chunk = self.body[offset : offset + _CHUNK_BYTES]
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            self._release_response()


def wrap_with_admission(
    grader: GradingCore,
    method: str,
    get_response: Callable[[HttpRequestContext], Awaitable[Response]],
) -> Endpoint:
    async def handle_request(request: Request) -> Response:
        try:
            async with (
                asyncio.timeout(None) as cancel_scope,
                grader.open_request(method, request.headers) as request_context,
            ):
                http_context = HttpRequestContext(request, request_context, cancel_scope)
                try:
                    response = _ReservedResponse(await get_response(http_context), request_context)
                finally:
                    http_context.close()
        except TimeoutError:
            return Response(status_code=499)  # Never sent: the client has disconnected.
        response.headers.append(proto_conversion.REQUEST_ID_KEY, request_context.request_id)
        return response

    return handle_request


def serialize_json(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def make_json_response(content: object, status: int = 200) -> Response:
    return Response(serialize_json(content), status, media_type="application/json")


def make_error_response(error: GradingError, status: int | None = None) -> Response:
    """The fields of a `confabn.v1.Error`, and `error`, which Open Inference clients read."""
    is_too_large = error.reason == Reason.PHOTO_TOO_MANY_BYTES
    status = status or (413 if is_too_large else _HTTP_STATUSES[get_status_name(error.reason)])
    fields = {"error": f"{error.reason}: {error.message}", **build_error_json(error)}
    response = make_json_response(fields | {"request_id": error.request_id}, status)
    response.headers.update(
        {proto_conversion.REASON_KEY: error.reason, **_STATUS_HEADERS.get(status, {})}
    )
    if error.request_id:
        response.headers[proto_conversion.REQUEST_ID_KEY] = error.request_id
    return response


def _check_body_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise GradingError(
            Reason.PHOTO_TOO_MANY_BYTES,
            f"The body has at least {size:,} bytes and the limit is {max_bytes:,} "
            "(max_photo_bytes). Send JPEGs, or fewer photos per request.",
        )
