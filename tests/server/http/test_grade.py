"""`POST /v1/grade`."""

import base64
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from confabn.serialization import build_assessment_json
from confabn.v1 import grading_pb2 as pb
from tests.server.http.helpers import send_request
from tests.support.color_model import get_photo_number, make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess

PHOTO = make_numbered_photo(2, "JPEG", (1200, 900))
HTTP_DOCS = (Path(__file__).parents[3] / "docs/http.md").read_text("utf-8")


def test_json_matches_grpc_response(server, client):
    response = send_request(server, "/v1/grade?overlay", PHOTO)
    assert response.headers["content-type"] == "application/json"
    assert response.json.keys() == set(pb.Assessment.DESCRIPTOR.fields_by_name)
    assert base64.b64decode(response.json["overlay"]).startswith(b"\xff\xd8")
    assert response.json == json.loads(
        json.dumps(build_assessment_json(client.grade(PHOTO, overlay=True)))
    )


def test_concurrent_requests_get_their_own_responses(server):
    def grade_numbered_photo(number):
        response = send_request(server, "/v1/grade", make_numbered_photo(number))
        return get_photo_number(SimpleNamespace(**response.json))

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(grade_numbered_photo, range(100))) == list(range(100))


@pytest.mark.parametrize(
    "options", [[], ["--http2"], ["--http1.0"], ["-H", "Transfer-Encoding: chunked"]], ids=str
)
def test_curl_uploads_a_photo(server, find_executable, options):
    command = [find_executable("curl"), "-sS", "--noproxy", "*", *options, "--data-binary", "@-"]
    padded = PHOTO + bytes(2_000_000)  # From 1 MB on, curl waits for "100 Continue".
    url = f"http://127.0.0.1:{server.http_port}/v1/grade?no_scan=true&region=10,10,500,400"
    assert json.loads(subprocess.check_output([*command, url], input=padded))["level"] == "poor"


@pytest.mark.parametrize(
    ("query", "body", "headers", "expected"),
    [
        ("", b"", {}, (400, "PHOTO_EMPTY")),
        ("", b"no photo", {}, (400, "PHOTO_UNREADABLE")),
        ("", PHOTO[: len(PHOTO) // 2], {}, (400, "PHOTO_TRUNCATED")),
        ("?model=other", PHOTO, {}, (404, "MODEL_NOT_FOUND")),
        ("?modle=color", PHOTO, {}, (400, "REQUEST_INVALID")),
        ("?overlay=maybe", PHOTO, {}, (400, "REQUEST_INVALID")),
        ("?region=1,2,3", PHOTO, {}, (400, "REGION_INVALID")),
        ("?region=0,0,5000,10", PHOTO, {}, (400, "REGION_INVALID")),
        (f"?region=0,0,{10**30},10", PHOTO, {}, (400, "REGION_INVALID")),
        ("", PHOTO, {"content-type": "multipart/form-data; boundary=x"}, (400, "REQUEST_INVALID")),
        ("", PHOTO, {"content-encoding": "gzip"}, (400, "REQUEST_INVALID")),
        ("/more", PHOTO, {}, (404, "REQUEST_INVALID")),
        ("", None, {}, (405, "REQUEST_INVALID")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_error_has_status_and_reason(server, query, body, headers, expected):
    response = send_request(server, f"/v1/grade{query}", body, headers)
    assert response.status_and_reason == expected
    assert response.headers["confabn-reason"] == expected[1]


def test_failed_request_appears_in_log_and_metrics(server):
    labels = {"method": "HttpGrade", "code": "INVALID_ARGUMENT"}
    initial_count = server.get_metric("confabn_request_duration_seconds_count", **labels)
    response = send_request(server, "/v1/grade", b"\x00", {"x-request-id": "girder-7"})
    assert response.headers["x-request-id"] == response.json["request_id"] == "girder-7"
    assert "girder-7" in [
        record["request_id"] for record in server.get_log_records("Request failed.")
    ]
    assert (
        server.get_metric("confabn_request_duration_seconds_count", **labels) == initial_count + 1
    )
    assert send_request(server, "/v1/grade", PHOTO).headers["x-request-id"]


@pytest.mark.slow
def test_multiple_models_and_cors_headers(tmp_path):
    for name in ("rust", "cracks"):
        write_color_model(tmp_path, name)
    origins = "https://a.example/, https://b.example"
    with ServerProcess(
        models=tmp_path, engine="reference", http_port=0, http_origins=origins
    ) as server:
        response = send_request(server, "/v1/grade?model=rust&model=cracks", PHOTO).json
        assert response["model"] == "rust"
        assert [assessment["model"] for assessment in response["assessments"]] == ["rust", "cracks"]
        allowed_origins = [
            send_request(server, "/v2", headers={"origin": origin}).headers[
                "access-control-allow-origin"
            ]
            for origin in ("https://a.example", "https://c.example")
        ]
        assert allowed_origins == ["https://a.example", None]


@pytest.mark.parametrize(
    ("language", "example"),
    [
        block
        for block in re.findall(r"```(sh|python)\n(.*?)```", HTTP_DOCS, re.S)
        if "confabn serve" not in block[1]
    ],
    ids=lambda value: value[:12],
)
def test_documented_examples_run(server, find_executable, tmp_path, language, example):
    find_executable("curl")
    for name in ("girder.jpg", "bearing.jpg"):
        (tmp_path / name).write_bytes(PHOTO)
    code = example.replace("localhost:8080", f"127.0.0.1:{server.http_port}")
    code = code.replace("localhost:50051", server.address).replace("corrosion", "color")
    program = {"sh": "bash", "python": sys.executable}[language]
    output = subprocess.check_output([program, "-c", code], cwd=tmp_path, text=True)
    assert '"poor"' in output.replace("'", '"')
