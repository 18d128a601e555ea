"""The stream's state machine, with no sockets, threads or clock."""

import itertools
import random
from collections import Counter

import pytest

from confabn.client.encoded_photo import EncodedPhoto
from confabn.client.streaming.backoff import MAX_DELAY
from confabn.client.streaming.balancer import (
    BUSY_PHOTO_COUNT,
    MAX_PROBE_DELAY,
    STREAMS_PER_WORKER,
    ServerInfo,
)
from confabn.client.streaming.scheduler import (
    MAX_CRASHES,
    MAX_PENDING_BYTES,
    MAX_PENDING_PHOTOS,
    StreamScheduler,
)
from confabn.errors import GradingError, Reason
from confabn.v1 import grading_pb2 as pb

DISCONNECT = GradingError(Reason.UNREACHABLE, "Socket closed")
RETRY_INTERVAL = 2 * MAX_DELAY
"""Longer than any backoff."""


def create_scheduler(byte_counts, retry_timeout=600, may_have_replicas=False):
    scheduler = StreamScheduler(retry_timeout, may_have_replicas)
    for index, byte_count in enumerate(byte_counts):
        scheduler.add_photo(EncodedPhoto(str(index), {}, byte_count))
    return scheduler


def connect(scheduler, server, now=0):
    """Returns the first stream, and the commands from before and after its metadata."""
    commands = scheduler.schedule(now)
    scheduler.record_metadata(commands[0].stream, server)
    return commands[0].stream, commands + scheduler.schedule(now)


def get_photo_ids(commands):
    return [command.photo.id for command in commands if command.photo]


def pop_results(scheduler):
    results = []
    while scheduler.has_result:
        _, result = scheduler.pop_result()
        results.append(result.reason if isinstance(result, GradingError) else result.photo_id)
    return results


def test_backlog_waits_for_the_worker_count():
    assert len(create_scheduler([1] * 10).schedule(0)) == BUSY_PHOTO_COUNT


