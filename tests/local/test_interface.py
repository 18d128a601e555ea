"""The same tests for a `Client`, a `Grader` in process and a `Grader` with workers."""

import inspect
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from confabn import Client, Grader, GradingError, Photo, Reason
from confabn.checkpoints.card import ScanConfig
from tests.support.color_model import get_photo_number, make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess

PHOTO = make_numbered_photo(6)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    write_color_model(directory)
    write_color_model(directory, "scan", scan=ScanConfig(tile_side=160))
    (directory / ".default-model").write_text("color")
    return directory


@pytest.fixture(scope="module")
def client(model_directory):
    with ServerProcess(models=model_directory) as server, Client(server.address) as connected:
        yield connected


@pytest.fixture(scope="module", params=["client", "in_process", "pool"])
def grader(request, model_directory):
    if request.param == "client":
        yield request.getfixturevalue("client")
        return
    if request.param == "pool" and sys.platform != "linux":
        pytest.skip("workers need Linux")
    with Grader(model_directory, workers=2 if request.param == "pool" else 1) as local_grader:
        yield local_grader


def describe_outcomes(outcomes):
    return [
        (
            outcome.photo_id,
            outcome.assessments,
            [assessment.attention_map.tolist() for assessment in outcome.assessments],
            outcome.error and (outcome.error.reason, outcome.error.message),
        )
        for outcome in outcomes
    ]


def test_grader_has_every_method_of_client():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.signature(getattr(Grader, name)) == inspect.signature(method)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": ["scan", "color"], "overlay": True}, {"model": "scan", "no_scan": True}],
)
def test_outcomes_equal_those_of_a_server(grader, client, tmp_path, options):
    (path := tmp_path / "pier.png").write_bytes(PHOTO)
    (empty_path := tmp_path / "empty.png").touch()
    frame = np.random.default_rng(0).integers(0, 90, (480, 640, 3), np.uint8)
    frame[100:170, 200:300, 0] = 255
    photos = [
        path,
        Photo(str(path), id="named", region=(0, 0, 30, 30), mm_per_pixel=0.5),
        Photo(path, region=(60, 0, 30, 30)),
        Photo(path, mm_per_pixel=-1),
        frame,
        Photo(frame, pixel_format="bgr"),
        np.zeros((4, 4, 3)),
        PHOTO,
        b"junk",
        None,
        empty_path,
        tmp_path,
        "missing.jpg",
    ]
    expected = client.grade_batch(photos, combine=True, **options)
    batch = grader.grade_batch(photos, combine=True, **options)
    assert batch.combined_by_model == expected.combined_by_model != ()
    assert describe_outcomes(batch.outcomes) == describe_outcomes(expected.outcomes)
    streamed = grader.grade_stream(photos, **options)
    assert describe_outcomes(streamed) == describe_outcomes(expected.outcomes)
    assert grader.grade(frame, **options) == client.grade(frame, **options)


def test_model_list_equals_that_of_a_server(grader, client):
    grader.grade(PHOTO, model=["color", "scan"])
    assert grader.list_models() == client.list_models()


@pytest.mark.parametrize(
    ("method", "argument", "options", "reason", "message"),
    [
        ("grade", b"junk", {}, Reason.PHOTO_UNREADABLE, ""),
        ("grade", PHOTO, {"model": "crack"}, Reason.MODEL_NOT_FOUND, "color, scan"),
        ("grade", PHOTO, {"model": ["scan", "scan"]}, Reason.REQUEST_INVALID, "twice"),
        ("grade", PHOTO, {"width_limits": (2, 1)}, Reason.REQUEST_INVALID, "width_limits"),
        ("grade_batch", [PHOTO], {"model": "crack"}, Reason.MODEL_NOT_FOUND, "color, scan"),
        ("grade_batch", [], {}, Reason.REQUEST_INVALID, "empty"),
        ("grade_batch", [PHOTO] * 257, {}, Reason.TOO_MANY_PHOTOS, "256"),
    ],
    ids=lambda value: value.name if isinstance(value, Reason) else "",
)
def test_invalid_call_raises(grader, method, argument, options, reason, message):
    with pytest.raises(GradingError) as exc_info:
        getattr(grader, method)(argument, **options)
    assert exc_info.value.reason == reason
    assert message in exc_info.value.message


def test_unknown_model_fails_each_photo_of_a_stream(grader):
    outcomes = grader.grade_stream([PHOTO] * 2, model="crack")
    assert [outcome.error.reason for outcome in outcomes] == [Reason.MODEL_NOT_FOUND] * 2


@pytest.mark.parametrize("newest_only", [False, True])
def test_outcome_does_not_wait_for_the_next_input(grader, newest_only):
    consumed = threading.Semaphore(0)

    def generate_photos():
        for number in range(3):
            yield make_numbered_photo(number)
            assert consumed.acquire(timeout=60)

    numbers = []
    for outcome in grader.grade_stream(generate_photos(), newest_only=newest_only):
        numbers.append(get_photo_number(outcome.assessment))
        consumed.release()
    assert numbers == [0, 1, 2]


def test_stream_copies_a_reused_frame_buffer(grader):
    def generate_frames():
        frame = np.zeros((48, 64, 3), np.uint8)
        for index in range(40):
            frame[:] = (64 * (index % 4) + 32, 8, 8)
            yield frame

    outcomes = grader.grade_stream(generate_frames())
    assert [outcome.assessment.severity for outcome in outcomes] == [0, 1, 2, 3] * 10


def test_stream_reads_a_bounded_number_of_photos_ahead(grader):
    read_counts, source_closed = itertools.count(1), threading.Event()

    def generate_photos():
        try:
            for _ in read_counts:
                yield PHOTO
        finally:
            source_closed.set()

    stream = grader.grade_stream(generate_photos())
    assert all(outcome.assessment for outcome in itertools.islice(stream, 50))
    stream.close()
    assert source_closed.wait(60)
    assert next(read_counts) < 1000


def test_source_error_is_raised_after_earlier_outcomes(grader):
    def generate_photos():
        yield PHOTO
        raise OSError("unplugged")

    stream = grader.grade_stream(generate_photos())
    assert get_photo_number(next(stream).assessment) == 6
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


def test_threads_get_their_own_results(grader):
    def grade_numbers(start):
        photos = [make_numbered_photo(number) for number in range(start, start + 20)]
        outcomes = [*grader.grade_batch(photos[1:5]).outcomes, *grader.grade_stream(photos[5:])]
        assessments = [grader.grade(photos[0]), *(outcome.assessment for outcome in outcomes)]
        return list(map(get_photo_number, assessments))

    with ThreadPoolExecutor(8) as executor:
        numbers = itertools.chain(*executor.map(grade_numbers, range(0, 160, 20)))
    assert list(numbers) == list(range(160))


async def test_works_inside_a_running_event_loop(grader):
    assert get_photo_number(grader.grade(PHOTO)) == 6
    assert [outcome.photo_id for outcome in grader.grade_stream([PHOTO] * 2)] == ["0", "1"]
