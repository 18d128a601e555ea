"""Assigns chunks of photos to workers, and retries the photos that a crashed process lost."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from confabn.assessment import Result
from confabn.errors import ConfabnError, GradingError, Reason
from confabn.local.pool.backend import CHUNKS_PER_WORKER
from confabn.local.runner import Job
from confabn.processes.group import ProcessGroup
from confabn.processes.rpc import ProcessExitedError
from confabn.processes.supervised import SupervisedProcess

MAX_RETRIES = 3

_ENGINE_POLL_SECONDS = 0.05


class ChunkScheduler:
    def __init__(self, group: ProcessGroup) -> None:
        self._engines = group.engines
        self._free_slots: asyncio.Queue[SupervisedProcess] = asyncio.Queue()
        for worker in group.workers * CHUNKS_PER_WORKER:
            self._free_slots.put_nowait(worker)
        self._slot_count = self._free_slots.qsize()
        self._acquire_lock = asyncio.Lock()

    async def grade_chunk(self, jobs: Sequence[Job]) -> list[Result]:
        async with self._reserve_slots(1) as worker:
            results = await _call_worker(worker, jobs)
        if None not in results:
            return [result for result in results if result]
        # With every slot reserved a retried photo runs alone, so no other photo's crash counts
        # against it.
        async with self._reserve_slots(self._slot_count) as worker:
            return [
                result or await self._retry_photo(worker, job)
                for job, result in zip(jobs, results, strict=True)
            ]

    @asynccontextmanager
    async def _reserve_slots(self, count: int) -> AsyncIterator[SupervisedProcess]:
        """Yields the first slot's worker. The lock keeps two partial reservations from forming."""
        slots: list[SupervisedProcess] = []
        try:
            async with self._acquire_lock:
                while len(slots) < count:
                    slots.append(await self._free_slots.get())
            yield slots[0]
        finally:
            for worker in slots:
                self._free_slots.put_nowait(worker)

    async def _retry_photo(self, worker: SupervisedProcess, job: Job) -> Result:
        for _ in range(MAX_RETRIES):
            for engine in self._engines:
                await _wait_until_healthy(engine)
            (result,) = await _call_worker(worker, [job])
            if result:
                return result
        message = (
            f"The worker or engine process crashed on this photo in {MAX_RETRIES} retries. "
            "Check the free memory, or save the photo again as a JPEG."
        )
        return GradingError(Reason.PHOTO_STOPS_SERVER, message)


async def _call_worker(worker: SupervisedProcess, jobs: Sequence[Job]) -> list[Result | None]:
    """Each job's result, or None if the worker or an engine crashed before it was graded."""
    try:
        results: list[Result] = await worker.call("grade_chunk", jobs)
    except ProcessExitedError:
        return [None] * len(jobs)
    return [
        None
        if isinstance(result, GradingError) and result.reason == Reason.ENGINE_FAILED
        else result
        for result in results
    ]


async def _wait_until_healthy(engine: SupervisedProcess) -> None:
    """A faulty engine fails every request until the supervisor's next health check replaces it."""
    while True:
        with suppress(ConfabnError, ProcessExitedError):
            await engine.call("check_health")
            return
        await asyncio.sleep(_ENGINE_POLL_SECONDS)
