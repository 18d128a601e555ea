"""Stalled, slow or oversized calls don't block other clients."""

import itertools
import threading
from contextlib import suppress

import grpc
import pytest

from benchmarks.memory import send_concurrent_calls
from confabn.client import Client
from confabn.grading.admission.upload_limiter import MAX_PENDING_FIRST_READS
from tests.server.helpers import (
    capture_error,
    create_channel,
    create_stub,
    make_grade_request,
    make_stream_requests,
)
from tests.support.color_model import get_photo_number, make_numbered_photo
from tests.support.load import GRADE, serialize_grade_request
from tests.support.misbehaving_clients import open_stalled_calls, send_oversized_batch
from tests.support.server_process import ServerProcess, wait_until
from tests.support.tcp_proxy import TcpProxy

MIB = 2**20


@pytest.fixture(scope="module")
def low_limit_server(color_model):
    limits = {"max_photo_bytes": 16 * MIB, "max_pending_bytes": 128 * MIB, "max_streams": 3}
    with ServerProcess(models=color_model.parent, **limits) as server:
        yield server


@pytest.mark.parametrize("method", ["Grade", "GradeBatch", "GradeStream"])
def test_stalled_calls_hold_no_slot_and_are_not_counted_as_invalid(server, method):
    stub = create_stub(server)
    invalid_count = server.get_metric("confabn_photos_total", outcome="request_invalid")

    def count_finished_calls():
        return server.get_metric("confabn_request_duration_seconds_count", method=method)

    with open_stalled_calls(server.address, 300, method) as calls:
        assert get_photo_number(stub.Grade(make_grade_request(5), timeout=30).assessment) == 5
        assert (
            next(stub.GradeStream(make_stream_requests([1]), timeout=30)).outcome.assessment.level
            == "fair"
        )
        wait_until(lambda: server.get_metric("confabn_pending_bytes") == 0, 30)
        assert server.get_metric("confabn_pending_photos") == 0
        assert not any(call.done() for call in calls)
        finished_count = count_finished_calls()
    if method == "GradeStream":
        wait_until(lambda: server.get_metric("confabn_open_streams") == 0, 30)
    else:
        wait_until(lambda: count_finished_calls() == finished_count + 300, 30)
    assert server.get_metric("confabn_photos_total", outcome="request_invalid") == invalid_count


def test_stalled_calls_above_the_limit_are_evicted(server):
    with open_stalled_calls(server.address, MAX_PENDING_FIRST_READS + 5) as calls:
        wait_until(lambda: sum(call.done() for call in calls) == 5, 30)
        assert {call.details().partition(":")[0] for call in calls if call.done()} == {"OVERLOADED"}
        assert get_photo_number(create_stub(server).Grade(make_grade_request(5)).assessment) == 5


def test_call_without_request_is_invalid(server):
    call = create_channel(server).stream_unary(GRADE)
    assert capture_error(call, iter(()))[1].startswith("REQUEST_INVALID")


def test_max_streams_evicts_idle_streams_only(low_limit_server):
    stub, release = create_stub(low_limit_server), threading.Event()
    idle_streams = []
    for _ in range(3):
        idle_streams.append(
            stub.GradeStream(itertools.chain(make_stream_requests([0]), iter(release.wait, True)))
        )
        next(idle_streams[-1])

    def try_new_stream():
        with suppress(grpc.RpcError):  # No stream has been idle for long enough yet.
            return next(stub.GradeStream(make_stream_requests([1])))

    assert wait_until(try_new_stream, 30).outcome.assessment.level == "fair"
    assert capture_error(next, idle_streams[0])[1].startswith("TOO_MANY_STREAMS")
    release.set()
    assert [list(stream) for stream in idle_streams[1:]] == [[], []]

    busy_streams = [
        stub.GradeStream(make_stream_requests(itertools.repeat(make_numbered_photo(0))))
        for _ in range(3)
    ]
    readers = [
        threading.Thread(target=capture_error, args=(list, stream)) for stream in busy_streams
    ]
    for stream, reader in zip(busy_streams, readers, strict=True):
        next(stream)
        reader.start()
    code, message = capture_error(next, stub.GradeStream(make_stream_requests([1])))
    for stream in busy_streams:
        stream.cancel()
    assert code == "UNAVAILABLE"
    assert "max_streams" in message


def test_oversized_batch_is_rejected_before_parsing(low_limit_server):
    baseline_megabytes = low_limit_server.rss_megabytes
    assert send_oversized_batch(low_limit_server.address, 30 * MIB) == "TOO_MANY_PHOTOS"
    assert (
        low_limit_server.peak_rss_megabytes - baseline_megabytes < 150
    )  # Parsed, it would take over a gigabyte.


def test_rejected_batch_is_freed_immediately(server):
    baseline_megabytes = server.rss_megabytes
    assert send_oversized_batch(server.address, 200 * MIB) == "TOO_MANY_PHOTOS"
    wait_until(lambda: server.rss_megabytes - baseline_megabytes < 100, 10)


@pytest.mark.slow
def test_slow_uploads_stay_within_memory_limit_and_some_finish(low_limit_server):
    request = serialize_grade_request(make_numbered_photo(1, "BMP", (2500, 2000)))
    baseline_megabytes = low_limit_server.rss_megabytes
    with TcpProxy(low_limit_server.port, bytes_per_second=2e6) as proxy:
        status_counts = send_concurrent_calls(proxy.address, request, 60)
    assert status_counts.keys() == {"OK", "UNAVAILABLE"}
    assert (
        low_limit_server.peak_rss_megabytes - baseline_megabytes < 128 * 2 + 32 * 3 + 128
    )  # They send 900 MB.


def test_oversized_photo_does_not_end_its_stream(low_limit_server):
    contents = [1, bytes(17 * MIB), 2, bytes(40 * MIB), 3]
    outcomes = [
        response.outcome
        for response in create_stub(low_limit_server).GradeStream(make_stream_requests(contents))
    ]
    expected = [1, "PHOTO_TOO_MANY_BYTES", 2, "PHOTO_TOO_MANY_BYTES", 3]
    assert [
        outcome.error.reason or get_photo_number(outcome.assessment) for outcome in outcomes
    ] == expected

    # gRPC itself ends the stream at these sizes, and the client resumes without them.
    photos = [make_numbered_photo(1), bytes(66 * MIB), make_numbered_photo(2), bytes(65 * MIB)]
    with Client(low_limit_server.address) as client:
        outcomes = list(client.grade_stream([*photos, make_numbered_photo(3)]))
    assert [
        outcome.error.reason if outcome.error else get_photo_number(outcome.assessment)
        for outcome in outcomes
    ] == expected
