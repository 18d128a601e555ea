"""Wraps RPC implementations with admission, and maps each `GradingError` to a gRPC status."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from confabn import proto_conversion
from confabn.errors import GradingError, Reason
from confabn.grading.core import GradingCore
from confabn.grading.request_context import RequestContext

GrpcContext = grpc.aio.ServicerContext[Any, Any]
ReadRequest = Callable[[], Awaitable[bytes]]


def create_unary_handler(
    grader: GradingCore,
    method: str,
    get_response: Callable[[RequestContext, ReadRequest], Awaitable[Message | bytes]],
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """The handler is registered as client-streaming, which has the same wire format.

    Otherwise gRPC would buffer each whole request before admission could reject it.
    """
    max_bytes = grader.limits.max_request_bytes

    async def handle_call(_: object, grpc_context: GrpcContext) -> bytes | None:
        status_code = None

        async def read_request() -> bytes:
            nonlocal status_code
            if (data := await grpc_context.read()) is grpc.aio.EOF:
                await _reject_missing_request()
            if len(data) > max_bytes:
                status_code = grpc.StatusCode.RESOURCE_EXHAUSTED  # Matches gRPC's own size limit.
                raise GradingError(
                    Reason.PHOTO_TOO_MANY_BYTES,
                    f"The request has {len(data)} bytes and the limit is {max_bytes} "
                    "(from max_photo_bytes). Send fewer or smaller photos.",
                )
            return data

        try:
            async with grader.open_request(
                method, get_headers(grpc_context), grpc_context.time_remaining()
            ) as request_context:
                response = await get_response(request_context, read_request)
                data = response if isinstance(response, bytes) else response.SerializeToString()
                release_response = request_context.reserve_response(len(data))
                # gRPC writes the response in this same task, after the handler has returned.
                grpc_context.add_done_callback(lambda _: release_response())  # type: ignore[arg-type]
                return data
        except GradingError as error:
            failure = error.copy_without_traceback()
        await abort_call(grpc_context, failure, status_code)
        return None

    return grpc.stream_unary_rpc_method_handler(handle_call)


def create_stream_handler(
    grader: GradingCore,
    method: str,
    serve_stream: Callable[[RequestContext, GrpcContext], Awaitable[None]],
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def handle_call(_: object, grpc_context: GrpcContext) -> None:
        try:
            async with grader.open_request(
                method, get_headers(grpc_context), stream=True
            ) as request_context:
                try:
                    return await serve_stream(request_context, grpc_context)
                except grpc.aio.BaseError:  # The client disconnected during a write.
                    return None
        except GradingError as error:
            failure = error.copy_without_traceback()
        return await abort_call(grpc_context, failure)

    return grpc.stream_stream_rpc_method_handler(handle_call)


def get_headers(grpc_context: GrpcContext) -> dict[str, str]:
    metadata: Any = grpc_context.invocation_metadata()
    return dict(metadata or ())


async def abort_call(
    grpc_context: GrpcContext, error: GradingError, status_code: grpc.StatusCode | None = None
) -> None:
    """Ends the call with `error`'s status and trailers. It always raises."""
    reason = error.reason
    trailers = (
        (proto_conversion.REASON_KEY, reason.value),
        (proto_conversion.REQUEST_ID_KEY, error.request_id),
    )
    await grpc_context.abort(
        status_code or proto_conversion.get_status_code(reason),
        f"{reason}: {error.message}",
        trailers,
    )


async def _reject_missing_request() -> NoReturn:
    # A disconnect also reads as EOF, until gRPC cancels this task.
    await asyncio.sleep(0.25)
    raise GradingError(Reason.REQUEST_INVALID, "The call has no request. Check the client's stubs.")
