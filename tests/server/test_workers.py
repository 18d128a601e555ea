"""With several workers, callers and operators still see one server."""

import hashlib
import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from confabn.checkpoints.card import ScanConfig
from confabn.client import Client
from confabn.v1 import grading_pb2 as pb
from tests.server.helpers import (
    capture_error,
    create_stub,
    make_grade_request,
    make_stream_requests,
)
from tests.support.color_model import (
    BATCH_FAILURE_COLOR,
    ENGINE_FAILURE_COLOR,
    HANG_COLOR,
    get_photo_number,
    make_color_checkpoint,
    make_numbered_photo,
    make_solid_photo,
    write_color_model,
)
from tests.support.server_process import LOAD_GAUGES, ServerProcess, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")

WORKER_COUNT = 3
PHOTO_LIMIT = 24


def get_pids(server, role):
    """The latest process at each index."""
    started = server.get_log_records("Process started.")
    return list({line["index"]: line["pid"] for line in started if line["role"] == role}.values())


def kill_and_wait(server, pid):
    count = len(server.get_log_records("Process started."))
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(server.get_log_records("Process started.")) > count)


def wait_until_idle(server):
    for gauge in LOAD_GAUGES:
        wait_until(lambda gauge=gauge: server.get_metric(gauge) == 0, 30)


def count_slot_mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("confabn-views")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workers")
    write_color_model(directory, "scanning", scan=ScanConfig(tile_side=160, max_tiles=12))
    return write_color_model(directory, "color").parent


@pytest.fixture(scope="module")
def pool_server(model_directory):
    settings = {"default_model": "color", "max_pending_photos": PHOTO_LIMIT, "http_port": 0}
    with ServerProcess(models=model_directory, workers=WORKER_COUNT, **settings) as server:
        yield server


@pytest.fixture
def pool(pool_server):
    yield pool_server
    wait_until_idle(pool_server)


def test_assessments_match_single_process(pool, model_directory):
    photos = [make_numbered_photo(5, "JPEG"), make_numbered_photo(6, size=(640, 480)), b"junk"]

    def grade(server):
        with Client(server.address) as client:
            outcomes = client.grade_batch(
                photos, model=["scanning", "color"], overlay=True
            ).outcomes
        return [
            [(each, each.attention_map.tolist()) for each in outcome.assessments]
            or outcome.error.reason
            for outcome in outcomes
        ]

    with ServerProcess(models=model_directory, workers=1) as single_process:
        assert grade(pool) == grade(single_process)
    assert pool.get_metric("confabn_stage_duration_seconds_count", stage="scan") > 0


def test_one_stream_uses_several_workers_and_keeps_order(pool):
    workers = [psutil.Process(pid) for pid in get_pids(pool, "worker")]
    before = [sum(worker.cpu_times()[:2]) for worker in workers]
    graded = pool.get_metric("confabn_photos_total", outcome="graded")
    with Client(pool.address) as client:
        outcomes = list(client.grade_stream([make_numbered_photo(n) for n in range(1000)]))
    assert [get_photo_number(outcome.assessment) for outcome in outcomes] == list(range(1000))
    assert pool.get_metric("confabn_photos_total", outcome="graded") == graded + 1000
    used = [sum(w.cpu_times()[:2]) - start for w, start in zip(workers, before, strict=True)]
    assert sorted(used)[-2] > max(used) / 20


def test_workers_share_server_id_and_never_import_torch(pool):
    streams = [create_stub(pool).GradeStream(make_stream_requests([1])) for _ in range(12)]
    headers = [dict(stream.initial_metadata()) for stream in streams]
    assert all(len(list(stream)) == 1 for stream in streams)
    assert len({each["confabn-server"] for each in headers}) == 1
    assert {each["confabn-workers"] for each in headers} == {str(WORKER_COUNT)}
    for pid in (pool.process.pid, *get_pids(pool, "worker")):
        assert "libtorch" not in Path(f"/proc/{pid}/maps").read_text()


