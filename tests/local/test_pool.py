"""When a `Grader` starts worker processes, and how it survives their crashes."""

import sys

import psutil
import pytest

from confabn import Grader, GradingError, Photo, Reason
from confabn.local.deferred_file import defer_input
from confabn.local.dispatcher import MIN_POOL_BACKLOG
from confabn.photo import MAX_PHOTO_BYTES, PhotoInput
from tests.support.color_model import (
    ENGINE_FAILURE_COLOR,
    get_photo_number,
    make_numbered_photo,
    make_solid_photo,
    write_color_model,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")


@pytest.fixture
def list_supervisors():
    """Lists the supervisor processes that the test has started."""
    earlier_children = psutil.Process().children()
    return lambda: [
        child
        for child in psutil.Process().children()
        if child not in earlier_children and "confabn.local.pool.supervisor" in child.cmdline()
    ]


def test_pool_starts_only_for_a_long_listing(tmp_path, monkeypatch, color_model, list_supervisors):
    monkeypatch.setattr("confabn.processes.sizing.get_cpu_count", lambda: 16)
    paths = [tmp_path / f"{number}.png" for number in range(8 * MIN_POOL_BACKLOG)]
    for number, path in enumerate(paths):
        path.write_bytes(make_numbered_photo(number))

    def grade_numbers(count):
        outcomes = grader.grade_stream(iter(paths[:count]))
        return [get_photo_number(outcome.assessment) for outcome in outcomes]

    with Grader(color_model, engine="openvino") as grader:
        assert grade_numbers(20) == list(range(20))
        assert not list_supervisors()
        assert grade_numbers(len(paths)) == list(range(len(paths)))
        (supervisor,) = list_supervisors()
    assert not supervisor.is_running()


def test_deferred_file_is_never_graded_as_a_later_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "frame.png").write_bytes(b"first")
    named = defer_input(Photo("frame.png", mm_per_pixel=2), 0, MAX_PHOTO_BYTES)
    monkeypatch.chdir(tmp_path.parent)
    assert (named.id, named.photo.read_photo()) == ("frame.png", PhotoInput(b"first", None, 2))
    path.write_bytes(b"second")
    with pytest.raises(GradingError, match="changed before it was read"):
        named.photo.read_photo()


@pytest.mark.slow
def test_only_the_photo_that_crashes_the_engine_fails(tmp_path):
    photos = [make_numbered_photo(number) for number in range(40)]
    photos[20] = make_solid_photo(ENGINE_FAILURE_COLOR)
    model = write_color_model(tmp_path, matmul_count=0)
    # Only the reference engine runs a model that has state.
    with Grader(model, engine="reference", workers=2) as grader:
        outcomes = list(grader.grade_stream(photos))
    assert outcomes.pop(20).error.reason == Reason.PHOTO_STOPS_SERVER
    numbers = [get_photo_number(outcome.assessment) for outcome in outcomes]
    assert numbers == [*range(20), *range(21, 40)]


@pytest.mark.slow
def test_killed_supervisor_fails_one_call(color_model, list_supervisors):
    photo = make_numbered_photo(6)
    with Grader(color_model, workers=2) as grader:
        expected = grader.grade(photo)
        list_supervisors()[0].kill()
        with pytest.raises(GradingError, match="supervises the workers exited"):
            grader.grade(photo)
        assert grader.grade(photo) == expected