@pytest.mark.parametrize(("worker_count", "scale"), [(1, 1), (4, 1), (16, 4)])
@pytest.mark.parametrize(
    ("byte_count", "capacity"), [(1, MAX_PENDING_PHOTOS), (MAX_PENDING_BYTES // 8, 8)]
)
def test_capacity_follows_the_worker_count(worker_count, scale, byte_count, capacity):
    scheduler = create_scheduler([byte_count] * (scale * capacity - 1))
    connect(scheduler, ServerInfo("a", worker_count))
    assert scheduler.has_capacity
    scheduler.add_photo(EncodedPhoto("last", {}, byte_count))
    assert not scheduler.has_capacity


def test_retries_back_off_and_end_after_the_timeout():
    scheduler, now, delays = create_scheduler([1], retry_timeout=20), 0, []
    while not scheduler.error:
        (command,) = scheduler.schedule(now)
        scheduler.record_failure(command.stream, DISCONNECT, now)
        assert scheduler.schedule(now) == []
        delays.append(scheduler.get_retry_delay(now))
        now += delays[-1] + 1e-9
    assert sum(delays[:-2]) <= 20 < sum(delays[:-1])
    assert delays[0] < 0.1 < 1 <= delays[-1] <= 1.5 * MAX_DELAY
    assert scheduler.error is DISCONNECT
    assert pop_results(scheduler) == []


def test_isolation_ends_when_the_same_server_responds():
    scheduler = create_scheduler([1] * 4)
    scheduler.record_failure(connect(scheduler, ServerInfo("a"))[0], DISCONNECT, 0)
    stream, commands = connect(scheduler, ServerInfo("a"), RETRY_INTERVAL)
    assert get_photo_ids(commands) == ["0"]
    scheduler.record_response(stream, pb.Outcome())
    assert get_photo_ids(scheduler.schedule(RETRY_INTERVAL)) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("worker_count", "reason", "timed_out"),
    [(1, "UNREACHABLE", False), (8, "UNREACHABLE", True), (8, "SHUTTING_DOWN", False)],
)
def test_failures_that_are_not_crashes_fail_no_photo(worker_count, reason, timed_out):
    scheduler, error = create_scheduler([1]), GradingError(Reason(reason), "")
    for attempt in range(3 * MAX_CRASHES):
        now = attempt * RETRY_INTERVAL
        stream, _ = connect(scheduler, ServerInfo("a", worker_count), now)
        scheduler.record_failure(stream, error, now, timed_out=timed_out)
    assert (scheduler.has_result, scheduler.error) == (False, None)


def test_rejected_extra_stream_is_not_reopened():
    scheduler = create_scheduler([1] * 4, retry_timeout=0)
    first_stream, commands = connect(scheduler, ServerInfo("a", 2))
    extra_stream = commands[-1].stream
    scheduler.record_metadata(extra_stream, ServerInfo("a", 2))
    assert get_photo_ids(scheduler.schedule(0)[:2]) == ["2", "3"]
    scheduler.record_failure(extra_stream, GradingError(Reason.TOO_MANY_STREAMS, ""), 0)
    scheduler.record_response(first_stream, pb.Outcome())
    commands = scheduler.schedule(RETRY_INTERVAL)
    assert get_photo_ids(commands) == ["2", "3"]
    assert {command.stream for command in commands} == {first_stream}


def test_probes_of_a_lone_server_back_off_and_find_a_new_replica():
    scheduler, probe_times = create_scheduler([1] * 100, may_have_replicas=True), []
    _, commands = connect(scheduler, ServerInfo("a"))
    now = 0
    while now < 60:
        probe = commands[-1].stream
        probe_times.append(now)
        scheduler.record_metadata(probe, ServerInfo("a"))
        assert scheduler.schedule(now) == [(probe, None, True)]
        scheduler.record_end(probe)
        now += scheduler.get_retry_delay(now) + 1e-9
        commands = scheduler.schedule(now)
    assert probe_times[-1] - probe_times[-2] == pytest.approx(MAX_PROBE_DELAY)
    scheduler.record_metadata(commands[-1].stream, ServerInfo("b"))
    assert get_photo_ids(scheduler.schedule(now)) == ["2", "3"]
    assert scheduler.error is None


@pytest.mark.parametrize(
    ("worker_count", "expected_count"), [(1, 1), (2, 2 * STREAMS_PER_WORKER), (16, 15)]
)
def test_replicas_get_equal_stream_counts_though_one_is_found_first(worker_count, expected_count):
    scheduler, open_streams = create_scheduler([1] * 1000, may_have_replicas=True), set()
    server_ids = itertools.chain("a" * 60, itertools.cycle("abc"))
    for step in range(300):
        for stream, _, half_close in scheduler.schedule(step * MAX_PROBE_DELAY):
            if half_close:
                open_streams.remove(stream)
            elif stream not in open_streams:
                open_streams.add(stream)
                scheduler.record_metadata(stream, ServerInfo(next(server_ids), worker_count))
    counts = Counter(stream.server.id for stream in open_streams if stream.in_flight)
    assert counts == dict.fromkeys("abc", expected_count)


def test_oversized_photo_fails_and_smaller_ones_are_resent():
    scheduler = create_scheduler([5, 90, 7, 90])
    stream, _ = connect(scheduler, ServerInfo("a"))
    scheduler.record_failure(stream, GradingError(Reason.PHOTO_TOO_MANY_BYTES, ""), 0)
    commands = scheduler.schedule(0)
    for stream, photo, _ in commands:
        scheduler.record_response(stream, pb.Outcome(photo_id=photo.id))
    too_large = Reason.PHOTO_TOO_MANY_BYTES
    assert pop_results(scheduler) == ["0", too_large, "2", too_large]


@pytest.mark.parametrize("seed", range(40))
def test_only_poison_photos_fail_under_random_interleavings(seed):
    """A crash fails every stream of one worker, and the client sees each failure separately."""
    rng = random.Random(seed)
    worker_count, photo_ids = rng.choice([1, 2, 8]), [str(index) for index in range(200)]
    poison_ids = set(rng.sample(photo_ids, 4))
    scheduler, source, results = StreamScheduler(1e9, seed % 2 == 0), iter(photo_ids), []
    queues, workers, broken_streams, server_id = {}, {}, set(), 0
    for step in range(100_000):
        now = step * 0.01
        if scheduler.has_capacity:
            if photo_id := next(source, None):
                scheduler.add_photo(EncodedPhoto(photo_id, {}, 1))
            else:
                scheduler.end_input()
        for stream, photo, half_close in scheduler.schedule(now):
            if stream not in workers:
                workers[stream], queues[stream] = rng.randrange(worker_count), []
                scheduler.record_metadata(stream, ServerInfo(str(server_id), worker_count))
            if photo or half_close:
                queues.get(stream, []).append(photo)
        ready_streams = [stream for stream in queues if queues[stream] or stream in broken_streams]
        if ready_streams and rng.random() < 0.7:
            stream = rng.choice(ready_streams)
            if stream in broken_streams:
                del queues[stream]
                scheduler.record_failure(stream, DISCONNECT, now)
            elif any(photo and photo.id in poison_ids for photo in queues[stream]):
                broken_streams |= {other for other in queues if workers[other] == workers[stream]}
                server_id += worker_count == 1
            elif photo := queues[stream].pop(0):
                scheduler.record_response(stream, pb.Outcome(photo_id=photo.id))
            else:
                del queues[stream]
                scheduler.record_end(stream)
        results += pop_results(scheduler)
        if scheduler.is_finished or scheduler.error:
            break
    assert results == [
        Reason.PHOTO_STOPS_SERVER if photo_id in poison_ids else photo_id for photo_id in photo_ids
    ]
