import hashlib
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.failover import run_failover
from benchmarks.soak import run_soak
from confabn.system.cpu import get_cpu_count
from confabn.v1 import grading_pb2 as pb
from tests.server.helpers import (
    capture_error,
    create_channel,
    create_stub,
    is_serving,
    make_grade_request,
    make_stream_requests,
)
from tests.support.color_model import (
    BATCH_FAILURE_COLOR,
    ENGINE_FAILURE_COLOR,
    HANG_COLOR,
    get_photo_number,
    make_color_checkpoint,
    make_solid_photo,
    write_color_model,
)
from tests.support.server_process import ServerProcess, fetch_url, find_free_port, wait_until


@pytest.fixture(scope="module")
def faulty_model_settings(tmp_path_factory):
    models = write_color_model(tmp_path_factory.mktemp("faulty"), matmul_count=100).parent
    return {"models": models, "engine": "reference"}


@pytest.mark.slow
def test_probes_respond_before_server_is_ready(color_model):
    port = find_free_port()
    server = ServerProcess(models=color_model.parent, metrics_port=port)
    first_status = wait_until(lambda: fetch_url(f"http://127.0.0.1:{port}/readyz")[0])
    with server:
        assert (first_status, server.get("/readyz")[0]) == (503, 200)


@pytest.mark.slow
def test_sigterm_drains_admitted_photos_and_exits_with_status_0(faulty_model_settings):
    with ServerProcess(**faulty_model_settings, drain_delay=1) as server:
        stub, channel = create_stub(server), create_channel(server)
        stream = stub.GradeStream(make_stream_requests(itertools.count()))
        responses = [next(stream)]
        calls = [stub.Grade.future(make_grade_request(number)) for number in range(60)]
        wait_until(lambda: server.get_metric("confabn_pending_photos") > 50)
        server.process.terminate()
        wait_until(lambda: server.get("/readyz")[0] == 503)
        assert not is_serving(channel)

        assert capture_error(responses.extend, stream)[1].startswith("SHUTTING_DOWN")
        assert [get_photo_number(response.outcome.assessment) for response in responses] == list(
            range(len(responses))
        )
        assert [get_photo_number(call.result().assessment) for call in calls] == list(range(60))
        assert server.process.wait(60) == 0
        assert server.get_log_records("Stopped.")[0]["unanswered"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("color", [ENGINE_FAILURE_COLOR, HANG_COLOR])
def test_dead_engine_ends_process_with_retryable_errors(faulty_model_settings, color):
    with ServerProcess(**faulty_model_settings, engine_timeout=2) as server:
        code, message = capture_error(
            create_stub(server).Grade, make_grade_request(make_solid_photo(color))
        )
        assert code == "UNAVAILABLE"
        assert "fell off" not in message
        assert server.process.wait(60) == 1
        assert "engine" in server.get_log_records("Draining.")[0]["cause"]


@pytest.mark.slow
def test_failed_batch_does_not_stop_server(tmp_path):
    write_color_model(tmp_path, matmul_count=100)
    with ServerProcess(models=tmp_path, engine="reference") as server:
        contents = [1, make_solid_photo(BATCH_FAILURE_COLOR), 2, 3]
        outcomes = [
            response.outcome
            for response in create_stub(server).GradeStream(make_stream_requests(contents))
        ]
        results = [
            outcome.error.reason or get_photo_number(outcome.assessment) for outcome in outcomes
        ]
        assert results == [1, "INTERNAL", 2, 3]
        assert "fell off" not in outcomes[1].error.message
        assert "fell off" in server.get_log_records("A batch failed.")[0]["exc_info"]
        # A reload takes two polls, so the engine's health is checked in the meantime.
        write_color_model(tmp_path, "added")
        wait_until(lambda: len(server.get_log_records("Model loaded.")) == 2)
        assert server.get("/readyz")[0] == 200


SERVE_WITH_HUNG_DECODER = """
import time, confabn.__main__, confabn.imaging.decoding as decoding
decoding.PhotoDecoder.load = lambda *_: time.sleep(600)
confabn.__main__.main()
"""


@pytest.mark.slow
def test_hung_decoders_fail_readiness_then_liveness(faulty_model_settings):
    command = [sys.executable, "-c", SERVE_WITH_HUNG_DECODER, "serve"]
    with ServerProcess(command, **faulty_model_settings, decode_timeout=4) as server:
        stub = create_stub(server)
        calls = [stub.Grade.future(make_grade_request()) for _ in range(get_cpu_count())]
        wait_until(lambda: server.get("/readyz")[0] == 503)
        assert server.get("/livez")[0] == 200
        wait_until(lambda: server.get("/livez")[0] == 503, 30)
        assert server.process.wait(60) == 1
        assert server.get_log_records("Draining.")[0]["cause"] == "hung decoder"
        assert {call.code().name for call in calls} == {"UNAVAILABLE"}


SERVE_AS_ON_WINDOWS = """
import asyncio, sys, confabn.__main__, confabn.server.lifecycle
def raise_not_implemented(*_): raise NotImplementedError
asyncio.SelectorEventLoop.add_signal_handler = raise_not_implemented
sys.modules["uvloop"] = None
confabn.__main__.main()
"""


@pytest.mark.slow
def test_server_runs_without_uvloop_or_unix_signal_handlers(faulty_model_settings):
    with ServerProcess(
        [sys.executable, "-c", SERVE_AS_ON_WINDOWS, "serve"], **faulty_model_settings
    ) as server:
        assert get_photo_number(create_stub(server).Grade(make_grade_request(5)).assessment) == 5
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


def test_port_in_use_is_an_error(server, confabn):
    result = confabn("serve", "--port", server.port, "--metrics-port", 0, status=2)
    assert "port is in use" in result.stderr


def test_directory_without_valid_model_is_an_error(tmp_path, confabn):
    (tmp_path / "crack.pt").write_bytes(b"junk")
    result = confabn("serve", "--models", tmp_path, "--port", 0, "--metrics-port", 0, status=2)
    assert "no model that loads" in result.stderr


@pytest.mark.slow
def test_models_reload_under_load(tmp_path):
    path = write_color_model(tmp_path, "rust")
    old_checkpoint, new_checkpoint = (
        path.read_bytes(),
        make_color_checkpoint(levels=("a", "b", "c", "d")),
    )
    level_by_version = {
        hashlib.sha256(data).hexdigest()[:12]: level
        for data, level in ((old_checkpoint, "fair"), (new_checkpoint, "b"))
    }
    stop, seen_levels = threading.Event(), set()

    with ServerProcess(models=tmp_path) as server, ThreadPoolExecutor() as threads:
        stub = create_stub(server)

        def grade_until_stopped():
            while not stop.wait(0.005):
                assessment = stub.Grade(make_grade_request(1, model="rust")).assessment
                assert assessment.level == level_by_version[assessment.model_version]
                seen_levels.add(assessment.level)

        def list_model_names():
            return [model.name for model in stub.ListModels(pb.ListModelsRequest()).models]

        futures = [threads.submit(grade_until_stopped) for _ in range(2)]
        try:
            invalid_checkpoints = [
                new_checkpoint[: len(new_checkpoint) // 2],
                new_checkpoint[:2000] + bytes(100) + new_checkpoint[2100:],
                make_color_checkpoint(format_version=99),
                make_color_checkpoint(levels=("too", "few")),
            ]
            for count, data in enumerate(invalid_checkpoints, start=1):
                path.write_bytes(data)
                wait_until(
                    lambda expected=count: (
                        server.get_metric("confabn_model_load_failures_total") == expected
                    )
                )
            assert "Upgrade confabn" in server.get_log_records("Model failed to load.")[2]["cause"]
            assert (seen_levels, server.get_metric("confabn_model_load_failing")) == ({"fair"}, 1)

            path.write_bytes(new_checkpoint)
            wait_until(lambda: "b" in seen_levels)
            assert server.get_metric("confabn_model_load_failing") == 0
            assert server.get_metric("confabn_model_info") == 1

            added_path = write_color_model(tmp_path, "crack")
            wait_until(lambda: list_model_names() == ["crack", "rust"])
            assert stub.Grade(make_grade_request()).assessment.model == "rust"
            assert sorted(tmp_path.iterdir()) == [added_path, path]
            added_path.unlink()
            wait_until(lambda: list_model_names() == ["rust"])
        finally:
            stop.set()
        assert [future.exception() for future in futures] == [None, None]


@pytest.mark.slow
async def test_short_soak_returns_correct_results():
    stats = await run_soak(2500)
    assert stats.is_clean, stats
    assert not stats.events["errors logged"]
    assert min(stats.outcomes[kind] for kind in ("graded", "rejected", "cancelled")) > 0
    assert stats.events["scans"] > 0


@pytest.mark.slow
def test_failover_loses_no_photo():
    stats = run_failover(100)
    assert stats["completed"] == stats["sent"] > 400
    assert stats["exit status"] == 0
