"""The client against servers that misbehave."""

import grpc
import pytest

from confabn import proto_conversion
from confabn.addresses import is_local_target
from confabn.client import Client, GradingError, Reason
from tests.client.mock_server import build_echo_response, connect_to_mock, get_results
from tests.support.server_process import find_free_port


@pytest.mark.parametrize(("reason", "retry_crash_count"), [("", 3), ("ENGINE_FAILED", 2)])
def test_stream_isolates_poison_photo_and_continues(reason, retry_crash_count):
    crashes = []

    def handle_stream(requests, context):
        """The first call crashes before any response. Later calls crash on the poison photo."""
        context.send_initial_metadata([(proto_conversion.SERVER_KEY, str(len(crashes)))])
        if not crashes:
            requests = list(requests)
        for request in requests:
            if not crashes or request.photo.encoded == b"poison":
                crashes.append(request.photo.encoded)
                context.set_trailing_metadata([(proto_conversion.REASON_KEY, reason)])
                context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")
            yield build_echo_response(request)

    with connect_to_mock(handle_stream) as client:
        outcomes = client.grade_stream([b"a", b"b", b"poison", b"c"], patience=30)
        assert get_results(outcomes) == ["a", "b", Reason.PHOTO_STOPS_SERVER, "c"]
    assert crashes == [b"a", *[b"poison"] * retry_crash_count]


def test_repeated_disconnects_fail_no_photo():
    disconnects = iter(range(5))

    def handle_stream(requests, context):
        context.send_initial_metadata([(proto_conversion.SERVER_KEY, "the same")])
        if next(disconnects, None) is not None:
            context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")
        yield from map(build_echo_response, requests)

    with connect_to_mock(handle_stream) as client:
        assert get_results(client.grade_stream([b"a", b"b"])) == ["a", "b"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("UNKNOWN", Reason.INTERNAL),
        ("INTERNAL", Reason.INTERNAL),
        ("DATA_LOSS", Reason.INTERNAL),
        ("OK", Reason.INTERNAL),
        ("PERMISSION_DENIED", Reason.UNAUTHENTICATED),
    ],
)
def test_non_retryable_status_raises_immediately(code, reason):
    attempts = []

    def handle_stream(_, context):
        attempts.append(code)
        context.set_code(grpc.StatusCode[code])
        return iter(())

    with connect_to_mock(handle_stream) as client, pytest.raises(GradingError) as exc_info:
        list(client.grade_stream([b"a"], patience=5))
    assert (exc_info.value.reason, len(attempts)) == (reason, 1)


@pytest.mark.parametrize("form", ["{}", "ipv4:{}", "dns:///{}", "ipv4:{},{}"])
def test_loopback_bypasses_proxy(server, monkeypatch, form):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{find_free_port()}")
    with Client(form.replace("{}", server.address), timeout=10) as client:
        assert client.list_models().default_model == "color"


def test_target_is_local_only_if_every_address_is():
    local = ["localhost", "[::1]:1", "ipv6:[::1]:1", "dns:localhost:1", "unix:///run/confabn"]
    remote = ["robot:1", "ipv4:127.0.0.1:1,10.0.0.1:1", "dns://127.0.0.1/robot:1", "ipv4:"]
    assert list(filter(is_local_target, local + remote)) == local


def test_photo_above_the_grpc_message_limit_fails_alone():
    def handle_stream(requests, context):
        context.send_initial_metadata([(proto_conversion.SERVER_KEY, "constant")])
        yield from map(build_echo_response, requests)

    photos = [b"a", bytes(6 * 2**20), b"b", bytes(5 * 2**20), b"c"]  # gRPC's default is 4 MiB.
    too_large = Reason.PHOTO_TOO_MANY_BYTES
    with connect_to_mock(handle_stream) as client:
        assert get_results(client.grade_stream(photos)) == ["a", too_large, "b", too_large, "c"]
