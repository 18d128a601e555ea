"""Request ids, failure log records and spans."""

import json
import logging
import os
import subprocess
import sys
import time

import grpc
import pytest

from confabn.checkpoints.card import ScanConfig
from confabn.client import GradingError
from confabn.grading.tracing import RateLimit
from tests.server.helpers import create_stub, make_grade_request, make_stream_requests
from tests.server.span_collector import collect_spans
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess, wait_until

TRACE_ID, PARENT_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = ("traceparent", f"00-{TRACE_ID}-{PARENT_ID}-01")


def find_failure_records(server, request_id):
    return [
        log_record
        for log_record in server.get_log_records("Request failed.")
        if log_record["request_id"] == request_id
    ]


def test_failure_is_logged_once_with_the_returned_request_id(server, client):
    def fail_unary_call():
        with pytest.raises(GradingError) as caught:
            client.grade(b"junk")
        return find_failure_records(server, caught.value.request_id)

    def fail_stream_item():
        _, outcome = client.grade_stream([make_numbered_photo(0), b""])
        return find_failure_records(server, outcome.error.request_id)

    # Other tests' failures may have exhausted this second's rate limit.
    (log_record,) = wait_until(fail_unary_call, 10)
    assert (log_record["reason"], log_record["method"]) == ("PHOTO_UNREADABLE", "Grade")

    (log_record,) = wait_until(fail_stream_item, 10)
    assert (log_record["reason"], log_record["photo"], log_record["models"]) == (
        "PHOTO_EMPTY",
        1,
        ["color"],
    )


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([("x-request-id", "robot-7.41"), TRACEPARENT], "robot-7.41"),
        ([("x-request-id", 'a "quoted" id'), TRACEPARENT], TRACE_ID),
    ],
)
def test_client_request_id_is_used_if_valid(server, headers, expected):
    call = create_stub(server).Grade.future(make_grade_request(model="missing"), metadata=headers)
    assert call.code() == grpc.StatusCode.NOT_FOUND
    assert dict(call.trailing_metadata())["x-request-id"] == expected
    assert find_failure_records(server, expected)[0]["reason"] == "MODEL_NOT_FOUND"


def test_failure_log_is_rate_limited_per_reason(monkeypatch):
    def make_record(reason):
        return logging.makeLogRecord({"msg": "Request failed.", "reason": reason})

    rate_limit = RateLimit()
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    assert sum(rate_limit.filter(make_record("OVERLOADED")) for _ in range(1000)) == 10
    assert rate_limit.filter(make_record("PHOTO_EMPTY"))
    monkeypatch.setattr(time, "monotonic", lambda: 1)
    assert rate_limit.filter(later_record := make_record("OVERLOADED"))
    assert later_record.left_out == 990


@pytest.mark.slow
def test_stage_spans_join_client_trace_and_are_flushed_at_exit(tmp_path):
    write_color_model(tmp_path, scan=ScanConfig(tile_side=100))
    with collect_spans() as exported_spans, ServerProcess(models=tmp_path) as server:
        photos = [make_numbered_photo(1, size=(320, 240)), b"junk"]
        list(create_stub(server).GradeStream(make_stream_requests(photos), metadata=[TRACEPARENT]))
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert {span.trace_id.hex() for span in exported_spans} == {TRACE_ID}

    def get_child_spans(parent_id):
        spans = (span for span in exported_spans if span.parent_span_id == parent_id)
        return sorted(spans, key=lambda span: span.start_time_unix_nano)

    (call,) = get_child_spans(bytes.fromhex(PARENT_ID))
    graded_span, failed_span = get_child_spans(call.span_id)
    assert (call.name, graded_span.status.message, failed_span.status.message) == (
        "GradeStream",
        "",
        "PHOTO_UNREADABLE",
    )
    stages = get_child_spans(graded_span.span_id)
    assert [span.name for span in stages[:3]] == ["admission", "decoding", "queue"]
    assert {span.name for span in stages[3:]} == {"engine", "scan"}
    assert call.start_time_unix_nano < stages[1].start_time_unix_nano < call.end_time_unix_nano


@pytest.mark.parametrize(
    ("variables", "expected_name"),
    [
        ({}, "confabn"),
        ({"OTEL_SERVICE_NAME": "grader"}, "grader"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=grader"}, "grader"),
        ({"OTEL_SDK_DISABLED": "true"}, None),
    ],
)
def test_standard_variables_configure_the_exporter(variables, expected_name):
    code = (
        "from confabn.server.telemetry import Trace, export_spans;"
        "flush = export_spans(); Trace.from_call('Grade', {}).end(); flush()"
    )
    environment = os.environ | variables | {"OTEL_TRACES_EXPORTER": "console"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    name = json.loads(output)["resource"]["attributes"]["service.name"] if output else None
    assert name == expected_name


def test_unknown_exporter_is_an_error(confabn, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "missing")
    result = confabn("serve", "--port", 0, "--metrics-port", 0, status=2)
    assert "OTEL_TRACES_EXPORTER" in result.stderr


def test_opentelemetry_is_not_imported_unless_configured():
    code = (
        "import sys, confabn.server.lifecycle, confabn.server.telemetry as spans;"
        "spans.export_spans(); print(*sys.modules)"
    )
    assert "opentelemetry" not in subprocess.check_output([sys.executable, "-c", code], text=True)
