import itertools
import time

import grpc
import pytest

from confabn.v1 import grading_pb2 as pb
from confabn.v1.grading_pb2_grpc import GradingServiceStub
from tests.server.helpers import (
    capture_error,
    create_channel,
    create_stub,
    make_grade_request,
    make_photo,
    make_stream_requests,
)
from tests.support.color_model import (
    NAN_COLOR,
    SLOW_COLOR,
    get_photo_number,
    make_numbered_photo,
    make_solid_photo,
    write_color_model,
)
from tests.support.server_process import LOAD_GAUGES, ServerProcess, wait_until


@pytest.fixture(scope="module")
def slow_server(tmp_path_factory):
    model_directory = write_color_model(tmp_path_factory.mktemp("slow"), matmul_count=200).parent
    limits = {
        "max_photo_bytes": 100_000,
        "max_photo_pixels": 1_000_000,
        "max_batch_photos": 40,
        "max_streams": 3,
        "max_pending_photos": 32,
    }
    with ServerProcess(
        models=model_directory, engine="reference", max_connection_age=1, **limits
    ) as server:
        yield server


@pytest.fixture
def stub(slow_server):
    yield create_stub(slow_server)
    for gauge in LOAD_GAUGES:
        wait_until(lambda gauge=gauge: slow_server.get_metric(gauge) == 0, 30)


def test_limit_errors_name_the_setting(stub):
    assert "max_photo_bytes" in capture_error(stub.Grade, make_grade_request(bytes(100_001)))[1]
    request = make_grade_request(make_numbered_photo(0, size=(1001, 1000)))
    assert "max_photo_pixels" in capture_error(stub.Grade, request)[1]
    request = pb.GradeBatchRequest(photos=[make_photo()] * 41)
    assert "max_batch_photos" in capture_error(stub.GradeBatch, request)[1]
    code, message = capture_error(stub.Grade, make_grade_request(bytes(5 * 2**20)))
    assert code == "RESOURCE_EXHAUSTED"
    assert str(4 * 2**20) in message


def test_overload_is_retryable_and_admitted_calls_are_batched(stub, slow_server):
    initial_batch_count = slow_server.get_metric("confabn_batch_size_count")
    calls = [stub.Grade.future(request) for request in list(map(make_grade_request, range(320)))]
    graded = {
        number: get_photo_number(call.result().assessment)
        for number, call in enumerate(calls)
        if not call.exception()
    }
    rejections = {
        (call.code().name, call.details().partition(":")[0]) for call in calls if call.exception()
    }
    assert rejections == {("UNAVAILABLE", "OVERLOADED")}
    assert len(graded) >= 32
    assert list(graded) == list(graded.values())
    assert (
        slow_server.get_metric("confabn_batch_size_count") - initial_batch_count < len(graded) / 2
    )


@pytest.mark.slow
def test_cancelled_and_expired_photos_are_dropped_before_inference(tmp_path):
    with ServerProcess(
        models=write_color_model(tmp_path, matmul_count=0).parent, engine="reference"
    ) as server:
        stub = create_stub(server)
        slow_call = stub.Grade.future(make_grade_request(make_solid_photo(SLOW_COLOR)))
        wait_until(lambda: server.get_metric("confabn_batch_size_sum") == 1)
        expiring_calls = [
            stub.Grade.future(make_grade_request(number), timeout=0.5) for number in range(3)
        ]
        calls = [stub.Grade.future(make_grade_request(number)) for number in range(27)]
        wait_until(lambda: server.get_metric("confabn_queue_depth") == 30)
        for call in calls[:-1]:
            call.cancel()
        wait_until(lambda: server.get_metric("confabn_photos_total", outcome="cancelled") == 29)
        assert not slow_call.done()
        assert {call.code() for call in expiring_calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        assert get_photo_number(calls[-1].result().assessment) == 26
        assert server.get_metric("confabn_batch_size_sum") == 2


@pytest.mark.slow
def test_unbounded_stream_leaves_capacity_for_unary_calls(stub, slow_server):
    stream = stub.GradeStream(make_stream_requests(itertools.repeat(make_numbered_photo(0))))
    next(stream)
    for number in range(5):
        assert get_photo_number(stub.Grade(make_grade_request(number)).assessment) == number
        assert slow_server.get_metric("confabn_pending_photos") <= 16
    stream.cancel()


def test_client_that_never_reads_gets_backpressure(server):
    """The shared server's model is fast, so only unread responses can apply backpressure."""
    sent_counter = itertools.count()
    request = pb.GradeStreamRequest(
        photo=make_photo(make_numbered_photo(0, "BMP", (200, 200)), id="x" * 4000)
    )
    stub = GradingServiceStub(create_channel(server, ("grpc.http2.bdp_probe", 0)))
    call = stub.GradeStream(request for _ in sent_counter)
    sent_counts = [next(sent_counter)]
    while len(sent_counts) < 3 or sent_counts[-1] - sent_counts[-2] > 1:
        assert sent_counts[-1] < 2000
        time.sleep(0.5)
        sent_counts.append(next(sent_counter))
    assert server.get_metric("confabn_pending_photos") == 0
    call.cancel()
    wait_until(lambda: server.get_metric("confabn_open_streams") == 0)


def test_nan_output_fails_only_its_photo(stub):
    request = pb.GradeBatchRequest(
        photos=[make_photo(1), make_photo(make_solid_photo(NAN_COLOR)), make_photo(2)]
    )
    outcomes = stub.GradeBatch(request).outcomes
    assert [outcome.error.reason for outcome in outcomes] == ["", "OUTPUT_NOT_FINITE", ""]


@pytest.mark.slow
def test_stream_survives_pings_and_max_connection_age(slow_server):
    def generate_numbers_slowly():
        for number in range(4):
            yield number
            time.sleep(1.2)

    ping_options = [("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)]
    responses = GradingServiceStub(create_channel(slow_server, *ping_options)).GradeStream(
        make_stream_requests(generate_numbers_slowly())
    )
    assert [get_photo_number(response.outcome.assessment) for response in responses] == [0, 1, 2, 3]
