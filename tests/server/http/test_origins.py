"""A web page can use the server only from a listed origin."""

import pytest

from tests.server.http.helpers import send_request
from tests.support.color_model import make_numbered_photo
from tests.support.server_process import ServerProcess

PHOTO = make_numbered_photo(1)


@pytest.mark.parametrize("path", ["/v1/grade", "/v2/models/color/infer"])
@pytest.mark.parametrize(
    ("header", "value", "option"),
    [
        ("origin", "https://other.example", "--http-origins"),
        ("origin", "http://localhost:3000", "--http-origins"),
        ("origin", "null", "--http-origins"),
        ("host", "other.example:8080", "--http-hosts"),
        ("host", "localhost.other.example", "--http-hosts"),
        ("host", "127.0.0.1.other.example.", "--http-hosts"),
    ],
)
def test_foreign_origin_or_host_is_rejected(server, path, header, value, option):
    response = send_request(server, path, PHOTO, {header: value})
    assert response.status_and_reason == (403, "REQUEST_INVALID")
    assert option in response.json["message"]


@pytest.mark.parametrize(
    "host",
    ["LOCALHOST:80", "[::1]:80", "10.0.0.7", "confabn:80", "confabn.prod.svc.cluster.local."],
)
def test_addresses_and_private_names_are_accepted(server, host):
    assert send_request(server, "/v1/grade", PHOTO, {"host": host}).status == 200


def test_health_is_served_under_any_host(server):
    assert send_request(server, "/v2/health/ready", headers={"host": "other.example"}).status == 200


def test_listed_origins_and_hosts_are_accepted(color_model):
    allowlists = {"http_origins": "https://App.example/", "http_hosts": "a.example, B.example"}
    with ServerProcess(models=color_model.parent, http_port=0, **allowlists) as server:
        headers = {"origin": "https://app.example", "host": "b.example:443"}
        assert send_request(server, "/v1/grade", PHOTO, headers).status == 200
        preflight = headers | {"access-control-request-method": "POST"}
        assert send_request(server, "/v1/grade", None, preflight, "OPTIONS").status == 200
        assert (
            send_request(server, "/v1/grade", PHOTO, headers | {"host": "c.example"}).status == 403
        )


@pytest.mark.slow
def test_token_allows_any_host_but_no_foreign_origin(color_model, tmp_path):
    (token_file := tmp_path / "tokens").write_text("secret\n")
    with ServerProcess(models=color_model.parent, http_port=0, token_file=token_file) as server:
        headers = {"authorization": "Bearer secret", "host": "other.example"}
        assert send_request(server, "/v1/grade", PHOTO, headers).status == 200
        headers["origin"] = "https://other.example"
        assert send_request(server, "/v1/grade", PHOTO, headers).status == 403
