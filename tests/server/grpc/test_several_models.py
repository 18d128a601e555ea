import numpy as np
import pytest

from confabn.checkpoints.card import ScanConfig
from confabn.client import AsyncClient, Client, GradingError, Photo
from tests.server.helpers import capture_error, create_stub, make_grade_request
from tests.support.color_model import make_numbered_photo, write_color_model
from tests.support.server_process import ServerProcess
from tests.support.tcp_proxy import TcpProxy

MODEL_NAMES = ["rust", "crack"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = write_color_model(tmp_path_factory.mktemp("two"), "rust").parent
    write_color_model(
        directory,
        "crack",
        levels=("a", "b", "c", "d"),
        input_size=48,
        scan=ScanConfig(tile_side=200),
    )
    with ServerProcess(models=directory, engine="reference", default_model="rust") as process:
        yield process


def get_levels(assessments):
    return [(assessment.model, assessment.level) for assessment in assessments]


def test_photo_is_sent_once_and_graded_by_each_model(server):
    photo = make_numbered_photo(1, "BMP", (300, 300))
    with TcpProxy(server.port) as proxy, Client(proxy.address) as client:
        assert get_levels(client.grade(photo, model=MODEL_NAMES)) == [
            ("rust", "fair"),
            ("crack", "b"),
        ]
    assert proxy.bytes_sent < 1.1 * len(photo)


def test_batch_is_combined_per_model(client):
    photos = [make_numbered_photo(0), b"junk", make_numbered_photo(2)]
    batch = client.grade_batch(photos, model=MODEL_NAMES, combine=True)
    assert [len(outcome.assessments) for outcome in batch.outcomes] == [2, 0, 2]
    assert get_levels(batch.combined_by_model) == [("rust", "poor"), ("crack", "c")]
    assert all(
        "PHOTO_FAILED" in assessment.review_reasons for assessment in batch.combined_by_model
    )
    assert batch.combined.model == "rust"


async def test_stream_returns_one_outcome_per_photo(server):
    async with AsyncClient(server.address) as client:
        photos = [make_numbered_photo(0), make_numbered_photo(3)]
        outcomes = [
            outcome async for outcome in client.grade_stream(photos, model=MODEL_NAMES[::-1])
        ]
    assert [get_levels(outcome.assessments) for outcome in outcomes] == [
        [("crack", "a"), ("rust", "good")],
        [("crack", "d"), ("rust", "severe")],
    ]


GRADE_FUNCTIONS = {
    "Grade": lambda client, photo, **options: client.grade(photo, **options),
    "GradeBatch": lambda client, photo, **options: (
        client.grade_batch([photo], **options).outcomes[0].assessments
    ),
    "GradeStream": lambda client, photo, **options: (
        next(client.grade_stream([photo], **options)).assessments
    ),
}


@pytest.mark.parametrize("method", GRADE_FUNCTIONS)
def test_scan_finds_small_defect_unless_disabled(server, client, method):
    frame = np.zeros((600, 900, 3), np.uint8)
    frame[300:600, 600:900] = (230, 255, 0)
    photo = Photo(frame, region=(0, 0, 900, 600))
    initial_view_count = server.get_metric("confabn_views_per_photo_sum", model="crack")

    rust_unscanned, unscanned = GRADE_FUNCTIONS[method](
        client, photo, model=MODEL_NAMES, no_scan=True
    )
    assert (unscanned.level, unscanned.needs_review, unscanned.look) == ("a", False, None)
    assert server.get_metric("confabn_views_per_photo_sum", model="crack") == initial_view_count + 1

    rust_scanned, scanned = GRADE_FUNCTIONS[method](client, photo, model=MODEL_NAMES)
    assert rust_scanned == rust_unscanned
    assert "MAY_BE_MORE_SEVERE" in scanned.review_reasons
    assert scanned.attention_map.size > unscanned.attention_map.size
    assert scanned.extent == pytest.approx(1 / 6, abs=0.02)
    x, y, width, height = scanned.findings[0].region
    assert (x + width / 2 > 600, y + height / 2 > 300) == (True, True)
    assert server.get_metric("confabn_views_per_photo_sum", model="crack") >= initial_view_count + 8


def test_request_without_model_uses_only_the_default(server, client):
    response = create_stub(server).Grade(make_grade_request(1))
    assert (response.assessment.model, list(response.assessments)) == ("rust", [])
    assert client.list_models().default_model == "rust"
    assert get_levels(client.grade(make_numbered_photo(1), model=["crack"])) == [("crack", "b")]


def test_invalid_model_names_are_rejected(server, client):
    with pytest.raises(GradingError, match="No such model"):
        client.grade(make_numbered_photo(1), model=["rust", "efflorescence"])
    with pytest.raises(GradingError, match="named twice"):
        client.grade(make_numbered_photo(1), model=["rust", "rust"])
    request = make_grade_request(model="rust", models=["crack"])
    assert "not both" in capture_error(create_stub(server).Grade, request)[1]


@pytest.mark.slow
def test_missing_default_model_fails_startup(color_model, confabn):
    options = ["--port", 0, "--metrics-port", 0, "--default-model", "rust"]
    result = confabn("serve", "--models", color_model.parent, *options, status=2)
    assert "one of these: color" in result.stderr
