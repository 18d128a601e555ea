"""Forms a batch from the queued views whenever the engine has capacity. There is no timer."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from confabn.array_types import Pixels
from confabn.checkpoints.outputs import Outputs
from confabn.engines.interface import Engine
from confabn.errors import GradingError, Reason
from confabn.grading import metrics
from confabn.grading.inference.client import InferenceResult, ScanStage
from confabn.grading.inference.view_queue import InferenceRequest, ViewQueue
from confabn.grading.tracing import RateLimit

log = logging.getLogger(__name__)
log.addFilter(RateLimit())

FAILURE_MESSAGES = {
    Reason.ENGINE_FAILED: "The engine failed. Send the photo again.",
    Reason.INTERNAL: "The model fails on this photo. Tell the server's operator.",
}

_Batch = list[tuple[InferenceRequest, int]]
"""Each view as its request and its index in `request.views`."""


class Batcher:
    """The `EngineClient` for an engine in this process.

    Its threads only run batches, and exit once it is unreferenced. Its methods and each request's
    `on_done` run on one event loop.
    """

    def __init__(self, engine: Engine, model_name: str, gpu_index: int = 0) -> None:
        device = f"cuda:{gpu_index}" if engine.name.startswith("cuda") else "cpu"
        self.engine, self._model_name = engine, model_name
        self.target_queue_depth = engine.max_batch_size * (engine.max_concurrency + 1)
        self.is_dead = False
        self._queue = ViewQueue()
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(engine.max_concurrency, f"engine-{model_name}")
        self._idle_thread_count = engine.max_concurrency
        self._batch_start_times: dict[int, float] = {}
        self._busy_since = 0.0
        self._queue_depth = metrics.QUEUE_DEPTH.labels(model_name)
        self._batch_size = metrics.BATCH_SIZE.labels(model_name)
        self._busy_seconds = metrics.ENGINE_BUSY_SECONDS.labels(model_name, device)

    async def infer(self, views: Sequence[Pixels], stage: ScanStage) -> InferenceResult:
        completed = asyncio.Event()
        request = InferenceRequest(views, stage, lambda _: completed.set())
        self.submit([request])
        try:
            await completed.wait()
        except asyncio.CancelledError:
            self.cancel(request)
            raise
        if request.failure:
            raise GradingError(request.failure, FAILURE_MESSAGES[request.failure])
        rows = [
            Outputs(*[column[row : row + 1] for column in outputs])
            for outputs, row in map(request.rows.__getitem__, range(len(views)))
        ]
        outputs = rows[0] if len(rows) == 1 else Outputs.concatenate(rows)
        return InferenceResult(outputs, request.started_at)

    def submit(self, requests: Sequence[InferenceRequest]) -> None:
        view_count = sum(request.queued_count for request in requests)
        self._queue_depth.inc(view_count)
        with self._lock:
            for request in requests:
                self._queue.add_request(request)
            batch_count = -(-view_count // self.engine.max_batch_size)
            thread_count = min(self._idle_thread_count, batch_count)
            self._idle_thread_count -= thread_count
        for _ in range(thread_count):
            self._threads.submit(self._run_batch_loop, asyncio.get_running_loop())

    def cancel(self, request: InferenceRequest) -> None:
        """Drops the request's queued views. `on_done` is still called, once none is running."""
        with self._lock:
            count = self._queue.remove_request(request)
        if count:
            self._queue_depth.dec(count)
            request.failure = request.failure or Reason.INTERNAL
            _complete_views(request, count)

    def find_fault(self, timeout: float) -> str | None:
        """Why the engine is unusable: it fails on any input, or a batch exceeds `timeout`."""
        now = time.perf_counter()
        if now - min(self._batch_start_times.copy().values(), default=now) > timeout:
            return "hung engine"
        return "dead engine" if self.is_dead else None

    def _run_batch_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        while batch := self._take_batch():
            self._batch_size.observe(len(batch))
            if not self._try_batch(batch):
                self._retry_individually(batch)
            self._record_batch_end()
            with suppress(RuntimeError):  # The loop has closed, so nothing awaits this batch.
                loop.call_soon_threadsafe(self._complete_batch, batch)

    def _take_batch(self) -> _Batch:
        """If the queue is empty, the calling thread is counted as idle and must return."""
        batch: _Batch = []
        now = time.perf_counter()
        with self._lock:
            while self._queue and len(batch) < self.engine.max_batch_size:
                request, index = self._queue.pop_view()
                request.started_at = request.started_at or now
                batch.append((request, index))
            if not batch:
                self._idle_thread_count += 1
                return batch
            if not self._batch_start_times:
                self._busy_since = now
            self._batch_start_times[threading.get_ident()] = now
        self._queue_depth.dec(len(batch))
        return batch

    def _record_batch_end(self) -> None:
        with self._lock:  # Concurrent batches count once.
            del self._batch_start_times[threading.get_ident()]
            started_at, self._busy_since = self._busy_since, time.perf_counter()
            self._busy_seconds.inc(self._busy_since - started_at)

    def _try_batch(self, batch: _Batch) -> bool:
        try:
            outputs = self.engine.run([request.views[index] for request, index in batch])
        except Exception:
            log.exception("A batch failed.", extra={"model": self._model_name})
            return False
        for row, (request, index) in enumerate(batch):
            request.rows[index] = outputs, row
        return True

    def _retry_individually(self, batch: _Batch) -> None:
        """The engine is dead only if it fails on a blank image too."""
        for request, index in batch:
            if not self.is_dead and not request.failure and not self._try_batch([(request, index)]):
                self.is_dead = not self._can_run(np.full_like(request.views[index], 128))
                request.failure = Reason.INTERNAL
            if self.is_dead:
                request.failure = Reason.ENGINE_FAILED

    def _can_run(self, view: Pixels) -> bool:
        try:
            self.engine.run([view])
        except Exception:
            return False
        return True

    def _complete_batch(self, batch: _Batch) -> None:
        for request, _ in batch:
            if request.failure:
                self.cancel(request)
            _complete_views(request, 1)


def _complete_views(request: InferenceRequest, count: int) -> None:
    request.pending_count -= count
    if not request.pending_count:
        request.on_done(request)
