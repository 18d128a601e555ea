"""HTTP, Open Inference, tokens, TLS and span export, all on one server with two workers."""

import base64
import http.client
import json
import os
import signal
import ssl
import sys
from contextlib import closing, contextmanager

import grpc
import pytest
import trustme
from tritonclient.grpc import service_pb2, service_pb2_grpc

from confabn.v1.grading_pb2_grpc import GradingServiceStub
from tests.server.helpers import make_grade_request
from tests.server.http.helpers import read_response
from tests.server.span_collector import collect_spans
from tests.support.color_model import make_numbered_photo
from tests.support.server_process import ServerProcess, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")

PHOTO = make_numbered_photo(3)
CONNECTION_COUNT = 16
"""The kernel picks a worker for each gRPC connection, so this many almost surely reach both."""


class SecureServer:
    """Tracks the server's current credentials. Each call opens a new connection."""

    def __init__(self, directory, model_directory):
        self.pem_path, self.token_path = directory / "server.pem", directory / "tokens"
        self.rotate_certificate()
        self.rotate_token()
        self.process = ServerProcess(
            models=model_directory,
            workers=2,
            http_port=0,
            tls_cert=self.pem_path,
            tls_key=self.pem_path,
            token_file=self.token_path,
        )

    def rotate_certificate(self):
        self.authority = trustme.CA()
        certificate = self.authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.pem_path)

    def rotate_token(self):
        self.token = os.urandom(16).hex()
        self.token_path.write_text(f"{self.token}\n")

    def get_worker_pids(self):
        return [worker.pid for worker in self.process.list_children("worker")]

    def make_headers(self, token=None):
        return {"authorization": f"Bearer {token or self.token}"}

    def create_channel(self, authority=None):
        credentials = grpc.ssl_channel_credentials((authority or self.authority).cert_pem.bytes())
        options = [("grpc.use_local_subchannel_pool", 1)]
        return grpc.secure_channel(self.process.address, credentials, options)

    def get_grpc_statuses(self, token=None, authority=None):
        statuses, metadata = set(), list(self.make_headers(token).items())
        for _ in range(CONNECTION_COUNT):
            with self.create_channel(authority) as channel:
                grade = GradingServiceStub(channel).Grade
                statuses.add(grade.future(make_grade_request(), 60, metadata).code().name)
        return statuses

    def post_to_each_worker(self, path, body, headers):
        """The workers share one listening socket, so the one that isn't suspended accepts."""
        context, responses = ssl.create_default_context(), []
        self.authority.configure_trust(context)
        for pid in self.get_worker_pids():
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.process.http_port, timeout=60, context=context
            )
            with closing(connection):
                with suspend_process(pid):
                    connection.connect()
                connection.request("POST", path, body, headers)
                responses.append(read_response(connection))
        return responses

    def get_http_statuses(self, token=None):
        responses = self.post_to_each_worker("/v1/grade", PHOTO, self.make_headers(token))
        return {response.status for response in responses}

    def accepts_token(self, token=None):
        return (self.get_grpc_statuses(token), self.get_http_statuses(token)) == ({"OK"}, {200})

    def rejects_token(self, token):
        statuses = self.get_grpc_statuses(token), self.get_http_statuses(token)
        return statuses == ({"UNAUTHENTICATED"}, {401})


@contextmanager
def suspend_process(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def exported_spans():
    with collect_spans() as spans, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "100")
        yield spans


@pytest.fixture(scope="module")
def secure_server(color_model, exported_spans, tmp_path_factory):
    server = SecureServer(tmp_path_factory.mktemp("secrets"), color_model.parent)
    with server.process:
        yield server
        assert "Traceback" not in server.process.log


def test_each_worker_grades_over_https_and_is_counted(secure_server):
    def count_requests():
        name = "confabn_request_duration_seconds_count"
        return secure_server.process.get_metric(name, method="HttpGrade", code="OK")

    initial_count = count_requests()
    responses = secure_server.post_to_each_worker("/v1/grade", PHOTO, secure_server.make_headers())
    assert [response.json["level"] for response in responses] == ["severe"] * 2
    assert len({response.headers["x-request-id"] for response in responses}) == 2
    assert count_requests() == initial_count + 2


def test_open_inference_works_on_both_transports(secure_server, color_model):
    photos, headers = [PHOTO, b"\0"], secure_server.make_headers()
    tensor = {"name": "photo", "datatype": "BYTES", "shape": [2]}
    outputs = [{"name": "level"}]

    request = service_pb2.ModelInferRequest(
        inputs=[tensor | {"contents": {"bytes_contents": photos}}], outputs=outputs
    )
    with secure_server.create_channel() as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        assert stub.ServerReady(service_pb2.ServerReadyRequest()).ready
        levels, errors = stub.ModelInfer(request, metadata=list(headers.items())).outputs
    assert levels.contents.bytes_contents == [b"severe", b""]
    assert errors.contents.bytes_contents[1].startswith(b"PHOTO_UNREADABLE")

    data = [base64.b64encode(photo).decode() for photo in photos]
    body = json.dumps({"inputs": [tensor | {"data": data}], "outputs": outputs})
    path = f"/v2/models/{color_model.stem}/infer"
    responses = secure_server.post_to_each_worker(path, body, headers)
    assert [response.json["outputs"][0]["data"] for response in responses] == [["severe", ""]] * 2


def test_each_worker_exports_spans(secure_server, exported_spans):
    trace_id = os.urandom(16).hex()
    headers = secure_server.make_headers() | {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}
    secure_server.post_to_each_worker("/v1/grade", PHOTO, headers)

    def get_span_names():
        return sorted(span.name for span in exported_spans if span.trace_id.hex() == trace_id)

    wait_until(lambda: get_span_names().count("HttpGrade") == 2, 30)
    expected = ["HttpGrade", "photo", "admission", "decoding", "queue", "engine"]
    assert get_span_names() == sorted(expected * 2)


def test_token_rotation_reaches_each_worker_and_is_logged_once(secure_server):
    old_token = secure_server.token
    initial_count = len(secure_server.process.get_log_records("Tokens changed."))
    assert secure_server.rejects_token("a-wrong-token")
    secure_server.rotate_token()
    wait_until(secure_server.accepts_token, 30)
    assert secure_server.rejects_token(old_token)
    assert len(secure_server.process.get_log_records("Tokens changed.")) == initial_count + 1


def test_certificate_rotation_reaches_each_worker(secure_server):
    old_authority = secure_server.authority
    secure_server.rotate_certificate()
    assert secure_server.accepts_token()
    assert secure_server.get_grpc_statuses(authority=old_authority) == {"UNAVAILABLE"}


@pytest.mark.slow
def test_worker_restarted_while_token_file_is_empty_keeps_the_latest_tokens(secure_server):
    process, revoked_token = secure_server.process, secure_server.token
    change_count = len(process.get_log_records("Tokens changed."))
    secure_server.rotate_token()
    wait_until(lambda: len(process.get_log_records("Tokens changed.")) > change_count, 30)
    secure_server.token_path.write_text("")
    wait_until(lambda: "unreadable or empty" in process.log, 30)

    old_pids = secure_server.get_worker_pids()
    for pid in old_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(set(secure_server.get_worker_pids()).difference(old_pids)) == 2)
    wait_until(lambda: process.get_metric("confabn_workers") == 2)
    assert secure_server.accepts_token()
    assert secure_server.rejects_token(revoked_token)

    secure_server.rotate_token()
    wait_until(secure_server.accepts_token, 30)
