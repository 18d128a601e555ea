"""The bodies of the Open Inference Protocol over HTTP: JSON, which raw tensors may follow."""

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from starlette.responses import Response

from confabn.errors import GradingError
from confabn.grading.admission.limits import Limits
from confabn.grading.model import ModelInfo
from confabn.photo import PhotoInput
from confabn.server.base64_photos import decode_base64_photo, parse_photo_bytes
from confabn.server.http.request_context import make_json_response, serialize_json
from confabn.server.open_inference.tensors import (
    Tensor,
    check_element_count,
    make_request_error,
    split_raw_tensor,
    validate_inputs,
)
from confabn.validation import format_validation_error

JSON_LENGTH_HEADER = "inference-header-content-length"
"""The length of the JSON prefix, if raw tensors follow it."""

_EXTRA_VALUE_COUNT = 1024


class _Input(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    data: list[str | list[str]] | str | None = None


class _Output(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class _Request(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[_Input]
    outputs: list[_Output] | None = None


class InferenceBody(NamedTuple):
    id: str
    photos: Iterator[PhotoInput | GradingError]
    parameters: dict[str, Any]
    outputs: dict[str, dict[str, Any]]
    """The parameters of each requested output."""

    def is_binary_output(self, output: str) -> bool:
        """An output that was not requested uses the encoding of the first requested one."""
        parameters = self.outputs.get(output, next(iter(self.outputs.values()), {}))
        return bool(parameters.get("binary_data", self.parameters.get("binary_data_output")))


def parse_inference_body(body: bytes, json_length: str | None, limits: Limits) -> InferenceBody:
    if json_length == "0":  # Triton's raw binary request: one element, and binary outputs.
        return InferenceBody("", map(parse_photo_bytes, [body]), {"binary_data_output": True}, {})
    try:
        json_end = len(body) if json_length is None else int(json_length)
    except ValueError:
        json_end = 0
    if not 0 < json_end <= len(body):
        raise make_request_error(
            f"The body of {len(body):,} bytes must start with JSON, whose length is "
            f"Inference-Header-Content-Length if that is set (got {json_length!r:.32})."
        )
    request = _parse_json(body[:json_end], limits)
    photo_count, data = validate_inputs(request.inputs, limits), request.inputs[0].data
    photos: Iterator[PhotoInput | GradingError]
    if data is None:
        photos = map(parse_photo_bytes, split_raw_tensor(body, photo_count, json_end))
    else:
        rows = [data] if isinstance(data, str) else data
        texts = [text for row in rows for text in ([row] if isinstance(row, str) else row)]
        check_element_count(texts, photo_count)
        photos = map(decode_base64_photo, map(str.encode, texts))
    outputs = {output.name: output.parameters or {} for output in request.outputs or ()}
    return InferenceBody(request.id or "", photos, request.parameters or {}, outputs)


def build_inference_response(
    request: InferenceBody, model: ModelInfo, tensors: list[Tensor]
) -> Response:
    binary_outputs = {
        tensor.name: tensor.to_bytes()
        for tensor in tensors
        if request.is_binary_output(tensor.name)
    }
    outputs = [
        tensor.description | {"parameters": {"binary_data_size": len(binary_outputs[tensor.name])}}
        if tensor.name in binary_outputs
        else tensor.description | {"data": _serialize_values(tensor)}
        for tensor in tensors
    ]
    fields = {"model_name": model.name, "model_version": model.version, "id": request.id}
    if not binary_outputs:
        return make_json_response(fields | {"outputs": outputs})
    json_prefix = serialize_json(fields | {"outputs": outputs})
    body, headers = (
        b"".join([json_prefix, *binary_outputs.values()]),
        {JSON_LENGTH_HEADER: str(len(json_prefix))},
    )
    return Response(body, headers=headers, media_type="application/octet-stream")


def _parse_json(text: bytes, limits: Limits) -> _Request:
    """Values are counted first, as a small value takes many times its size once it is parsed.

    Base64 has none of the characters that are counted, and a data URI has one comma.
    """
    max_values = 3 * limits.max_batch_photos + _EXTRA_VALUE_COUNT
    if sum(map(text.count, b",[{")) > max_values:
        raise make_request_error(
            f"The JSON has too many values. Send up to {limits.max_batch_photos:,} photo files "
            "(max_batch_photos), each as one string in base64."
        )
    try:
        return _Request.model_validate_json(text)
    except ValidationError as error:
        details = format_validation_error(error, include_input=False, max_error_count=1)
        raise make_request_error(f"The body is not an inference request. {details}") from None


def _serialize_values(tensor: Tensor) -> object:
    if tensor.datatype != "BYTES":
        return tensor.values.ravel()
    if tensor.name == "overlay":
        return [base64.b64encode(element).decode() for element in tensor.values.flat]
    return [element.decode() for element in tensor.values.flat]
