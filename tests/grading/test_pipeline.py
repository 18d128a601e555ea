import asyncio
import threading

import pytest
from prometheus_client import REGISTRY

from confabn.assessment import ReviewReason
from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from tests.grading.fakes import (
    POISON,
    FakeModel,
    FakeScanner,
    create_grader,
    make_photo,
    start_grading,
    wait_until,
)


def get_queue_depth(model):
    return REGISTRY.get_sample_value("confabn_queue_depth", {"model": model.name})


async def start_blocked_scan(grader, model, view_count):
    """Starts photo 1, and blocks the engine from its second view on."""
    engine, run = model.engine, model.engine.run

    def run_then_block(batch):
        engine.run = run
        engine.unblocked.set()
        outputs = run(batch)
        engine.unblocked.clear()
        return outputs

    engine.run = run_then_block
    task = start_grading(grader, make_photo(1, view_count))
    await wait_until(lambda: len(engine.batches) == 1 + engine.max_concurrency)
    return task


async def wait_until_idle(grader):
    await wait_until(lambda: grader.pipeline.reserved_bytes == grader.admission.pending_count == 0)


def block_wide_decodes(monkeypatch):
    """Returns the events for a blocked decode's start and for releasing all of them."""
    load, started, release = PhotoDecoder.load, threading.Event(), threading.Event()

    def load_after_release(decoder, *arguments):
        if decoder.region.width > 1:
            started.set()
            assert release.wait(60)
        return load(decoder, *arguments)

    monkeypatch.setattr(PhotoDecoder, "load", load_after_release)
    return started, release


async def test_scan_uses_every_engine_thread_and_gets_outputs_in_order():
    model = FakeModel(max_concurrency=3)
    grader = create_grader(model)
    scan = await start_blocked_scan(grader, model, 100)
    model.engine.unblocked.set()
    assert (await scan)[0].attention_map.shape == (1, 100)
    await wait_until_idle(grader)


async def test_small_photos_and_scan_share_batches_round_robin():
    model = FakeModel(max_batch_size=4)
    grader = create_grader(model)
    scan = await start_blocked_scan(grader, model, 100)
    calls = [start_grading(grader, make_photo(2)) for _ in range(20)]
    await wait_until(lambda: get_queue_depth(model) == 95 + 20)
    model.engine.unblocked.set()
    await asyncio.gather(scan, *calls)
    assert [sorted(batch) for batch in model.engine.batches[2:12]] == [[1, 1, 2, 2]] * 10


async def test_large_photo_does_not_wait_for_running_scans():
    model = FakeModel()
    grader = create_grader(model)
    scans = [await start_blocked_scan(grader, model, 100)]
    scans += [start_grading(grader, make_photo(1, 100)) for _ in range(9)]
    await wait_until(lambda: get_queue_depth(model) == 98 + 9)
    short_scan = start_grading(grader, make_photo(2, 10))
    await wait_until(lambda: len(model.images) == 11)  # It is decoded while the engine is blocked.
    run, batch_permits = model.engine.run, threading.Semaphore(0)

    def run_with_permit(batch):
        assert batch_permits.acquire(timeout=60)
        return run(batch)

    async def grant_permits_one_by_one():
        while not short_scan.done():
            await asyncio.sleep(0.002)
            batch_permits.release()

    model.engine.run = run_with_permit
    model.engine.unblocked.set()
    await grant_permits_one_by_one()
    assert sum(scan.done() for scan in scans) <= 1
    batch_permits.release(1000)
    await asyncio.gather(*scans)


async def test_backlog_of_scans_completes_in_order_and_delays_no_small_photo():
    grader = create_grader(model := FakeModel())
    scans = []
    for number in range(1, 21):
        scans.append(start_grading(grader, make_photo(number, 4)))
        await wait_until(lambda: get_queue_depth(model) + len(model.engine.batches) == len(scans))
    small = start_grading(grader, make_photo(99))
    await wait_until(lambda: get_queue_depth(model) == 20)
    run, permits = model.engine.run, threading.Semaphore(0)
    model.engine.run = lambda batch: permits.acquire(timeout=60) and run(batch)
    model.engine.unblocked.set()

    def has_queued_every_ready_view():
        """Every scan that has run its first view has requested its zooms."""
        numbers = model.engine.photo_numbers
        view_count = 21 + 3 * len(set(numbers) - {99})
        return get_queue_depth(model) + len(numbers) + 1 == view_count

    for batch_count in range(2, 22):
        await wait_until(has_queued_every_ready_view)
        permits.release()
        await wait_until(lambda count=batch_count: len(model.engine.batches) == count)
    started_count = len(set(model.engine.photo_numbers) - {99})
    permits.release(100)
    await asyncio.gather(small, *scans)
    assert model.engine.photo_numbers.index(99) <= 2
    assert started_count <= 8  # 20 views are enough to complete five.


async def test_scan_counts_towards_admission_up_to_half():
    model = FakeModel()
    grader = create_grader(model, max_pending_photos=10)
    scan = await start_blocked_scan(grader, model, 100)
    calls = [start_grading(grader, make_photo(2)) for _ in range(6)]
    await wait_until(calls[-1].done)
    model.engine.unblocked.set()
    results = await asyncio.gather(scan, *calls, return_exceptions=True)
    outcomes = [getattr(result, "reason", "graded") for result in results]
    assert outcomes == 5 * ["graded"] + 2 * [Reason.OVERLOADED]