def test_photo_limit_covers_all_workers_and_cancellation_frees_slots(pool):
    (engine_pid,) = get_pids(pool, "engine")
    os.kill(engine_pid, signal.SIGSTOP)
    try:
        stubs = [create_stub(pool) for _ in range(PHOTO_LIMIT + 10)]
        calls = [stub.Grade.future(make_grade_request(n)) for n, stub in enumerate(stubs)]
        wait_until(lambda: sum(call.done() for call in calls) == 10)
        assert pool.get_metric("confabn_pending_photos") == PHOTO_LIMIT
        assert all("OVERLOADED" in call.details() for call in calls if call.done())
        admitted = {number: call for number, call in enumerate(calls) if not call.done()}
        for number in list(admitted)[::2]:
            admitted.pop(number).cancel()
        wait_until(lambda: pool.get_metric("confabn_pending_photos") == PHOTO_LIMIT // 2)
    finally:
        os.kill(engine_pid, signal.SIGCONT)
    assert [get_photo_number(call.result().assessment) for call in admitted.values()] == [*admitted]


@pytest.mark.slow
def test_killed_worker_releases_its_slots_and_keeps_its_counters(pool):
    for _ in range(12):
        create_stub(pool).Grade(make_grade_request())
    graded = pool.get_metric("confabn_photos_total", outcome="graded")
    (engine_pid,) = get_pids(pool, "engine")
    os.kill(engine_pid, signal.SIGSTOP)
    try:
        stubs = [create_stub(pool) for _ in range(PHOTO_LIMIT)]
        calls = [stub.Grade.future(make_grade_request()) for stub in stubs]
        wait_until(lambda: pool.get_metric("confabn_pending_photos") == PHOTO_LIMIT)
        for pid in get_pids(pool, "worker"):
            kill_and_wait(pool, pid)
        assert {call.code().name for call in calls} == {"UNAVAILABLE"}
        assert pool.get_metric("confabn_pending_photos") == 0
    finally:
        os.kill(engine_pid, signal.SIGCONT)
    assert pool.get_metric("confabn_photos_total", outcome="graded") == graded
    create_stub(pool).Grade(make_grade_request())
    assert pool.get_metric("confabn_photos_total", outcome="graded") == graded + 1
    assert pool.get_metric("confabn_workers") == WORKER_COUNT


@pytest.mark.slow
def test_batch_in_flight_is_retried_after_engine_is_killed(pool):
    (engine_pid,) = get_pids(pool, "engine")
    os.kill(engine_pid, signal.SIGSTOP)
    with Client(pool.address) as client, ThreadPoolExecutor() as threads:
        batch = threads.submit(client.grade_batch, list(map(make_numbered_photo, range(3))))
        wait_until(lambda: pool.get_metric("confabn_pending_photos") == 4)
        kill_and_wait(pool, engine_pid)
        outcomes = batch.result().outcomes
    assert [get_photo_number(outcome.assessment) for outcome in outcomes] == [0, 1, 2]


@pytest.mark.parametrize("role", ["worker", "engine"])
@pytest.mark.slow
def test_killed_process_costs_callers_only_a_retry(pool, role):
    restarts = pool.get_metric("confabn_process_restarts_total", role=role)
    photos = [make_numbered_photo(number) for number in range(600)]
    with Client(pool.address) as client, ThreadPoolExecutor(4) as threads:
        unary = threads.map(client.grade, photos[:300])
        stream = client.grade_stream(photos)
        outcomes = list(itertools.islice(stream, 50))
        kill_and_wait(pool, get_pids(pool, role)[0])
        outcomes += stream
        assert list(map(get_photo_number, unary)) == list(range(300))
    assert [get_photo_number(outcome.assessment) for outcome in outcomes] == list(range(600))
    assert pool.get_metric("confabn_process_restarts_total", role=role) == restarts + 1


@pytest.mark.slow
def test_reload_reaches_every_worker_and_survives_engine_restart(pool, model_directory):
    def get_versions():
        request = make_grade_request(model="added")
        return {create_stub(pool).Grade(request).assessment.model_version for _ in range(12)}

    path = model_directory / "added.pt"
    for credit in "ab":
        path.write_bytes(data := make_color_checkpoint(data_credit=credit))
        version = hashlib.sha256(data).hexdigest()[:12]
        wait_until(lambda version=version: pool.get_metric("confabn_model_info", version=version))
        assert get_versions() == {version}
    assert pool.get_metric("confabn_model_info", model="added") == 1

    # The replaced version's shared memory is unmapped, so only the three models' remains.
    for pid in get_pids(pool, "worker"):
        wait_until(lambda pid=pid: count_slot_mappings(pid) == 3, 30)
    wait_until(lambda: count_slot_mappings(*get_pids(pool, "engine")) <= 3 * WORKER_COUNT, 30)

    path.write_bytes(b"half written")
    wait_until(lambda: pool.get_metric("confabn_model_load_failing") == 1)
    kill_and_wait(pool, get_pids(pool, "engine")[0])
    assert get_versions() == {version}
    path.unlink()
    wait_until(lambda: pool.get_metric("confabn_model_info", model="added") == 0)
    assert len(create_stub(pool).ListModels(pb.ListModelsRequest()).models) == 2


@pytest.mark.parametrize("worker_count", [1, 2])
def test_port_held_by_workers_is_an_error(pool, confabn, worker_count):
    options = ["--port", pool.port, "--metrics-port", 0, "--workers", worker_count]
    assert "port is in use" in confabn("serve", *options, status=2).stderr


@pytest.mark.slow
def test_failed_batch_fails_alone_and_dead_or_hung_engine_is_restarted(tmp_path):
    settings = {"engine": "reference", "workers": 2, "engine_timeout": 5}
    with ServerProcess(
        models=write_color_model(tmp_path, matmul_count=0).parent, **settings
    ) as server:
        stub = create_stub(server)
        responses = stub.GradeStream(
            make_stream_requests([1, make_solid_photo(BATCH_FAILURE_COLOR), 2])
        )
        assert [response.outcome.error.reason for response in responses] == ["", "INTERNAL", ""]
        for count, color in enumerate([ENGINE_FAILURE_COLOR, HANG_COLOR], start=1):
            _, message = capture_error(stub.Grade, make_grade_request(make_solid_photo(color)))
            assert message.startswith("ENGINE_FAILED")
            wait_until(lambda count=count: len(server.get_log_records("Process exited.")) == count)
            assert get_photo_number(stub.Grade(make_grade_request(7)).assessment) == 7
        causes = [line["cause"] for line in server.get_log_records("Process exited.")]
        assert causes == ["dead engine", "hung engine"]


@pytest.mark.slow
def test_signal_to_every_process_drains_once(model_directory):
    with ServerProcess(models=model_directory, default_model="color", workers=2) as server:
        children = psutil.Process(server.process.pid).children()
        (engine_pid,) = get_pids(server, "engine")
        os.kill(engine_pid, signal.SIGSTOP)
        stubs = [create_stub(server) for _ in range(10)]
        calls = [stub.Grade.future(make_grade_request(n)) for n, stub in enumerate(stubs)]
        wait_until(lambda: server.get_metric("confabn_pending_photos") == 10)
        for process in (*children, server.process):
            process.terminate()
        wait_until(lambda: server.get("/readyz")[0] == 503)
        os.kill(engine_pid, signal.SIGCONT)
        assert [get_photo_number(call.result().assessment) for call in calls] == list(range(10))
        assert server.process.wait(60) == 0
        assert [line["unanswered"] for line in server.get_log_records("Stopped.")] == [0]
        assert not server.get_log_records("Process exited.")
        wait_until(lambda: not any(map(is_running, children)), 30)


@pytest.mark.slow
def test_nothing_outlives_killed_supervisor(model_directory):
    with ServerProcess(models=model_directory, workers=2) as server:
        supervisor = psutil.Process(server.process.pid)
        children = supervisor.children(recursive=True)
        paths = [Path(file.path) for file in supervisor.open_files() if file.path.endswith(".db")]
        assert len(children) >= 3
        server.process.kill()
        wait_until(lambda: not any(map(is_running, children)), 30)
        assert not paths[0].parent.exists()


WITH_TWO_DEVICES = """
import confabn.__main__, confabn.server.lifecycle
confabn.server.lifecycle.list_gpu_ids = lambda _: ["4", "7"]
confabn.__main__.main()
"""


@pytest.mark.slow
def test_each_device_has_an_engine_and_a_stalled_one_is_avoided(model_directory):
    command = [sys.executable, "-c", WITH_TWO_DEVICES, "serve"]
    settings = {"default_model": "color", "engine": "openvino", "workers": 2}
    with ServerProcess(command, models=model_directory, **settings) as server:
        stub, engine_pids = create_stub(server), get_pids(server, "engine")
        assert len(engine_pids) == 2
        stub.Grade(make_grade_request())
        for pid in engine_pids:
            os.kill(pid, signal.SIGSTOP)
        calls = [stub.Grade.future(make_grade_request(number)) for number in range(4)]
        wait_until(lambda: server.get_metric("confabn_pending_photos") == 4)
        wait_until(
            lambda: server.get_metric("confabn_stage_duration_seconds_count", stage="decode") == 5
        )
        os.kill(engine_pids[0], signal.SIGCONT)
        wait_until(lambda: sum(call.done() for call in calls) == 2)
        for number in range(10):
            response = stub.Grade(make_grade_request(number), timeout=30)
            assert get_photo_number(response.assessment) == number
        os.kill(engine_pids[1], signal.SIGCONT)
        assert [get_photo_number(call.result().assessment) for call in calls] == [0, 1, 2, 3]
