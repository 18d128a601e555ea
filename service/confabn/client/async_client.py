"""The client for asyncio programs."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar, Unpack, overload

import grpc

from confabn.assessment import Assessment, Outcome
from confabn.client.base_client import BaseClient, UnaryCall
from confabn.client.inputs import PhotoLike, read_inputs
from confabn.client.interface import (
    BatchOutcome,
    GradeArguments,
    RequestOptions,
    read_single_input,
    resolve_overlay,
)
from confabn.client.streaming.live import FrameDropper
from confabn.v1 import grading_pb2 as pb

T = TypeVar("T")


class AsyncClient(BaseClient):
    """`Client`'s methods as coroutines. Cancelling a task cancels its call on the server."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    @overload
    async def grade(
        self, photo: PhotoLike, *, model: str = "", **arguments: Unpack[GradeArguments]
    ) -> Assessment: ...

    @overload
    async def grade(
        self,
        photo: PhotoLike,
        *,
        model: list[str] | tuple[str, ...],
        **arguments: Unpack[GradeArguments],
    ) -> tuple[Assessment, ...]: ...

    async def grade(
        self,
        photo: PhotoLike,
        *,
        model: str | Sequence[str] = "",
        overlay: bool | None = None,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
    ) -> Assessment | tuple[Assessment, ...]:
        options = RequestOptions(model, resolve_overlay(overlay), no_scan, width_limits)
        call = await asyncio.to_thread(
            lambda: self._build_grade_call(read_single_input(photo, self._max_photo_bytes), options)
        )
        return options.unwrap_assessments(await self._invoke(call))

    async def grade_batch(
        self,
        photos: Iterable[PhotoLike],
        *,
        model: str | Sequence[str] = "",
        overlay: bool = False,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
        combine: bool = False,
    ) -> BatchOutcome:
        options = RequestOptions(model, overlay, no_scan, width_limits)
        inputs = read_inputs(photos, self._max_photo_bytes)
        call = await asyncio.to_thread(self._build_batch_call, inputs, options, combine)
        return await self._invoke(call)

    async def grade_stream(
        self,
        photos: Iterable[PhotoLike] | AsyncIterable[PhotoLike],
        *,
        model: str | Sequence[str] = "",
        overlay: bool = False,
        no_scan: bool = False,
        width_limits: tuple[float, float] | None = None,
        newest_only: bool = False,
        patience: float = 600,
    ) -> AsyncGenerator[Outcome, None]:
        options = RequestOptions(model, overlay, no_scan, width_limits)
        loop = asyncio.get_running_loop()
        source = _iterate_on_loop(photos, loop) if isinstance(photos, AsyncIterable) else photos
        inputs = read_inputs(source, self._max_photo_bytes)
        dropper = FrameDropper(inputs) if newest_only else None
        stream = self._create_stream(dropper or inputs, options, patience)
        executor = ThreadPoolExecutor(1, "confabn-stream")
        try:
            # Polling first saves a thread handoff for each outcome that is already there.
            while outcome := (
                stream.poll_outcome()
                or await loop.run_in_executor(executor, stream.wait_for_outcome)
            ):
                for merged in dropper.merge_outcome(outcome) if dropper else [outcome]:
                    yield merged
        finally:
            if dropper:
                dropper.close()
            stream.close()
            executor.shutdown(wait=False)

    async def list_models(self) -> pb.ListModelsResponse:
        return await self._invoke(self._build_list_call())

    async def _invoke(self, call: UnaryCall[T]) -> T:
        loop, finished = asyncio.get_running_loop(), asyncio.Event()

        def notify_loop(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(finished.set)

        with self._pool.acquire_stub() as stub:
            method = getattr(stub, call.method_name)
            future = method.future(call.request, **self._build_call_options(call))
            future.add_done_callback(notify_loop)
            try:
                await finished.wait()
                return call.parse_response(future.result())
            except grpc.RpcError as error:
                raise self._convert_error(error) from None
            finally:
                future.cancel()


def _iterate_on_loop(photos: AsyncIterable[T], loop: asyncio.AbstractEventLoop) -> Iterator[T]:
    """Iterates `photos` on `loop`, blocking the calling thread for each item."""
    iterator = aiter(photos)

    async def get_next() -> T:
        return await anext(iterator)

    with suppress(StopAsyncIteration):
        while True:
            yield asyncio.run_coroutine_threadsafe(get_next(), loop).result()
