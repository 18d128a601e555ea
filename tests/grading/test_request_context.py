import asyncio
from dataclasses import replace

import pytest

from confabn.errors import GradingError, Reason
from confabn.grading.request_context import StreamItem
from confabn.photo import MIB
from tests.grading.fakes import (
    FakeModel,
    FakeScanner,
    create_grader,
    make_photo,
    start_grading,
    wait_until,
)


@pytest.fixture
def grader(monkeypatch):
    """Each result takes 1 MiB, and unsent ones may take 8 MiB."""
    build_assessment = FakeScanner.build_assessment
    monkeypatch.setattr(
        FakeScanner,
        "build_assessment",
        lambda *arguments: replace(build_assessment(*arguments), overlay=bytes(MIB - 4)),
    )
    model = FakeModel(max_batch_size=64)
    model.engine.unblocked.set()
    return create_grader(model, max_pending_bytes=32 * MIB)


async def grade_batch(grader, photo_count):
    async with grader.open_request("batch", {}) as request:
        return await request.grade_batch([make_photo(1)] * photo_count, grader.make_options([]))


async def test_unread_stream_results_count_as_pending_and_limit_other_batches(grader):
    items = [StreamItem("", make_photo(1), grader.make_options([]))] * 6
    written = []

    async def read_item():
        return items.pop() if items else None

    async def write_first_then_block(_, result):
        if written:
            await asyncio.Event().wait()
        written.append(result)

    async def grade_stream():
        async with grader.open_request("stream", {}, stream=True) as request:
            await request.grade_stream(read_item, write_first_then_block)

    stream = asyncio.create_task(grade_stream())
    await wait_until(lambda: grader.admission.pending_bytes == 5 * MIB)
    assert len(await grade_batch(grader, 3)) == 3
    with pytest.raises(GradingError, match="max_pending_bytes"):
        await grade_batch(grader, 4)
    assert await start_grading(grader, make_photo(2))
    stream.cancel()
    await wait_until(lambda: grader.admission.pending_bytes == 0)


async def test_only_batch_may_exceed_shared_limit_but_not_response_limit(grader):
    assert len(await grade_batch(grader, 20)) == 20
    with pytest.raises(GradingError) as caught:
        await grade_batch(grader, 200)
    assert caught.value.reason == Reason.TOO_MANY_PHOTOS
    await wait_until(lambda: grader.admission.pending_count == 0)
    assert grader.admission.pending_bytes == 0
