"""Responses are bounded, count as pending until they are sent, and outlast the drain's grace."""

import http.client
import json
import struct
import subprocess
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from confabn.checkpoints.card import ScanConfig
from confabn.errors import GradingError
from confabn.grading.admission.load_table import create_local_counter
from confabn.grading.admission.responses import MAX_RESPONSE_BYTES, ResponseLimiter
from confabn.grading.admission.semaphore import WeightedSemaphore
from confabn.photo import MIB
from confabn.server.open_inference.attention_maps import MAX_TENSOR_CELLS, stack_maps
from tests.server.helpers import capture_error, create_channel, create_stub, make_grade_request
from tests.server.http.helpers import read_response, send_request
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, wait_until

HTTP_PATH = "/v2/models/color/infer"
GRPC_METHOD = "/inference.GRPCInferenceService/ModelInfer"
# Stretched to the greatest height and width, these maps would take 75 MB.
PHOTOS = [make_numbered_photo(1, size=size) for size in [(1536, 32), (32, 1536), *[(32, 32)] * 6]]
RAW_PHOTOS = b"".join(struct.pack("<I", len(photo)) + photo for photo in PHOTOS)
INPUT = {"name": "photo", "datatype": "BYTES", "shape": [len(PHOTOS)]}
HEADER = json.dumps({"inputs": [INPUT], "parameters": {"binary_data_output": True}}).encode()
HTTP_HEADERS = {"inference-header-content-length": str(len(HEADER))}
GRPC_REQUEST = service_pb2.ModelInferRequest(
    inputs=[INPUT], raw_input_contents=[RAW_PHOTOS]
).SerializeToString()
MAP_BYTES = 15 * MIB


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    scan = ScanConfig(tile_side=32, max_tiles=48, zooms=0)
    path = write_color_model(tmp_path_factory.mktemp("scanning"), map_size=32, scan=scan)
    return {"models": path.parent, "engine": "reference", "http_port": 0}


@pytest.fixture(scope="module")
def low_limit_server(settings):
    """Two large responses fit into a quarter of `max_pending_bytes`."""
    with ServerProcess(**settings, max_pending_bytes=4 * 33 * MIB) as server:
        yield server


@contextmanager
def open_unread_http_call(server):
    """Yield a function that reads the response and returns its size."""
    with closing(
        http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)
    ) as connection:
        connection.request("POST", HTTP_PATH, HEADER + RAW_PHOTOS, HTTP_HEADERS)
        yield lambda: len(read_response(connection).body)


@contextmanager
def open_unread_grpc_call(server):
    """A streaming call requests no message until it is iterated."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.http2.bdp_probe", 0)]
    with create_channel(server, *options) as channel:
        call = channel.unary_stream(GRPC_METHOD)(GRPC_REQUEST)
        yield lambda: len(next(call))


TRANSPORTS = pytest.mark.parametrize(
    "open_unread_call", [open_unread_http_call, open_unread_grpc_call], ids=["http", "grpc"]
)


def wait_for_unsent_responses(server, count):
    wait_until(lambda: server.get_metric("confabn_pending_bytes") // MAP_BYTES == count, 60)
    wait_until(lambda: server.get_metric("confabn_pending_photos") == 0, 60)


@pytest.mark.parametrize("is_raw", [True, False])
def test_extreme_aspect_ratios_give_a_bounded_tensor(low_limit_server, is_raw):
    request = service_pb2.ModelInferRequest.FromString(GRPC_REQUEST)
    if not is_raw:
        request.ClearField("raw_input_contents")
        request.inputs[0].contents.bytes_contents.extend(PHOTOS)
    request.outputs.add(name="attention_map")
    with create_channel(low_limit_server, ("grpc.max_receive_message_length", -1)) as channel:
        data = channel.unary_unary(GRPC_METHOD)(request.SerializeToString())
    response = service_pb2.ModelInferResponse.FromString(data)
    (output,) = response.outputs
    values = (
        np.frombuffer(*response.raw_output_contents, "<f4")
        if is_raw
        else np.array(output.contents.fp32_contents)
    )
    assert MAX_TENSOR_CELLS * 0.99 < values.size == np.prod(output.shape) <= MAX_TENSOR_CELLS
    assert np.allclose(values, 8 / 255, atol=0.01)


def test_reduced_maps_keep_each_peak_at_its_position():
    wide, tall = np.zeros((36, 3000), np.float32), np.zeros((3000, 36), np.float32)
    wide[9, 2251] = tall[2251, 9] = 1
    stacked = stack_maps([wide, tall, *[np.zeros((1, 1), np.float32)] * 254])
    assert stacked.shape == (256, 128, 128)
    for attention_map in (stacked[0], stacked[1].T):
        assert np.argwhere(attention_map == 1).mean(0) / 128 == pytest.approx(
            (0.26, 0.75), abs=0.02
        )


@TRANSPORTS
def test_slow_readers_are_counted_and_block_only_large_responses(
    low_limit_server, open_unread_call
):
    server = low_limit_server
    with ExitStack() as stack:
        read_first, _ = [stack.enter_context(open_unread_call(server)) for _ in range(2)]
        wait_for_unsent_responses(server, 2)

        rejected = send_request(server, HTTP_PATH, HEADER + RAW_PHOTOS, HTTP_HEADERS)
        assert rejected.status_and_reason == (503, "OVERLOADED")
        code, message = capture_error(create_channel(server).unary_unary(GRPC_METHOD), GRPC_REQUEST)
        assert (code, "unsent responses" in message) == ("UNAVAILABLE", True)
        assert send_request(server, "/v1/grade", PHOTOS[-1]).json["level"] == "fair"
        assert create_stub(server).Grade(make_grade_request(1)).assessment.level == "fair"

        assert read_first() > MAP_BYTES
        wait_for_unsent_responses(server, 1)
    wait_until(lambda: server.get_metric("confabn_pending_bytes") == 0, 60)
    assert "Traceback" not in server.log


def test_one_response_has_a_maximum_size():
    semaphore = WeightedSemaphore(MIB)
    limiter = ResponseLimiter(semaphore, create_local_counter())
    with pytest.raises(GradingError, match="Split the batch"):
        limiter.reserve(MAX_RESPONSE_BYTES + 1)
    release = limiter.reserve(MAX_RESPONSE_BYTES)
    assert semaphore.used.total == MAX_RESPONSE_BYTES
    release()
    assert (semaphore.used.total, limiter.unsent_count) == (0, 0)


@pytest.mark.slow
def test_drain_waits_for_slow_readers_and_logs_unsent_responses(settings):
    with ServerProcess(**settings, drain_timeout=8) as server, ExitStack() as stack:
        read_http, read_grpc, _, _ = [
            stack.enter_context(open_unread_call(server))
            for open_unread_call in [open_unread_http_call, open_unread_grpc_call] * 2
        ]
        wait_for_unsent_responses(server, 4)
        server.process.terminate()
        wait_until(lambda: server.get_log_records("Draining."))
        with pytest.raises(subprocess.TimeoutExpired):  # Longer than the transports' grace period.
            server.process.wait(3)
        assert min(read_http(), read_grpc()) > MAP_BYTES
        assert server.process.wait(60) == 0
        assert server.get_log_records("Stopped.")[0]["unanswered"] == 2
        assert "Traceback" not in server.log
