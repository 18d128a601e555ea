"""Open-file limits, the limit on idle connections, and TLS sessions."""

import select
import socket
import ssl
import sys
from contextlib import ExitStack, suppress

import pytest
import trustme

from confabn.server.http.listener import MAX_IDLE_CONNECTIONS
from confabn.server.sockets import raise_open_file_limit
from tests.server.helpers import create_stub, make_grade_request
from tests.server.http.helpers import make_request_head, open_partial_request, send_request
from tests.support.color_model import make_numbered_photo
from tests.support.server_process import ServerProcess, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_NOFILE and poll")

SERVE_WITH_FILE_LIMITS = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, {})
from confabn.__main__ import main
main()
"""


@pytest.fixture(autouse=True)
def _raise_own_file_limit():
    raise_open_file_limit()


@pytest.mark.slow
@pytest.mark.parametrize(("hard_limit", "min_kept"), [(4096, 1000), (1024, 500)])
def test_stalled_uploads_leave_file_descriptors_for_others(color_model, hard_limit, min_kept):
    command = [sys.executable, "-c", SERVE_WITH_FILE_LIMITS.format((1024, hard_limit)), "serve"]
    with (
        ServerProcess(command, models=color_model.parent, http_port=0) as server,
        ExitStack() as stack,
    ):
        stalled_sockets = [
            stack.enter_context(open_partial_request(server, make_request_head(1000) + b"x"))
            for _ in range(1100)
        ]
        assert send_request(server, "/v1/grade", make_numbered_photo(1)).json["level"] == "fair"
        assert create_stub(server).Grade(make_grade_request(1)).assessment.level == "fair"
        assert server.get("/livez")[0] == 200
        assert len(stalled_sockets) - count_closed(stalled_sockets) >= min_kept
        assert "Traceback" not in server.log


def count_closed(connections):
    """Count the sockets that have a response or an end of file to read."""
    poller = select.poll()
    for connection in connections:
        poller.register(connection, select.POLLIN)
    return len(poller.poll(0))


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def tls_server(color_model, authority, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    pem_path, ca_path = directory / "server.pem", directory / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem_path)
    authority.cert_pem.write_to_path(ca_path)
    files = {"tls_cert": pem_path, "tls_key": pem_path, "tls_client_ca": ca_path}
    with ServerProcess(models=color_model.parent, http_port=0, **files) as server:
        yield server


def create_client_context(authority, client_authority, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context()
    context.maximum_version = version
    authority.configure_trust(context)
    client_authority.issue_cert("robot.example").configure_cert(context)
    return context


def request_over_tls(server, context, session=None):
    """Return the status line's start and the session, or None twice if the server rejects it."""
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=60) as tcp_socket:
        try:
            with context.wrap_socket(
                tcp_socket, server_hostname="127.0.0.1", session=session
            ) as tls_socket:
                tls_socket.sendall(b"GET /v2 HTTP/1.1\r\nHost: grader.example\r\n\r\n")
                if not (status := tls_socket.recv(12)):
                    return None, None
                session = tls_socket.session
                tls_socket.recv(4096)
                with suppress(OSError):
                    tls_socket.unwrap()  # OpenSSL forgets a session that ends without close_notify.
                return status, session
        except OSError:
            return None, None


def test_stalled_tls_handshakes_count_against_idle_limit(tls_server, authority):
    with ExitStack() as stack:
        prefixes = [b"", b"\x16\x03\x01"] * ((MAX_IDLE_CONNECTIONS + 100) // 2)
        idle_sockets = [
            stack.enter_context(open_partial_request(tls_server, prefix)) for prefix in prefixes
        ]
        wait_until(lambda: count_closed(idle_sockets[:100]) == 100, 30)
        assert count_closed(idle_sockets[100:]) == 0
        context = create_client_context(authority, authority)
        assert request_over_tls(tls_server, context)[0] == b"HTTP/1.1 200"
    assert "Traceback" not in tls_server.log


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=repr)
def test_revoked_client_cannot_resume_its_session(tls_server, authority, version):
    ca_path, revoked_authority = tls_server.settings["tls_client_ca"], trustme.CA()
    revoked_authority.cert_pem.write_to_path(ca_path)
    context = create_client_context(authority, revoked_authority, version)
    status, session = request_over_tls(tls_server, context)
    assert status == b"HTTP/1.1 200"

    authority.cert_pem.write_to_path(ca_path)
    assert request_over_tls(tls_server, context, session)[0] is None
    context = create_client_context(authority, authority, version)
    assert request_over_tls(tls_server, context)[0] == b"HTTP/1.1 200"