async def test_cancelled_views_never_reach_engine():
    model = FakeModel()
    grader = create_grader(model)
    cancelled = [await start_blocked_scan(grader, model, 100)]
    cancelled += [start_grading(grader, make_photo(2)) for _ in range(3)]
    remaining = start_grading(grader, make_photo(3))
    await wait_until(lambda: get_queue_depth(model) == 98 + 4)
    for task in cancelled:
        task.cancel()
    await asyncio.wait(cancelled)
    model.engine.unblocked.set()
    await remaining
    await wait_until_idle(grader)
    assert (model.engine.photo_numbers, get_queue_depth(model)) == ([1, 1, 3], 0)


async def test_cancelled_decode_keeps_reservation_until_thread_ends(monkeypatch):
    started, release = block_wide_decodes(monkeypatch)
    grader = create_grader(model := FakeModel())
    call = start_grading(grader, make_photo(1, 20))
    await wait_until(started.is_set)
    call.cancel()
    model.engine.unblocked.set()
    await start_grading(grader, make_photo(2))
    assert grader.pipeline.reserved_bytes > 0
    release.set()
    await wait_until_idle(grader)
    assert call.cancelled()
    assert model.engine.photo_numbers == [2]


@pytest.mark.parametrize("step", ["take_first_views", "build_zoom_views", "build_assessment"])
@pytest.mark.parametrize("model_names", [["rust"], ["rust", "crack"]])
async def test_unexpected_error_fails_call_and_releases_everything(monkeypatch, step, model_names):
    monkeypatch.setattr(FakeScanner, step, lambda *_: 1 / 0)
    models = [FakeModel("rust"), FakeModel("crack")]
    for model in models:
        model.engine.unblocked.set()
    grader = create_grader(*models)
    with pytest.raises(GradingError) as caught:
        await start_grading(grader, make_photo(1, 3), model_names)
    assert caught.value.reason == Reason.INTERNAL
    assert grader.pipeline.reserved_bytes == grader.admission.pending_count == 0


async def test_models_share_decoded_image_and_keep_request_order():
    models = [FakeModel("rust"), FakeModel("crack")]
    for model in models:
        model.engine.unblocked.set()
    grader = create_grader(*models)
    assessments = await start_grading(
        grader, make_photo(7, 5), ["crack", "rust"], scan=False, overlay=True
    )
    assert [(each.model, each.confidence) for each in assessments] == [("crack", 7), ("rust", 7)]
    assert all(assessment.overlay for assessment in assessments)
    assert models[0].images[0] is models[1].images[0]
    assert models[0].engine.photo_numbers == models[1].engine.photo_numbers == [7]
    await wait_until_idle(grader)


async def test_second_model_removes_no_review_reason():
    reasons = (ReviewReason.MAY_BE_MORE_SEVERE, ReviewReason.UNFAMILIAR, ReviewReason.BLURRED)
    models = [FakeModel("rust", reasons=reasons), FakeModel("crack")]
    for model in models:
        model.engine.unblocked.set()
    assessments = await start_grading(create_grader(*models), make_photo(1), ["rust", "crack"])
    assert [assessment.review_reasons for assessment in assessments] == [reasons, ()]


@pytest.mark.parametrize("is_broken", [False, True])
async def test_bad_photo_fails_alone_and_only_broken_engine_is_dead(is_broken):
    model = FakeModel(max_batch_size=4)
    grader = create_grader(model)
    first = start_grading(grader, make_photo(1))
    await wait_until(lambda: model.engine.batches)
    calls = [start_grading(grader, make_photo(number)) for number in (2, POISON, 3)]
    await wait_until(lambda: get_queue_depth(model) == 3)
    model.engine.is_broken = is_broken
    model.engine.unblocked.set()
    results = await asyncio.gather(first, *calls, return_exceptions=True)
    reasons = [getattr(result, "reason", None) for result in results]
    assert reasons == (
        [Reason.ENGINE_FAILED] * 4 if is_broken else [None, None, Reason.INTERNAL, None]
    )
    assert grader.registry.models["rust"].engine_client.is_dead == is_broken


async def test_small_photo_passes_large_ones_waiting_for_memory():
    model = FakeModel()
    decode_bytes = PhotoDecoder(make_photo(1, 100)).estimate_memory(32, (100, 1))
    grader = create_grader(model, max_decoding_bytes=decode_bytes + 3 * 32 * 32 * 100)
    calls = [start_grading(grader, make_photo(1, 100)) for _ in range(3)]
    calls.append(start_grading(grader, make_photo(2)))
    await wait_until(lambda: get_queue_depth(model) == 1 and model.engine.batches)
    assert len(model.images) == 2
    with pytest.raises(GradingError, match="max_decoding_bytes"):
        await start_grading(grader, make_photo(1, 200))
    model.engine.unblocked.set()
    results = await asyncio.gather(*calls)
    assert [assessments[0].confidence for assessments in results] == [1, 1, 1, 2]
    await wait_until_idle(grader)


async def test_stuck_decoders_are_reported_and_block_no_small_photo(monkeypatch):
    _, release = block_wide_decodes(monkeypatch)
    grader = create_grader(model := FakeModel())
    model.engine.unblocked.set()
    stuck = [start_grading(grader, make_photo(1, 20)) for _ in range(grader.pipeline.cpu_count)]
    await wait_until(lambda: grader.pipeline.get_stuck_fraction(0.2) == 1)
    assert (await start_grading(grader, make_photo(2)))[0].confidence == 2
    release.set()
    await asyncio.gather(*stuck)
    await wait_until(lambda: grader.pipeline.get_stuck_fraction(0) == 0)
