"""The six RPCs of the Open Inference Protocol's `inference.GRPCInferenceService`."""

from collections.abc import Callable
from functools import partial

import grpc
from google.protobuf.message import Message

from confabn.errors import GradingError
from confabn.grading.model import ModelInfo
from confabn.grading.request_context import RequestContext
from confabn.server.base64_photos import parse_photo_bytes
from confabn.server.grpc.handlers import ReadRequest, create_unary_handler
from confabn.server.grpc.parsing import EXTRA_FIELD_COUNT, parse_request
from confabn.server.open_inference import messages_pb2 as pb
from confabn.server.open_inference.operations import (
    InferenceRequest,
    Operations,
    get_server_metadata,
)
from confabn.server.open_inference.tensors import (
    Tensor,
    check_element_count,
    split_raw_tensor,
    validate_inputs,
)

SERVICE = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"].full_name

_SLICE_LENGTH = 65_536
"""Values converted at a time, which bounds the temporary list and the time that the GIL is held."""
_CONTENTS_FIELDS = {
    "BYTES": "bytes_contents",
    "FP32": "fp32_contents",
    "INT32": "int_contents",
    "BOOL": "bool_contents",
}


class Servicer:
    def __init__(self, operations: Operations) -> None:
        self._operations, self._grader = operations, operations.grader

    def create_handlers(self) -> dict[str, "grpc.RpcMethodHandler[bytes, bytes]"]:
        get_health_status = self._operations.get_health_status
        return {
            "ServerLive": _create_static_handler(
                lambda: pb.ServerLiveResponse(live=get_health_status().is_alive)
            ),
            "ServerReady": _create_static_handler(
                lambda: pb.ServerReadyResponse(ready=get_health_status().is_ready)
            ),
            "ServerMetadata": _create_static_handler(
                lambda: pb.ServerMetadataResponse(**get_server_metadata())
            ),
            "ModelReady": create_unary_handler(self._grader, "ModelReady", self._check_model_ready),
            "ModelMetadata": create_unary_handler(
                self._grader, "ModelMetadata", self._get_model_metadata
            ),
            "ModelInfer": create_unary_handler(self._grader, "ModelInfer", self._run_inference),
        }

    async def _check_model_ready(
        self, context: RequestContext, read_request: ReadRequest
    ) -> pb.ModelReadyResponse:
        request = parse_request(pb.ModelReadyRequest, await context.receive(read_request))
        try:
            self._operations.find_model(request.name, request.version)
        except GradingError:
            return pb.ModelReadyResponse(ready=False)
        return pb.ModelReadyResponse(ready=self._operations.get_health_status().is_ready)

    async def _get_model_metadata(
        self, context: RequestContext, read_request: ReadRequest
    ) -> pb.ModelMetadataResponse:
        request = parse_request(pb.ModelMetadataRequest, await context.receive(read_request))
        metadata = self._operations.get_model_metadata(request.name, request.version)
        return pb.ModelMetadataResponse(**metadata)

    async def _run_inference(self, context: RequestContext, read_request: ReadRequest) -> bytes:
        max_fields = self._grader.limits.max_batch_photos + EXTRA_FIELD_COUNT
        request = parse_request(
            pb.ModelInferRequest, await context.receive(read_request), max_fields, nested=True
        )
        inference_request, is_raw = self._convert_request(request), bool(request.raw_input_contents)
        serialize = partial(_serialize_response, request_id=request.id, is_raw=is_raw)
        del request  # It holds a copy of the photos.
        return await self._operations.infer(context, inference_request, serialize)

    def _convert_request(self, request: pb.ModelInferRequest) -> InferenceRequest:
        photo_count = validate_inputs(request.inputs, self._grader.limits)
        if request.raw_input_contents:
            files = split_raw_tensor(b"".join(request.raw_input_contents), photo_count)
        else:
            contents = request.inputs[0].contents.bytes_contents
            check_element_count(contents, photo_count)
            files = iter(list(contents))
        return InferenceRequest(
            request.model_name,
            request.model_version,
            map(parse_photo_bytes, files),
            [output.name for output in request.outputs],
            {name: _get_value(parameter) for name, parameter in request.parameters.items()},
        )


def _get_value(parameter: pb.InferParameter) -> object:
    """An empty string for a type that this server doesn't know, which no parameter accepts."""
    return getattr(parameter, parameter.WhichOneof("parameter_choice") or "string_param")


def _create_static_handler(
    get_response: Callable[[], Message],
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """For an RPC whose request has no fields. It is never read, so it needs no admission."""

    async def handle_call(*_: object) -> bytes:
        return get_response().SerializeToString()

    return grpc.stream_unary_rpc_method_handler(handle_call)


def _serialize_response(
    model: ModelInfo, tensors: list[Tensor], *, request_id: str, is_raw: bool
) -> bytes:
    response = pb.ModelInferResponse(
        model_name=model.name, model_version=model.version, id=request_id
    )
    for tensor in tensors:
        output = response.outputs.add(**tensor.description)
        if is_raw:
            response.raw_output_contents.append(tensor.to_bytes())
            continue
        contents = getattr(output.contents, _CONTENTS_FIELDS[tensor.datatype])
        values = tensor.values.ravel()
        for offset in range(0, len(values), _SLICE_LENGTH):
            contents.extend(values[offset : offset + _SLICE_LENGTH].tolist())
    return response.SerializeToString()
