import asyncio
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

from confabn.client import AsyncClient, Client, GradingError, Photo, Reason
from confabn.client.streaming.scheduler import MAX_PENDING_PHOTOS
from tests.support.color_model import get_photo_number, make_numbered_photo
from tests.support.server_process import find_free_port, wait_until
from tests.support.tcp_proxy import TcpProxy


def test_import_loads_no_server_dependency():
    code = "import sys, confabn.client; print(*{name.split('.')[0] for name in sys.modules})"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "PIL", "pydantic", "openvino", "rich", "typer"} & set(imported)


def test_grade_accepts_paths_bytes_and_frames(client, tmp_path):
    (path := tmp_path / "pier.png").write_bytes(make_numbered_photo(6))
    frame = np.full((40, 60, 3), (160, 24, 8), np.uint8)
    sources = [
        path,
        str(path),
        path.read_bytes(),
        frame,
        Photo(frame[..., ::-1], pixel_format="bgr"),
    ]
    assert [get_photo_number(client.grade(source)) for source in sources] == [6] * 5
    assert client.grade(frame[..., 0]).level == "poor"
    assert client.grade(frame).attention_map.shape == (8, 8)


@pytest.mark.parametrize(
    ("encoding", "pixel"),
    [
        ("rgb8", (160, 24, 8)),
        ("bgr8", (8, 24, 160)),
        ("rgba8", (160, 24, 8, 0)),
        ("bgra8", (8, 24, 160, 255)),
        (None, (160, 24, 8, 255)),
    ],
)
def test_grade_accepts_ros_encodings(client, encoding, pixel):
    frame = np.full((40, 60, len(pixel)), pixel, np.uint8)
    assert get_photo_number(client.grade(Photo(frame, pixel_format=encoding))) == 6
    assert client.grade(Photo(frame[..., 1], pixel_format="mono8")).level == "good"


def test_region_restricts_grading(client):
    frame = np.zeros((400, 600, 3), np.uint8)
    frame[100:110, 200:220, 0] = 255
    assert client.grade(frame).level == "good"
    assert client.grade(Photo(frame, region=(200, 100, 20, 10))).level == "severe"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("missing.jpg", Reason.PHOTO_UNREADABLE),
        (None, Reason.PHOTO_UNREADABLE),
        (b"junk", Reason.PHOTO_UNREADABLE),
        (np.zeros((4, 4, 3)), Reason.FRAME_INVALID),
        (np.zeros(4, np.uint16), Reason.FRAME_INVALID),
        (np.zeros(4, np.uint8), Reason.PHOTO_UNREADABLE),
        (Photo(np.zeros((4, 4, 4), np.uint8), pixel_format="bgr8"), Reason.FRAME_INVALID),
        (Photo(np.zeros((4, 12), np.uint8), pixel_format="bgr8"), Reason.FRAME_INVALID),
        (Photo(np.zeros((4, 4), np.uint8), pixel_format="bayer_rggb8"), Reason.FRAME_INVALID),
        *(
            (Photo(make_numbered_photo(0), region=region), Reason.REGION_INVALID)
            for region in [(60, 0, 10, 10), (0, 0, 9), (0, 0, 9, 2**31), (0, 0, 9, np.nan), "1234"]
        ),
    ],
)
def test_invalid_photo_raises_in_grade_and_keeps_its_index_elsewhere(client, source, reason):
    with pytest.raises(GradingError) as exc_info:
        client.grade(source)
    assert exc_info.value.reason == reason
    photos = [make_numbered_photo(1), source, Photo(make_numbered_photo(2), id="last")]
    for outcomes in (client.grade_batch(photos).outcomes, list(client.grade_stream(photos))):
        assert [outcome.error and outcome.error.reason for outcome in outcomes] == [
            None,
            reason,
            None,
        ]
        assert (outcomes[0].photo_id, outcomes[2].photo_id) == ("0", "last")


def test_stream_resends_only_pending_photos_after_disconnect(server):
    photos = [make_numbered_photo(number, "BMP") for number in range(1000)]
    with TcpProxy(server.port) as proxy, Client(proxy.address) as client:
        numbers = []
        for outcome in client.grade_stream(photos):
            numbers.append(get_photo_number(outcome.assessment))
            if len(numbers) in (200, 450, 700):
                proxy.reset_connections()
    assert numbers == list(range(1000))
    assert proxy.connection_count >= 4
    assert proxy.bytes_sent < (1000 + 4 * MAX_PENDING_PHOTOS) * len(photos[0])


def test_stream_bounds_pending_photos(client, server):
    read_indices, source_closed = [], threading.Event()

    def generate_photos():
        try:
            for index in itertools.count():
                read_indices.append(index)
                yield make_numbered_photo(0)
        finally:
            source_closed.set()

    stream = client.grade_stream(generate_photos())
    next(stream)
    wait_until(lambda: len(read_indices) > MAX_PENDING_PHOTOS)
    stream.close()
    assert source_closed.wait(60)
    assert len(read_indices) == MAX_PENDING_PHOTOS + 1
    wait_until(lambda: server.get_metric("confabn_open_streams") == 0)


def test_source_error_is_raised_after_earlier_outcomes(client):
    def generate_photos():
        yield make_numbered_photo(1)
        raise OSError("unplugged")

    stream = client.grade_stream(generate_photos())
    assert next(stream).assessment.level == "fair"
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


def test_stream_raises_after_retry_timeout():
    with Client(f"127.0.0.1:{find_free_port()}") as client, pytest.raises(GradingError) as exc_info:
        list(client.grade_stream([make_numbered_photo(0)], patience=0.2))
    assert exc_info.value.reason == Reason.UNREACHABLE


async def test_async_client_grades_and_resumes(server):
    async def generate_photos():
        for number in range(300):
            yield make_numbered_photo(number)

    with TcpProxy(server.port) as proxy:
        async with AsyncClient(proxy.address) as client:
            assessments = await asyncio.gather(
                *(client.grade(make_numbered_photo(n)) for n in range(20))
            )
            assert list(map(get_photo_number, assessments)) == list(range(20))
            batch = await client.grade_batch(
                [make_numbered_photo(0), make_numbered_photo(3)], combine=True
            )
            assert batch.combined.level == "severe"
            with pytest.raises(GradingError, match="Loaded: color"):
                await client.grade(make_numbered_photo(0), model="crack")
            numbers = []
            async for outcome in client.grade_stream(generate_photos()):
                numbers.append(get_photo_number(outcome.assessment))
                if len(numbers) == 50:
                    proxy.reset_connections()
    assert numbers == list(range(300))
