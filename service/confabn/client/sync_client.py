"""The synchronous client."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeVar

import grpc

from confabn.assessment import Assessment, Outcome
from confabn.client.base_client import BaseClient, UnaryCall
from confabn.client.inputs import NamedInput
from confabn.client.interface import BatchOutcome, GradingInterface, RequestOptions
from confabn.photo import PhotoInput
from confabn.v1 import grading_pb2 as pb

T = TypeVar("T")


class Client(BaseClient, GradingInterface):
    """Grades photos on a server. `GradingInterface` describes the methods."""

    def list_models(self) -> pb.ListModelsResponse:
        return self._invoke(self._build_list_call())

    def _grade_photo(self, photo: PhotoInput, options: RequestOptions) -> tuple[Assessment, ...]:
        return self._invoke(self._build_grade_call(photo, options))

    def _grade_batch(
        self, inputs: Iterator[NamedInput], options: RequestOptions, combine: bool
    ) -> BatchOutcome:
        return self._invoke(self._build_batch_call(inputs, options, combine))

    def _grade_stream(
        self, inputs: Iterator[NamedInput], options: RequestOptions, retry_timeout: float
    ) -> Generator[Outcome, None, None]:
        with closing(self._create_stream(inputs, options, retry_timeout)) as stream:
            while outcome := stream.wait_for_outcome():
                yield outcome

    def _invoke(self, call: UnaryCall[T]) -> T:
        try:
            with self._pool.acquire_stub() as stub:
                method = getattr(stub, call.method_name)
                response = method(call.request, **self._build_call_options(call))
        except grpc.RpcError as error:
            raise self._convert_error(error) from None
        return call.parse_response(response)
