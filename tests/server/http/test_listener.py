"""The server's limits, tokens, TLS and drain apply to HTTP."""

import http.client
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme

from tests.server.http.helpers import (
    create_connection,
    make_request_head,
    open_partial_request,
    read_response,
    send_request,
)
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, wait_until

PHOTO = make_numbered_photo(1)
SERVE_WITH_SHORT_IDLE_TIMEOUT = """
from confabn.server.http import request_context
request_context.IDLE_TIMEOUT_SECONDS = 1
from confabn.__main__ import main
main()
"""


@pytest.fixture(scope="module")
def slow_model_directory(tmp_path_factory):
    return write_color_model(tmp_path_factory.mktemp("slow"), matmul_count=500).parent


@pytest.fixture(scope="module")
def low_limit_server(slow_model_directory):
    limits = {"max_photo_bytes": 100_000, "max_pending_photos": 4}
    with ServerProcess(
        models=slow_model_directory, engine="reference", http_port=0, **limits
    ) as server:
        yield server


@pytest.mark.slow
def test_http_is_disabled_by_default_and_port_in_use_is_an_error(server, color_model, confabn):
    with ServerProcess(models=color_model.parent) as grpc_only_server:
        assert grpc_only_server.http_port is None
    ports = ["--port", 0, "--metrics-port", 0, "--http-port", server.http_port]
    assert "Change --http-port" in confabn("serve", *ports, status=2).stderr


def test_oversized_body_is_rejected_by_header_or_while_reading(low_limit_server):
    with open_partial_request(low_limit_server, make_request_head(100_001)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    chunks = iter([bytes(50_000)] * 100)
    assert send_request(low_limit_server, "/v1/grade", chunks).status_and_reason == (
        413,
        "PHOTO_TOO_MANY_BYTES",
    )


def test_overload_returns_503_with_retry_after(low_limit_server):
    with ThreadPoolExecutor(12) as threads:
        responses = list(
            threads.map(lambda _: send_request(low_limit_server, "/v1/grade", PHOTO), range(12))
        )
    assert {response.status for response in responses} == {200, 503}
    rejected = next(response for response in responses if response.status == 503)
    assert (rejected.json["reason"], rejected.headers["retry-after"]) == ("OVERLOADED", "1")


@pytest.mark.parametrize("body", [PHOTO, PHOTO[:10]], ids=["complete", "partial"])
def test_disconnect_is_counted_as_cancelled(low_limit_server, body):
    def count_cancelled_requests():
        return low_limit_server.get_metric(
            "confabn_request_duration_seconds_count", code="CANCELLED"
        )

    initial_count = count_cancelled_requests()
    open_partial_request(low_limit_server, make_request_head(len(PHOTO)) + body).close()
    wait_until(lambda: count_cancelled_requests() == initial_count + 1, 30)
    wait_until(lambda: low_limit_server.get_metric("confabn_pending_bytes") == 0, 30)
    assert "Traceback" not in low_limit_server.log


def test_stalled_connections_do_not_block_requests(server):
    prefixes = [
        b"",
        b"POST /v1/gr",
        make_request_head(100_000_000),
        make_request_head(1000) + b"some",
    ] * 100
    with ExitStack() as stack:
        for prefix in prefixes:
            stack.enter_context(open_partial_request(server, prefix))
        assert send_request(server, "/v1/grade", PHOTO).json["level"] == "fair"


def test_oversized_headers_are_rejected(server):
    with open_partial_request(
        server, b"GET /v2 HTTP/1.1\r\nX-Long: " + b"a" * 20_000
    ) as connection:
        assert connection.recv(12) == b"HTTP/1.1 400"


@pytest.mark.slow
def test_idle_connections_time_out(color_model):
    command = [sys.executable, "-c", SERVE_WITH_SHORT_IDLE_TIMEOUT, "serve"]
    with ServerProcess(command, models=color_model.parent, http_port=0) as server:
        connections = [
            open_partial_request(server, prefix)
            for prefix in (b"", b"GET /v", make_request_head(1000) + b"some")
        ]
        assert [connection.recv(12) for connection in connections] == [b"", b"", b"HTTP/1.1 408"]
        for connection in connections:
            connection.close()


@pytest.mark.slow
def test_drain_delay_serves_requests_unready_and_closes_connections(slow_model_directory):
    with (
        ServerProcess(
            models=slow_model_directory, engine="reference", http_port=0, drain_delay=3
        ) as server,
        closing(create_connection(server)) as connection,
    ):
        connection.request("GET", "/v2/health/ready")
        assert read_response(connection).status == 200
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.get_log_records("Draining."))
        connection.request("POST", "/v1/grade", PHOTO)
        assert send_request(server, "/v2/health/ready").status == 503
        response = read_response(connection)
        assert (response.json["level"], response.headers["connection"]) == ("fair", "close")
        assert server.process.wait(30) == 0


@pytest.mark.slow
def test_tokens_and_mutual_tls_are_enforced_and_certificates_reload(color_model, tmp_path):
    def rotate_certificates():
        authority = trustme.CA()
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem_path)
        return authority

    def get_status(authority, client_authority, path="/v1/grade", token="secret"):
        context = ssl.create_default_context()
        authority.configure_trust(context)
        if client_authority:
            client_authority.issue_cert("robot.example").configure_cert(context)
        connection = http.client.HTTPSConnection("127.0.0.1", server.http_port, context=context)
        method, body = ("POST", PHOTO) if path == "/v1/grade" else ("GET", None)
        with closing(connection):
            try:
                connection.request(method, path, body, {"authorization": f"Bearer {token}"})
                return read_response(connection).status
            except OSError:
                return None

    pem_path, token_path = tmp_path / "server.pem", tmp_path / "tokens"
    token_path.write_text("secret\n")
    old_ca = rotate_certificates()
    files = {"tls_cert": pem_path, "tls_key": pem_path, "tls_client_ca": tmp_path / "ca.pem"}
    with ServerProcess(
        models=color_model.parent, http_port=0, token_file=token_path, **files
    ) as server:
        assert [
            get_status(old_ca, client_authority)
            for client_authority in (old_ca, None, trustme.CA())
        ] == [200, None, None]
        paths = ("/v1/grade", "/v2/models/color", "/v2/health/ready", "/v2/health/live")
        assert [get_status(old_ca, old_ca, path, "wrong") for path in paths] == [401, 401, 200, 200]
        new_ca = rotate_certificates()
        assert [
            get_status(new_ca, new_ca),
            get_status(new_ca, old_ca),
            get_status(old_ca, new_ca),
        ] == [200, None, None]
