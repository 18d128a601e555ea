"""Implements the protocol's operations on the grading core."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any, NamedTuple

from confabn.assessment import Result
from confabn.errors import GradingError, Reason
from confabn.grading.core import GradingCore
from confabn.grading.model import ModelInfo
from confabn.grading.pipeline import GradingOptions
from confabn.grading.request_context import RequestContext
from confabn.photo import PhotoInput
from confabn.server.open_inference.outputs import (
    OUTPUTS,
    build_output_tensors,
    describe_outputs,
    estimate_output_bytes,
)
from confabn.server.open_inference.tensors import INPUT_NAME, Tensor, make_request_error
from confabn.server.parameters import parse_limits_parameter, parse_scale_parameter
from confabn.server.probes import HealthStatus
from confabn.server.serialization import run_serializer

_DEFAULT_OUTPUTS = [name for name in OUTPUTS if name != "overlay"]


class InferenceRequest(NamedTuple):
    """A parsed request from either transport."""

    model: str
    version: str
    photos: Iterable[PhotoInput | GradingError]
    """An iterator, so that each photo's bytes are freed once it is decoded."""
    outputs: Sequence[str]
    parameters: Mapping[str, object]


def get_server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data"]
    return {"name": "confabn", "version": metadata.version("confabn"), "extensions": extensions}


class Operations:
    def __init__(self, grader: GradingCore, get_health_status: Callable[[], HealthStatus]) -> None:
        self.grader, self.get_health_status = grader, get_health_status

    def get_model_metadata(self, name: str, version: str) -> dict[str, Any]:
        model = self.find_model(name, version)
        return {
            "name": model.name,
            "versions": [model.version],
            "platform": "pytorch_torchscript",
            "inputs": [{"name": INPUT_NAME, "datatype": "BYTES", "shape": [-1]}],
            "outputs": describe_outputs(model),
        }

    def find_model(self, name: str, version: str) -> ModelInfo:
        model = self.grader.registry.find_models([name] if name else [])[0].info
        if version not in ("", model.version):
            message = f"{model.name} has no version {version[:64]!r}. Loaded: {model.version}."
            raise GradingError(Reason.MODEL_NOT_FOUND, message)
        return model

    async def infer[T](
        self,
        context: RequestContext,
        request: InferenceRequest,
        serialize: Callable[[ModelInfo, list[Tensor]], T],
    ) -> T:
        """Grade the photos and return `serialize`'s result. It may run on another thread."""
        names = list(dict.fromkeys(request.outputs)) or _DEFAULT_OUTPUTS
        if unknown := names - OUTPUTS.keys():
            raise make_request_error(
                f"Unknown output {min(unknown)[:64]!r}. Use: {', '.join(OUTPUTS)}."
            )
        if not isinstance(no_scan := request.parameters.get("no_scan", False), bool):
            raise make_request_error("The parameter no_scan must be a boolean.")
        model = self.find_model(request.model, request.version)
        options = self.grader.make_options(
            [model.name],
            overlay="overlay" in names,
            scan=not no_scan,
            width_limits=parse_limits_parameter(request.parameters.get("width_limits")),
        )
        mm_per_pixel = parse_scale_parameter(request.parameters.get("mm_per_pixel"))
        photos = [
            replace(photo, mm_per_pixel=mm_per_pixel) if isinstance(photo, PhotoInput) else photo
            for photo in request.photos
        ]
        results = await _grade_photos(context, photos, options)
        rows = [result if isinstance(result, GradingError) else result[0] for result in results]
        if "error" not in names and any(isinstance(result, GradingError) for result in rows):
            names = [*names, "error"]  # A failure is reported even if it was not requested.
        return await run_serializer(
            lambda: serialize(model, build_output_tensors(names, model, rows)),
            estimate_output_bytes(names, rows),
        )


async def _grade_photos(
    context: RequestContext, photos: list[PhotoInput | GradingError], options: GradingOptions
) -> list[Result]:
    """A single photo is admitted like a `Grade` call, so that it doesn't queue behind batches."""
    if len(photos) > 1:
        grading = context.grade_batch(tuple(photos), options)
        photos.clear()
        return await grading
    try:
        return [await context.grade(photos.pop(), options)]
    except GradingError as error:
        # Without a request id, admission rejected the call. In neither case did the photo fail.
        if not error.request_id or error.reason == Reason.ENGINE_FAILED:
            raise
        return [error.copy_without_traceback()]
