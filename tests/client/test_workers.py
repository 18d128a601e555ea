"""The client against a mock of a multi-worker server, where a connection is one worker's."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from confabn import proto_conversion
from confabn.client import AsyncClient, Client, Reason
from confabn.client.streaming.balancer import STREAMS_PER_WORKER
from confabn.client.streaming.scheduler import MAX_CRASHES
from confabn.proto_conversion import WORKERS_KEY
from confabn.v1 import grading_pb2 as pb
from tests.client.mock_server import (
    build_echo_response,
    connect_to_mock,
    get_results,
    run_mock_server,
)

NAMES = [str(number) for number in range(300)]
PHOTOS = [name.encode() for name in NAMES]


def send_metadata(context, worker_count):
    workers = [] if worker_count is None else [(WORKERS_KEY, str(worker_count))]
    context.send_initial_metadata([(proto_conversion.SERVER_KEY, "constant"), *workers])


@pytest.mark.parametrize(
    ("worker_count", "expected_count"),
    [(None, 1), (1, 1), ("invalid", 1), (4, 4 * STREAMS_PER_WORKER)],
)
def test_backlog_is_spread_over_connections_and_stays_ordered(worker_count, expected_count):
    peers, all_connected = [], threading.Barrier(expected_count, timeout=60)

    def handle_stream(requests, context):
        peers.append(context.peer())
        send_metadata(context, worker_count)
        all_connected.wait()
        yield from map(build_echo_response, requests)

    with connect_to_mock(handle_stream) as client:
        assert get_results(client.grade_stream(PHOTOS)) == NAMES
    assert len(set(peers)) == len(peers) == expected_count


def test_one_photo_at_a_time_uses_one_stream():
    peers, camera = [], queue.SimpleQueue()

    def handle_stream(requests, context):
        peers.append(context.peer())
        send_metadata(context, 16)
        yield from map(build_echo_response, requests)

    with connect_to_mock(handle_stream) as client:
        outcomes = client.grade_stream(iter(camera.get, None))
        for name in NAMES[:20]:
            camera.put(name.encode())
            assert next(outcomes).assessment.level == name
        camera.put(None)
        assert list(outcomes) == []
    assert len(peers) == 1


@pytest.mark.parametrize("reason", ["", "ENGINE_FAILED"])
def test_poison_photo_fails_alone_though_the_server_id_is_constant(reason):
    crashes = []

    def handle_stream(requests, context):
        send_metadata(context, 4)
        for request in requests:
            if request.photo.encoded == b"150":
                crashes.append(context.peer())
                context.set_trailing_metadata([(proto_conversion.REASON_KEY, reason)])
                context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")
            yield build_echo_response(request)

    with connect_to_mock(handle_stream) as client:
        results = get_results(client.grade_stream(PHOTOS))
    assert results == [*NAMES[:150], Reason.PHOTO_STOPS_SERVER, *NAMES[151:]]
    assert len(crashes) == MAX_CRASHES


async def test_killed_workers_cost_an_async_stream_only_retries():
    kill_triggers = {b"10", b"11", b"120", b"299"}

    def handle_stream(requests, context):
        send_metadata(context, 4)
        for request in requests:
            if request.photo.encoded in kill_triggers:
                kill_triggers.remove(request.photo.encoded)
                context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")
            yield build_echo_response(request)

    with run_mock_server(GradeStream=handle_stream) as address:
        async with AsyncClient(address) as client:
            assert get_results([outcome async for outcome in client.grade_stream(PHOTOS)]) == NAMES
    assert not kill_triggers


@pytest.mark.parametrize("is_async", [False, True])
async def test_concurrent_unary_calls_and_batches_use_distinct_connections(is_async):
    peers, all_started = set(), threading.Barrier(6, timeout=60)

    def create_handler(response):
        def handle_call(_, context):
            peers.add(context.peer())
            all_started.wait()
            return response

        return handle_call

    with run_mock_server(
        Grade=create_handler(pb.GradeResponse()),
        GradeBatch=create_handler(pb.GradeBatchResponse(outcomes=[{}])),
    ) as address:
        client = AsyncClient(address) if is_async else Client(address)
        calls = 3 * [(client.grade, b"a"), (client.grade_batch, [b"a"])]
        if is_async:
            await asyncio.gather(*(method(argument) for method, argument in calls))
        else:
            with ThreadPoolExecutor(len(calls)) as executor:
                list(executor.map(lambda call: call[0](call[1]), calls))
        client.close()
    assert len(peers) == len(calls)


def test_sequential_unary_calls_share_one_connection():
    def return_peer(_, context):
        return pb.GradeResponse(assessment={"level": context.peer()})

    with run_mock_server(Grade=return_peer) as address, Client(address) as client:
        assert len({client.grade(b"a").level for _ in range(5)}) == 1
