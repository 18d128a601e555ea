"""The four RPCs of `confabn.v1.GradingService`."""

from functools import partial

import grpc

from confabn import proto_conversion
from confabn.assessment import Result, combine_by_model
from confabn.errors import GradingError, Reason
from confabn.grading.core import GradingCore
from confabn.grading.pipeline import GradingOptions
from confabn.grading.request_context import RequestContext, StreamItem, make_batch_size_error
from confabn.photo import PhotoInput
from confabn.server.grpc.handlers import (
    GrpcContext,
    ReadRequest,
    create_stream_handler,
    create_unary_handler,
)
from confabn.server.grpc.model_list import list_models
from confabn.server.grpc.parsing import EXTRA_FIELD_COUNT, parse_request
from confabn.server.serialization import estimate_response_bytes, run_serializer
from confabn.v1 import grading_pb2 as pb

MAX_ID_LENGTH = 4096


class Servicer:
    """Each parsed request is deleted before its photos are awaited, as it holds a copy of them."""

    def __init__(self, grader: GradingCore, server_id: str) -> None:
        self._grader, self._server_id = grader, server_id
        self._batch_size_error = make_batch_size_error(grader.limits)

    def create_handlers(self) -> dict[str, "grpc.RpcMethodHandler[bytes, bytes]"]:
        return {
            "Grade": create_unary_handler(self._grader, "Grade", self._grade),
            "GradeBatch": create_unary_handler(self._grader, "GradeBatch", self._grade_batch),
            "GradeStream": create_stream_handler(self._grader, "GradeStream", self._grade_stream),
            "ListModels": grpc.stream_unary_rpc_method_handler(self._list_models),
        }

    async def _grade(self, context: RequestContext, read_request: ReadRequest) -> pb.GradeResponse:
        request = parse_request(pb.GradeRequest, await context.receive(read_request))
        photo, options = request.photo, self._parse_options(request)
        photo_id, grading = _get_photo_id(photo), context.grade(_parse_photo(photo), options)
        del request, photo
        return pb.GradeResponse(
            photo_id=photo_id, **proto_conversion.serialize_assessments(await grading)
        )

    async def _grade_batch(self, context: RequestContext, read_request: ReadRequest) -> bytes:
        max_fields = self._grader.limits.max_batch_photos + EXTRA_FIELD_COUNT
        request = parse_request(
            pb.GradeBatchRequest,
            await context.receive(read_request),
            max_fields,
            self._batch_size_error,
        )
        photo_ids, options = list(map(_get_photo_id, request.photos)), self._parse_options(request)
        grading = context.grade_batch(map(_parse_photo, request.photos), options)
        combine = request.combine
        del request
        results = await grading
        serialize = partial(_serialize_batch, photo_ids, results, combine=combine)
        return await run_serializer(serialize, estimate_response_bytes(results))

    async def _grade_stream(self, context: RequestContext, grpc_context: GrpcContext) -> None:
        async def read_item() -> StreamItem | None:
            data = await grpc_context.read()
            return None if data is grpc.aio.EOF else self._parse_stream_item(data)

        async def write_response(photo_id: str, result: Result) -> None:
            if isinstance(result, GradingError) and result.reason == Reason.ENGINE_FAILED:
                raise result  # The photo is valid, so the client retries it on another replica.
            response = pb.GradeStreamResponse(
                outcome=proto_conversion.serialize_outcome(photo_id, result)
            )
            data = response.SerializeToString()
            del response
            release_response = context.reserve_response(len(data))
            try:
                await grpc_context.write(data)
            finally:
                release_response()

        headers = (
            (proto_conversion.REQUEST_ID_KEY, context.request_id),
            (proto_conversion.SERVER_KEY, self._server_id),
            (proto_conversion.WORKERS_KEY, str(self._grader.admission.load.worker_count)),
        )
        await grpc_context.send_initial_metadata(headers)
        await context.grade_stream(read_item, write_response)

    async def _list_models(self, *_: object) -> bytes:
        return list_models(self._grader).SerializeToString()

    def _parse_stream_item(self, data: bytes) -> StreamItem:
        photo_id = ""
        try:
            request = parse_request(pb.GradeStreamRequest, data)
            photo_id = _get_photo_id(request.photo)
            return StreamItem(photo_id, _parse_photo(request.photo), self._parse_options(request))
        except GradingError as error:
            return StreamItem(photo_id, error.copy_without_traceback())

    def _parse_options(self, request: proto_conversion.Request) -> GradingOptions:
        request_options, model_names = request.options, proto_conversion.get_model_names(request)
        limits, has_limits = request_options.width_limits, request_options.HasField("width_limits")
        return self._grader.make_options(
            model_names,
            overlay=request_options.overlay,
            scan=not request_options.no_scan,
            width_limits=(limits.moderate_mm, limits.wide_mm) if has_limits else None,
        )


def _serialize_batch(photo_ids: list[str], results: list[Result], *, combine: bool) -> bytes:
    combined = combine_by_model(results) if combine else ()
    response = pb.GradeBatchResponse(
        **proto_conversion.serialize_assessments(combined, "combined", "combined_by_model")
    )
    for photo_id, result in zip(photo_ids, results, strict=True):
        response.outcomes.add(**proto_conversion.serialize_outcome(photo_id, result))
    return response.SerializeToString()


def _get_photo_id(message: pb.Photo) -> str:
    return message.id[:MAX_ID_LENGTH]


def _parse_photo(message: pb.Photo) -> PhotoInput | GradingError:
    if len(message.id) > MAX_ID_LENGTH:
        return GradingError(
            Reason.REQUEST_INVALID,
            f"The photo's id has {len(message.id):,} characters. The limit is {MAX_ID_LENGTH:,}.",
        )
    try:
        return proto_conversion.parse_photo(message)
    except GradingError as error:
        return error.copy_without_traceback()
