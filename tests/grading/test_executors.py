import asyncio

from confabn.grading.executors import BurstExecutor


async def test_bursts_keep_order_isolate_errors_and_skip_cancelled_tasks():
    executor, executed = BurstExecutor(), []

    def invert(value):
        executed.append(value)
        return 1 / value

    tasks = [asyncio.create_task(executor.run(invert, value)) for value in range(20)]
    await tasks[1]
    assert len(executed) < 20  # The loop runs between bursts.
    tasks[19].cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert isinstance(results[0], ZeroDivisionError)
    assert results[1:19] == [1 / value for value in range(1, 19)]
    assert executed == list(range(19))
    assert await executor.run(invert, 2) == 0.5
