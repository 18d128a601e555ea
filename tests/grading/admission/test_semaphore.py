import asyncio
import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from confabn.grading.admission.load_table import LoadTable
from confabn.grading.admission.semaphore import WeightedSemaphore
from tests.support.fuzzing import seeded


async def start_acquiring(semaphore, amount):
    task = asyncio.create_task(semaphore.reserve(amount).acquire())
    await asyncio.sleep(0)
    return task


def create_shared_semaphores(capacity):
    load = LoadTable(2)
    tables = [copy.copy(load).bind_worker(index) for index in range(2)]
    return load, *(WeightedSemaphore(capacity, t.get_semaphore_counters("decodes")) for t in tables)


async def test_reservation_is_released_on_error():
    semaphore = WeightedSemaphore(10)
    with pytest.raises(ZeroDivisionError):
        async with semaphore.reserve(7):
            assert semaphore.used.total / 0
    assert semaphore.used.total == 0


async def test_overcommit_grants_any_amount_below_capacity():
    semaphore = WeightedSemaphore(10, overcommit=True, bypass_threshold=2)
    tasks = [await start_acquiring(semaphore, amount) for amount in (9, 100, 3, 2)]
    assert [task.done() for task in tasks] == [True, True, False, True]
    tasks[1].result().release()
    tasks[3].result().release()
    assert (await tasks[2]).amount == 3


async def test_waiters_alternate_between_oldest_and_newest():
    semaphore, order = WeightedSemaphore(1), []

    async def record_turn(index):
        async with semaphore.reserve(1):
            order.append(index)

    async with semaphore.reserve(1):
        tasks = [asyncio.create_task(record_turn(index)) for index in range(5)]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    assert order == [0, 4, 1, 3, 2]


async def test_large_waiter_is_not_starved_and_its_cancellation_unblocks_others():
    semaphore = WeightedSemaphore(10)
    _, large, small = [await start_acquiring(semaphore, amount) for amount in (5, 10, 1)]
    assert not small.done()
    large.cancel()
    assert (await small).amount == 1


async def test_cancellation_after_grant_releases_amount():
    semaphore = WeightedSemaphore(1)
    holder, waiter = [await start_acquiring(semaphore, 1) for _ in range(2)]
    holder.result().release()
    waiter.cancel()
    await asyncio.wait([waiter])
    assert semaphore.used.total == 0


async def test_older_waiter_of_another_worker_goes_first():
    _, first, second = create_shared_semaphores(10)
    holder, older = await start_acquiring(first, 6), await start_acquiring(second, 10)
    newer = await start_acquiring(first, 4)
    holder.result().release()
    reservation = await older
    assert not newer.done()
    reservation.release()
    assert (await newer).amount == 4


async def test_clearing_dead_worker_frees_its_reservations():
    load, dead, alive = create_shared_semaphores(10)
    await dead.reserve(10).acquire()
    waiter = await start_acquiring(alive, 10)
    assert not waiter.done()
    load.clear_worker(0)
    assert (await waiter).amount == 10


@seeded
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 10), st.booleans()), max_size=8))
def test_capacity_holds_and_every_waiter_is_served(requests):
    async def run_requests():
        _, *semaphores = create_shared_semaphores(10)

        async def hold(worker_index, amount):
            async with semaphores[worker_index].reserve(amount):
                assert semaphores[0].used.total <= 10
                await asyncio.sleep(0)

        async with asyncio.timeout(30), asyncio.TaskGroup() as group:
            tasks = [group.create_task(hold(index, amount)) for index, amount, _ in requests]
            await asyncio.sleep(0)
            for task, (_, _, is_cancelled) in zip(tasks, requests, strict=True):
                if is_cancelled:
                    task.cancel()
        assert all(semaphore.has_capacity(10) for semaphore in semaphores)

    asyncio.run(run_requests())
