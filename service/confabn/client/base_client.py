"""Request building and response parsing, shared by the synchronous and asyncio clients."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import grpc

from confabn import proto_conversion
from confabn.addresses import is_single_address
from confabn.assessment import Assessment
from confabn.client.channel import FilePath, convert_rpc_error, create_channel_factory
from confabn.client.channel_pool import ChannelPool
from confabn.client.encoded_photo import EncodedPhoto, encode_photo
from confabn.client.inputs import NamedInput
from confabn.client.interface import BatchOutcome, RequestOptions
from confabn.client.streaming.resuming_stream import ResumingStream
from confabn.client.streaming.scheduler import StreamScheduler
from confabn.errors import ConfabnError, GradingError
from confabn.photo import MAX_PHOTO_BYTES, PhotoInput
from confabn.serialization import SIZE_KEY
from confabn.v1 import grading_pb2 as pb

T = TypeVar("T")


@dataclass(frozen=True)
class UnaryCall(Generic[T]):
    """A prepared unary call, which either client can invoke."""

    method_name: str
    request: Any
    parse_response: Callable[[Any], T]
    byte_count: int = 0


class BaseClient:
    def __init__(
        self,
        target: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        tls: bool | None = None,
        ca: FilePath | None = None,
        cert: FilePath | None = None,
        key: FilePath | None = None,
        timeout: float = 60,
        max_photo_bytes: int = MAX_PHOTO_BYTES,
    ) -> None:
        """
        Args:
            target: HOST:PORT. Calls and streams are balanced over the host's addresses, or over
                a list such as `ipv4:10.0.0.1:50051,10.0.0.2:50051`.
            token: A bearer token.
            tls: By default, on if `ca` or `cert` is given, or a token would leave this machine.
            ca: The CA certificate that signed the server's, if not in the system trust store.
            cert: This client's certificate, for mutual TLS.
            key: The private key of `cert`.
            timeout: Seconds for each unary call, including retries.
            max_photo_bytes: Larger photos fail in the client, without being sent.
        """
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ConfabnError("token must be one line of printable ASCII. Check its source.")
        self._target, self._max_photo_bytes = target, max_photo_bytes
        self._pool = ChannelPool(create_channel_factory(target, tls, ca, cert, key, bool(token)))
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._timeout = timeout
        self._streams: WeakSet[ResumingStream] = WeakSet()

    def close(self) -> None:
        for stream in list(self._streams):
            stream.close()
        self._pool.close()

    def _build_grade_call(
        self, photo: PhotoInput, options: RequestOptions
    ) -> UnaryCall[tuple[Assessment, ...]]:
        def parse_response(response: pb.GradeResponse) -> tuple[Assessment, ...]:
            return proto_conversion.parse_assessments(response.assessment, response.assessments)

        fields = proto_conversion.serialize_photo(photo)
        request = pb.GradeRequest(photo=fields, **_serialize_options(options))
        return UnaryCall("Grade", request, parse_response, photo.byte_count)

    def _build_batch_call(
        self, inputs: Iterable[NamedInput], options: RequestOptions, combine: bool
    ) -> UnaryCall[BatchOutcome]:
        encoded = list(map(encode_photo, inputs))
        # A photo that failed to encode is sent empty, so that the outcomes keep their indices.
        request = pb.GradeBatchRequest(
            photos=[photo.fields for photo in encoded],
            combine=combine,
            **_serialize_options(options),
        )

        def parse_response(response: pb.GradeBatchResponse) -> BatchOutcome:
            combined = response.combined, response.combined_by_model
            return BatchOutcome(
                [
                    photo.build_outcome(photo.error or outcome)
                    for photo, outcome in zip(encoded, response.outcomes, strict=True)
                ],
                proto_conversion.parse_assessments(*combined)
                if response.HasField("combined")
                else (),
            )

        return UnaryCall(
            "GradeBatch",
            request,
            parse_response,
            sum(photo.byte_count for photo in encoded),
        )

    def _build_list_call(self) -> UnaryCall[pb.ListModelsResponse]:
        return UnaryCall("ListModels", pb.ListModelsRequest(), lambda response: response)

    def _create_stream(
        self, inputs: Iterable[NamedInput], options: RequestOptions, retry_timeout: float
    ) -> ResumingStream:
        fields = _serialize_options(options)

        @contextmanager
        def open_call(encoded: Iterator[EncodedPhoto]) -> Iterator[Any]:
            requests = (pb.GradeStreamRequest(photo=photo.fields, **fields) for photo in encoded)
            with self._pool.acquire_stub() as stub:
                rpc = stub.GradeStream(requests, metadata=self._metadata)
                try:
                    yield rpc
                finally:
                    rpc.cancel()

        encoded = map(encode_photo, inputs)
        scheduler = StreamScheduler(retry_timeout, not is_single_address(self._target))
        stream = ResumingStream(encoded, open_call, self._convert_error, scheduler)
        self._streams.add(stream)
        return stream

    def _build_call_options(self, call: UnaryCall[Any]) -> dict[str, Any]:
        size_header = (SIZE_KEY, str(call.byte_count))
        return {"timeout": self._timeout, "metadata": [*self._metadata, size_header]}

    def _convert_error(self, error: grpc.RpcError) -> GradingError:
        return convert_rpc_error(error, self._target)


def _serialize_options(options: RequestOptions) -> dict[str, Any]:
    names, limits = options.model_names or [""], options.width_limits
    message = pb.Options(
        overlay=options.overlay,
        no_scan=options.no_scan,
        width_limits=limits._asdict() if limits else None,
    )
    return {"options": message} | ({"models": names} if names[1:] else {"model": names[0]})
