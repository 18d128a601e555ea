"""A worker process that grades chunks of photos."""

import asyncio
from collections.abc import Sequence

from confabn.assessment import Result
from confabn.local.runner import Job, PhotoRunner
from confabn.processes.worker import Worker, WorkerContext


class ChunkWorker(Worker):
    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._runner = PhotoRunner(self.grader)

    async def grade_chunk(self, jobs: Sequence[Job]) -> list[Result]:
        return await asyncio.gather(*map(self._runner.grade_photo, jobs))
