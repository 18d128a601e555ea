"""Grades photos on this machine, with `Client`'s methods and results."""

import weakref
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import get_args

from confabn.assessment import Assessment, Outcome, Result, combine_by_model
from confabn.client.inputs import NamedInput, PhotoLike, read_input, read_inputs
from confabn.client.interface import BatchOutcome, GradingInterface, RequestOptions
from confabn.engines.options import EngineChoice, Precision
from confabn.errors import ConfabnError, GradingError, Reason
from confabn.grading.admission.limits import Limits
from confabn.grading.model import ModelInfo
from confabn.grading.request_context import make_batch_size_error
from confabn.local.background_loop import BackgroundLoop, wait_for_result
from confabn.local.catalog import ModelCatalog, ModelSource
from confabn.local.deferred_file import defer_input
from confabn.local.dispatcher import Dispatcher
from confabn.local.stream import OrderedStream
from confabn.photo import PhotoInput
from confabn.server.grpc.model_list import serialize_model
from confabn.v1 import grading_pb2 as pb

_SERVER_LIMITS = Limits()
"""A batch that a default server would reject is rejected here too."""


class Grader(GradingInterface):
    """Grades photos without a server. `GradingInterface` describes the methods."""

    def __init__(
        self,
        models: ModelSource | Iterable[ModelSource] | None = None,
        *,
        default_model: str | None = None,
        engine: EngineChoice = "auto",
        precision: Precision = "auto",
        workers: int | None = None,
    ) -> None:
        """
        Args:
            models: A directory of checkpoints, a checkpoint file, a bundled model's name, or a
                list of files and names. By default, the bundled models. A model is named by its
                file's stem, and is loaded on first use.
            default_model: For calls that name none. By default the one that a server would use.
            engine: "auto" selects CUDA if there is a GPU, and OpenVINO otherwise.
            precision: "auto" is the fastest that a model's card allows, "half" excludes int8, and
                "fp32" is exact.
            workers: The number of processes that read and decode, or 1 for this process alone.
                By default it follows the cores, the GPUs and the number of waiting files.
        """
        validate_settings(engine, precision, workers)
        self._catalog = ModelCatalog(models, default_model)
        self._dispatcher = Dispatcher(self._catalog, engine, precision, workers)
        self._loop = BackgroundLoop(on_stop=self._dispatcher.close)
        self._streams: set[OrderedStream] = set()
        weakref.finalize(self, self._loop.stop)

    @property
    def model_names(self) -> tuple[str, ...]:
        """In the order of `models`."""
        return tuple(self._catalog.paths)

    def list_models(self) -> pb.ListModelsResponse:
        """Loads no model, so a model's `engine` is empty until its first photo."""
        self._loop.check_running()
        engine_names, default_name = self._dispatcher.engine_names, self._catalog.default_name
        models = {
            file.name: ModelInfo(
                file.name, file.version, file.card, engine_names.get(file.name, "")
            )
            for file in self._catalog.read_valid_checkpoints()
        }
        limits = {
            name: getattr(_SERVER_LIMITS, name) for name in pb.Limits.DESCRIPTOR.fields_by_name
        }
        return pb.ListModelsResponse(
            models=map(serialize_model, models.values()),
            limits=pb.Limits(**limits),
            default_model=default_name if default_name in models else "",
        )

    def close(self) -> None:
        """Ends the open streams, and frees the models and the worker processes."""
        for stream in self._streams.copy():
            stream.close()
        self._loop.close()

    def _grade_photo(self, photo: PhotoInput, options: RequestOptions) -> tuple[Assessment, ...]:
        result = wait_for_result(self._submit_photo(options, photo))
        if isinstance(result, GradingError):
            raise result.copy_without_traceback()
        return result

    def _grade_batch(
        self, inputs: Iterator[NamedInput], options: RequestOptions, combine: bool
    ) -> BatchOutcome:
        batch = list(inputs)
        self._catalog.resolve_names(options.model_names)
        if not batch:
            raise GradingError(Reason.REQUEST_INVALID, "The batch is empty. Add a photo.")
        if len(batch) > _SERVER_LIMITS.max_batch_photos:
            raise make_batch_size_error(_SERVER_LIMITS)
        futures = [self._submit_photo(options, named.photo) for named in batch]
        try:
            results = [wait_for_result(future) for future in futures]
        finally:
            for future in futures:
                future.cancel()
        outcomes = map(Outcome.from_result, [named.id for named in batch], results)
        return BatchOutcome(list(outcomes), combine_by_model(results) if combine else ())

    def _read_stream_inputs(self, photos: Iterable[PhotoLike]) -> Iterator[NamedInput]:
        read = defer_input if self._dispatcher.can_use_pool else read_input
        return read_inputs(photos, self._max_photo_bytes, read)

    def _grade_stream(
        self, inputs: Iterator[NamedInput], options: RequestOptions, retry_timeout: float
    ) -> Generator[Outcome, None, None]:
        submit_photo, dispatcher = partial(self._submit_photo, options), self._dispatcher
        stream = OrderedStream(inputs, submit_photo, lambda: dispatcher.read_ahead_count)
        self._streams.add(stream)
        try:
            with closing(stream):
                while outcome := stream.wait_for_outcome():
                    yield outcome
        finally:
            self._streams.discard(stream)

    def _submit_photo(
        self, options: RequestOptions, photo: PhotoInput | GradingError
    ) -> Future[Result]:
        if isinstance(photo, PhotoInput):
            return self._loop.submit(self._dispatcher.grade_photo, photo, options)
        failed: Future[Result] = Future()
        failed.set_result(photo)
        return failed


def validate_settings(engine: EngineChoice, precision: Precision, workers: int | None) -> None:
    for name, value, choices in [
        ("engine", engine, get_args(EngineChoice)),
        ("precision", precision, get_args(Precision)),
    ]:
        if value not in choices:
            raise ConfabnError(f"{name} is {value!r}, but must be one of: {', '.join(choices)}.")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 256):
        raise ConfabnError(f"workers is {workers!r}, but must be an integer from 1 to 256.")
