import copy
import math

import pytest

from confabn.errors import GradingError, Reason
from confabn.grading.admission.controller import STREAM_IDLE_SECONDS, AdmissionController
from confabn.grading.admission.limits import Limits
from confabn.grading.admission.load_table import LoadTable


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


class FakeStream:
    def __init__(self, idle_since=math.inf):
        self.idle_since, self.abort_reason = idle_since, None

    def abort(self, error):
        self.abort_reason = error.reason


def create_controllers(worker_count, clock=None, **limits):
    load = LoadTable(worker_count)
    return [
        AdmissionController(Limits(**limits), copy.copy(load).bind_worker(index), clock)
        for index in range(worker_count)
    ]


def test_call_limit_covers_all_workers():
    first, second = create_controllers(2, max_pending_photos=3)
    for controller in (first, second, first):
        controller.acquire_call_slot(None)
    with pytest.raises(GradingError, match=r"3 photos \(max_pending_photos\)"):
        second.acquire_call_slot(None)
    first.release_call_slot()
    second.acquire_call_slot(None)
    assert (first.local_photo_count, second.local_photo_count, first.pending_count) == (1, 2, 3)


def test_extra_views_fill_at_most_half():
    (controller,) = create_controllers(1, max_pending_photos=10)
    controller.extra_views.local = 1000
    assert controller.pending_count == 5


def test_call_that_would_expire_in_queue_is_rejected():
    (controller,) = create_controllers(1)
    for _ in range(200):
        controller.record_latency(1.0, photo_count=10)
    for _ in range(10):
        controller.acquire_call_slot(None)
    controller.check_capacity(seconds_left=1.5)
    with pytest.raises(GradingError, match=r"would take 1\.0 s"):
        controller.check_capacity(seconds_left=1.3)


def test_longest_idle_stream_is_evicted_only_after_timeout():
    (controller,) = create_controllers(1, clock := FakeClock(), max_streams=3)
    streams = [FakeStream(), FakeStream(idle_since=0.1), FakeStream(idle_since=0)]
    for stream in streams:
        controller.register_stream(stream)
    clock.now = 0.9 * STREAM_IDLE_SECONDS
    with pytest.raises(GradingError, match="max_streams"):
        controller.register_stream(FakeStream())
    clock.now = 10
    controller.register_stream(FakeStream())
    assert [stream.abort_reason for stream in streams] == [None, None, Reason.TOO_MANY_STREAMS]


def test_stream_idle_in_another_worker_is_evicted_there():
    first, second = create_controllers(2, clock := FakeClock(), max_streams=1)
    first.register_stream(idle := FakeStream(idle_since=0))
    first.rebalance_streams()
    with pytest.raises(GradingError, match="max_streams"):
        second.register_stream(FakeStream())
    clock.now = 10
    first.rebalance_streams()
    second.register_stream(FakeStream())
    with pytest.raises(GradingError, match="max_streams"):
        second.register_stream(FakeStream())
    first.rebalance_streams()
    assert idle.abort_reason == Reason.TOO_MANY_STREAMS
