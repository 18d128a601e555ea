"""`newest_only`, with a camera that is ten times faster than the server."""

import itertools
import queue
import threading

import pytest

from confabn.client import AsyncClient, Client, Reason
from confabn.client.streaming.live import CongestionWindow
from tests.client.mock_server import (
    build_echo_response,
    connect_to_mock,
    get_results,
    run_mock_server,
)

FRAME_COUNT, OVERLOAD = 500, 10


class OverloadedCamera:
    """A clock without time: the server responds once for each `OVERLOAD` frames."""

    def __init__(self):
        self._permits = threading.Semaphore(0)
        self._consumed = threading.Semaphore(0)
        self._frame_count = 0
        self.lags = []

    def __iter__(self):
        for self._frame_count in range(1, FRAME_COUNT + 1):
            yield str(self._frame_count - 1).encode()
            if self._frame_count % OVERLOAD == 0:
                self._permits.release()
                assert self._consumed.acquire(timeout=60)
        self._permits.release(FRAME_COUNT)

    def handle_stream(self, requests, _):
        for request in requests:
            self._permits.acquire()
            yield build_echo_response(request)

    def record_outcome(self, outcome):
        if not outcome.dropped:
            self.lags.append(self._frame_count - int(outcome.photo_id))
            self._consumed.release()
        return outcome


@pytest.mark.parametrize("is_async", [False, True])
async def test_lag_is_bounded_and_each_frame_has_one_outcome(is_async, monkeypatch):
    monkeypatch.setattr(CongestionWindow, "record_latency", lambda *_: None)
    camera = OverloadedCamera()
    with run_mock_server(GradeStream=camera.handle_stream) as address:
        if is_async:
            async with AsyncClient(address) as client:
                stream = client.grade_stream(camera, newest_only=True)
                outcomes = [camera.record_outcome(outcome) async for outcome in stream]
        else:
            with Client(address) as client:
                stream = client.grade_stream(camera, newest_only=True)
                outcomes = list(map(camera.record_outcome, stream))
    names = list(map(str, range(FRAME_COUNT)))
    assert [outcome.photo_id for outcome in outcomes] == names
    for name, result in zip(names, get_results(outcomes), strict=True):
        assert result in (name, Reason.DROPPED)
    assert not outcomes[-1].dropped
    assert len(camera.lags) >= FRAME_COUNT / OVERLOAD
    assert max(camera.lags) <= 3 * OVERLOAD


def echo_photos(requests, _):
    return map(build_echo_response, requests)


def test_nothing_is_dropped_while_the_server_keeps_up():
    camera = queue.SimpleQueue()
    with connect_to_mock(echo_photos) as client:
        outcomes = client.grade_stream(iter(camera.get, None), newest_only=True)
        for name in "abcdef":
            camera.put(name.encode())
            assert next(outcomes).assessment.level == name
        camera.put(None)
        assert list(outcomes) == []


def test_camera_error_follows_every_outcome_and_invalid_frames_keep_their_reason():
    def generate_frames():
        yield from [b"a", b"b", None, b"d", b"e"]
        raise OSError("unplugged")

    with connect_to_mock(echo_photos) as client:
        outcomes = client.grade_stream(generate_frames(), newest_only=True)
        results = get_results(itertools.islice(outcomes, 5))
        with pytest.raises(OSError, match="unplugged"):
            next(outcomes)
    assert [results[index] for index in (0, 2, 4)] == ["a", Reason.PHOTO_UNREADABLE, "e"]


@pytest.mark.parametrize("capacity", [1, 2, 8, 20])
def test_window_settles_near_what_the_path_holds_without_queueing(capacity):
    window = CongestionWindow()
    for path_capacity in (capacity, 1):
        for _ in range(100):
            window.record_latency(max(1, window.size / path_capacity), window.size)
        assert path_capacity <= window.size <= path_capacity + 2
