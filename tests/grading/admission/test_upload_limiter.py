import asyncio
import copy

import pytest

from confabn.errors import Reason
from confabn.grading.admission.controller import AdmissionController
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable
from confabn.grading.admission.upload_limiter import (
    MAX_PENDING_FIRST_READS,
    RESERVATION_TICKS,
    UNKNOWN_SIZE,
    UploadLimiter,
)
from confabn.photo import MIB

LIMITS = Limits(max_pending_bytes=512 * MIB, max_photo_bytes=16 * MIB)


class FakeWorker:
    """An `UploadLimiter` whose heap size and ticks the test controls."""

    def __init__(self, load=None):
        self.admission = AdmissionController(LIMITS, load or LoadTable())
        self.heap_size, self.decoding_bytes, self.uploads, self._ticks = 100 * MIB, 0, [], []
        self.limiter = UploadLimiter(
            self.admission, lambda: self.decoding_bytes, lambda: self.heap_size, self._ticks.append
        )

    async def start_uploads(self, count, size=UNKNOWN_SIZE):
        """Their reads never complete."""
        for _ in range(count):
            semaphore = self.admission.call_bytes
            upload = self.limiter.receive(semaphore, asyncio.Event().wait, size, is_first=True)
            self.uploads.append(asyncio.create_task(upload))
        await run_ready_callbacks()

    async def run_tick(self, heap_growth=0):
        self.heap_size += heap_growth
        self._ticks.pop()()
        await run_ready_callbacks()

    def get_evicted_indices(self):
        evicted = [index for index, upload in enumerate(self.uploads) if upload.done()]
        assert all(self.uploads[index].exception().reason == Reason.OVERLOADED for index in evicted)
        return evicted


async def run_ready_callbacks():
    for _ in range(5):
        await asyncio.sleep(0)


@pytest.fixture
async def worker():
    """Has four uploads, of which the first is the oldest."""
    worker = FakeWorker()
    for _ in range(4):
        await worker.start_uploads(1)
        await worker.run_tick()
    return worker


async def test_idle_reservation_expires_after_one_tick():
    worker = FakeWorker()
    await worker.start_uploads(3)
    assert worker.admission.pending_bytes == 3 * UNKNOWN_SIZE
    await worker.run_tick()
    assert (worker.admission.pending_bytes, worker.get_evicted_indices()) == (0, [])


async def test_reservation_lasts_while_heap_grows(worker):
    await worker.start_uploads(1)
    for _ in range(RESERVATION_TICKS - 1):
        await worker.run_tick(heap_growth=5 * MIB)
    assert worker.admission.pending_bytes == UNKNOWN_SIZE
    await worker.run_tick(heap_growth=5 * MIB)
    assert worker.admission.pending_bytes == 0


async def test_newest_uploads_are_evicted_and_count_doubles(worker):
    await worker.run_tick(heap_growth=LIMITS.max_pending_bytes)
    assert worker.get_evicted_indices() == []
    await worker.run_tick(heap_growth=MIB)
    assert worker.get_evicted_indices() == [3]
    await worker.run_tick()
    assert worker.get_evicted_indices() == [1, 2, 3]


async def test_decoding_memory_is_not_attributed_to_uploads(worker):
    worker.decoding_bytes = 2048 * MIB
    await worker.run_tick(heap_growth=2048 * MIB)
    assert worker.get_evicted_indices() == []


async def test_eviction_continues_while_model_loads(worker):
    with worker.limiter.allow_heap_growth(1024 * MIB):
        await worker.run_tick(heap_growth=1024 * MIB + LIMITS.max_pending_bytes)
        assert worker.get_evicted_indices() == []
        await worker.run_tick(heap_growth=MIB)
        assert worker.get_evicted_indices() == [3]


async def test_loaded_model_is_not_attributed_to_uploads(worker):
    with worker.limiter.allow_heap_growth(1024 * MIB):
        worker.heap_size += 1000 * MIB
    await worker.run_tick()
    assert worker.get_evicted_indices() == []


async def test_oldest_first_reads_are_evicted_above_limit():
    worker = FakeWorker()
    await worker.start_uploads(MAX_PENDING_FIRST_READS + 2, size=0)
    assert worker.get_evicted_indices() == [0, 1]


async def test_limit_covers_all_workers_and_spares_the_lighter_one():
    load = LoadTable(2)
    workers = light, heavy = [FakeWorker(copy.copy(load).bind_worker(index)) for index in range(2)]
    for worker in workers:
        await worker.start_uploads(1)
        await worker.run_tick()
    await light.run_tick(heap_growth=200 * MIB)
    await heavy.run_tick(heap_growth=320 * MIB)
    await light.run_tick()
    assert (light.get_evicted_indices(), heavy.get_evicted_indices()) == ([], [0])
