import json
import os

import grpc
import psutil
import pytest
import trustme

from confabn.client import Client, GradingError
from confabn.server.settings import Settings
from confabn.v1 import grading_pb2 as pb
from tests.server.helpers import capture_error, create_stub, is_serving
from tests.support.color_model import make_numbered_photo
from tests.support.server_process import ServerProcess, wait_until

TOKEN = "a-secret-token"


def write_certificate(authority, directory, name):
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(directory / f"{name}.key")
    certificate.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")


@pytest.fixture(scope="module")
def secrets_directory(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("secrets"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    write_certificate(authority, directory, "server")
    write_certificate(authority, directory, "robot")
    write_certificate(trustme.CA(), directory, "untrusted")
    (directory / "tokens").write_text(f"\ufeff# robots\r\n\r\n{TOKEN} \r\n", "utf-8")
    return directory


@pytest.fixture(scope="module")
def secure_server(secrets_directory, color_model):
    with ServerProcess(
        models=color_model.parent,
        tls_cert=secrets_directory / "server.pem",
        tls_key=secrets_directory / "server.key",
        tls_client_ca=secrets_directory / "ca.pem",
        token_file=secrets_directory / "tokens",
        log_level="debug",
    ) as server:
        yield server


def try_grade(server, secrets_directory, identity_name="robot", token=TOKEN, ca="ca.pem"):
    identity = (
        {
            "cert": secrets_directory / f"{identity_name}.pem",
            "key": secrets_directory / f"{identity_name}.key",
        }
        if identity_name
        else {}
    )
    try:
        with Client(
            server.address, token=token, ca=secrets_directory / ca, timeout=3, **identity
        ) as client:
            return client.grade(make_numbered_photo(1)).level
    except GradingError as error:
        return error.reason


def test_certificate_and_token_are_both_required(secure_server, secrets_directory):
    assert try_grade(secure_server, secrets_directory) == "fair"
    assert try_grade(secure_server, secrets_directory, token=None) == "UNAUTHENTICATED"
    assert try_grade(secure_server, secrets_directory, token="# robots") == "UNAUTHENTICATED"
    assert try_grade(secure_server, secrets_directory, identity_name=None) in (
        "UNREACHABLE",
        "TIMED_OUT",
    )
    assert try_grade(secure_server, secrets_directory, identity_name="untrusted") in (
        "UNREACHABLE",
        "TIMED_OUT",
    )
    assert (
        capture_error(create_stub(secure_server).ListModels, pb.ListModelsRequest())[0]
        == "UNAVAILABLE"
    )


def test_cli_authenticates(secure_server, secrets_directory, confabn):
    options = ["--token-file=tokens", "--ca=ca.pem", "--cert=robot.pem", "--key=robot.key"]
    assert (
        "color"
        in confabn(
            "models", "--server", secure_server.address, *options, cwd=secrets_directory
        ).stdout
    )


def test_probes_work_with_tls_and_tokens(secure_server, secrets_directory):
    pems = [
        (secrets_directory / name).read_bytes() for name in ("ca.pem", "robot.key", "robot.pem")
    ]
    assert is_serving(
        grpc.secure_channel(secure_server.address, grpc.ssl_channel_credentials(*pems))
    )
    assert secure_server.get("/readyz")[0] == secure_server.get("/metrics")[0] == 200


def test_logs_are_json_without_tokens(secure_server, secrets_directory):
    assert try_grade(secure_server, secrets_directory, token="a-wrong-token") == "UNAUTHENTICATED"
    assert all(json.loads(line)["level"] for line in secure_server.log.splitlines())
    assert "-token" not in secure_server.log


def test_tokens_and_certificates_rotate_without_restart(secure_server, secrets_directory):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(secrets_directory / "new-ca.pem")
    write_certificate(authority, secrets_directory, "server")
    (secrets_directory / "tokens").write_text("the-next\n")
    wait_until(
        lambda: (
            try_grade(secure_server, secrets_directory, token="the-next", ca="new-ca.pem") == "fair"
        ),
        30,
    )
    assert try_grade(secure_server, secrets_directory, ca="new-ca.pem") == "UNAUTHENTICATED"


def test_default_host_is_loopback(server):
    connections = psutil.Process(server.process.pid).net_connections()
    hosts = {
        connection.laddr.ip.removeprefix("::ffff:")
        for connection in connections
        if connection.status == "LISTEN"
    }
    assert hosts == {"127.0.0.1"}


def test_non_loopback_host_requires_authentication_or_opt_out(secrets_directory):
    with pytest.raises(ValueError, match="--allow-unauthenticated"):
        Settings(host="0.0.0.0")
    assert Settings(host="0.0.0.0", token_file=secrets_directory / "tokens").host == "0.0.0.0"
    assert Settings(host="0.0.0.0", allow_unauthenticated=True).host == "0.0.0.0"


@pytest.mark.slow
def test_invalid_secrets_fail_startup(secrets_directory, tmp_path, confabn):
    (tmp_path / "empty").write_text("\n")
    ports = ["--port", 0, "--metrics-port", 0]
    assert (
        "no token" in confabn("serve", *ports, "--token-file", tmp_path / "empty", status=2).stderr
    )
    mismatched = [
        "--tls-cert",
        secrets_directory / "robot.pem",
        "--tls-key",
        secrets_directory / "untrusted.key",
    ]
    assert "TLS files" in confabn("serve", *ports, *mismatched, status=2).stderr


AUDIT_HOOK = """
import pathlib, sys

def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyaddr", "os.fork"):
        record_event(event)
        raise OSError("blocked by the test")

def record_event(line):
    with pathlib.Path(__file__).with_name("events").open("a") as file:
        print(line, file=file)

record_event("started")
sys.addaudithook(block_network)
"""


@pytest.mark.slow
def test_server_and_converter_open_no_connection_and_leave_home_empty(
    color_model, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK)
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CI", raising=False)  # OpenVINO disables its telemetry in CI.
    with ServerProcess(models=color_model.parent, engine="openvino") as server:
        with Client(server.address) as client:
            assert client.list_models().models[0].engine.startswith("openvino")
            assert client.grade(make_numbered_photo(1)).level == "fair"
        connections = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.port for connection in connections} == {
            server.port,
            server.metrics_port,
        }
    assert (tmp_path / "events").read_text().split() == ["started", "started"]
    assert not list(home.iterdir())
