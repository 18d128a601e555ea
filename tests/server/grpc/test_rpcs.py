import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from confabn.errors import Reason
from confabn.serialization import get_status_name
from confabn.v1 import grading_pb2 as pb
from tests.server.helpers import (
    capture_error,
    create_channel,
    create_stub,
    is_serving,
    make_grade_request,
    make_photo,
    make_stream_requests,
)
from tests.support.color_model import (
    LEVELS,
    get_photo_number,
    make_numbered_photo,
    make_solid_photo,
)
from tests.support.fuzzing import corrupted_files, seeded


@pytest.fixture(scope="module")
def stub(server):
    return create_stub(server)


def test_grade_fills_every_field(stub):
    response = stub.Grade(pb.GradeRequest(photo=make_photo(6, id="pier 3")))
    assessment = response.assessment
    assert (response.photo_id, assessment.model, assessment.level) == ("pier 3", "color", "poor")
    assert assessment.model_version == stub.ListModels(pb.ListModelsRequest()).models[0].version
    assert tuple(assessment.levels) == LEVELS
    assert sum(assessment.perception_probabilities) == pytest.approx(1, abs=0.01)
    assert (
        len(assessment.attention_map.values)
        == assessment.attention_map.height * assessment.attention_map.width
        == 64
    )
    assert list(assessment.plausible_levels) == ["poor"]
    assert not assessment.needs_review
    assert not assessment.overlay


def test_concurrent_calls_get_their_own_responses(stub):
    with ThreadPoolExecutor(32) as threads:
        numbers = threads.map(
            lambda number: get_photo_number(stub.Grade(make_grade_request(number)).assessment),
            range(300),
        )
        assert list(numbers) == list(range(300))


def test_invalid_photo_does_not_fail_its_batch(stub):
    photos = [
        make_photo(1, id="a"),
        make_photo(b"junk", id="b"),
        pb.Photo(id="c"),
        make_photo(2, id="d"),
    ]
    outcomes = stub.GradeBatch(pb.GradeBatchRequest(photos=photos)).outcomes
    assert [outcome.photo_id for outcome in outcomes] == list("abcd")
    assert [outcome.error.reason for outcome in outcomes] == [
        "",
        "PHOTO_UNREADABLE",
        "PHOTO_EMPTY",
        "",
    ]
    assert outcomes[1].error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert get_photo_number(outcomes[3].assessment) == 2


def test_combine_selects_worst_level_and_flags_failures(stub):
    request = pb.GradeBatchRequest(
        photos=[make_photo(0), make_photo(3), make_photo(0)], combine=True
    )
    combined = stub.GradeBatch(request).combined
    assert (combined.level, combined.needs_review) == ("severe", False)
    request.photos[1].encoded = b"junk"
    combined = stub.GradeBatch(request).combined
    assert (combined.level, list(combined.review_reasons)) == ("good", ["PHOTO_FAILED"])


def test_stream_keeps_order_and_survives_invalid_photos(stub):
    contents = [b"junk" if number % 7 == 0 else number for number in range(100)]
    outcomes = [response.outcome for response in stub.GradeStream(make_stream_requests(contents))]
    assert [outcome.photo_id for outcome in outcomes] == list(map(str, range(100)))
    assert [
        b"junk" if outcome.error.reason else get_photo_number(outcome.assessment)
        for outcome in outcomes
    ] == contents


def test_truncated_photo_is_rejected(stub):
    content = make_numbered_photo(1, "JPEG", (640, 480))
    code, message = capture_error(stub.Grade, make_grade_request(content[: len(content) // 2]))
    assert (code, message.partition(":")[0]) == ("INVALID_ARGUMENT", "PHOTO_TRUNCATED")


def test_unknown_model_name_is_not_in_metrics_or_log(stub, server):
    code, message = capture_error(stub.Grade, make_grade_request(model="chosen-by-the-caller"))
    assert code == "NOT_FOUND"
    assert "color" in message
    assert "chosen-by-the-caller" not in server.get("/metrics")[1] + server.log


def test_overlay_and_attention_map_follow_exif_orientation(stub):
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[:100, :200, 1] = 255  # It attends to green, which is top right once rotated.
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(buffer, "JPEG", exif=exif)
    assessment = stub.Grade(
        make_grade_request(buffer.getvalue(), options=pb.Options(overlay=True))
    ).assessment
    cells = np.reshape(assessment.attention_map.values, (8, 8))
    assert cells[:4, 4:].min() > 0.7 > 0.3 > max(cells[4:].max(), cells[:, :4].max())
    overlay = Image.open(io.BytesIO(assessment.overlay))
    assert overlay.height == 2 * overlay.width
    assert not overlay.getexif()
    hot_pixel, cold_pixel = (overlay.resize((4, 4)).getpixel(corner) for corner in ((3, 0), (0, 3)))
    assert hot_pixel[0] > hot_pixel[2]
    assert cold_pixel[0] < cold_pixel[2]


@pytest.mark.slow
def test_default_limits_accept_64_mib_and_120_megapixels(stub):
    large_photo = make_numbered_photo(5, "BMP", (4800, 4700))
    assert len(large_photo) > 64 * 2**20
    assert get_photo_number(stub.Grade(make_grade_request(large_photo)).assessment) == 5
    request = make_grade_request(make_numbered_photo(9, "JPEG", (12000, 10000)))
    assert get_photo_number(stub.Grade(request).assessment) == 9


def test_metrics_count_calls(stub, server):
    metric_labels = {
        "confabn_photos_total": {"model": "color", "outcome": "graded"},
        "confabn_levels_total": {"level": "poor"},
        "confabn_reviews_total": {},
        "confabn_confidence_count": {},
        "confabn_batch_size_sum": {},
        "confabn_request_duration_seconds_count": {"method": "Grade", "code": "OK"},
        "confabn_stage_duration_seconds_count": {"stage": "queue"},
    }
    initial_values = [server.get_metric(name, **labels) for name, labels in metric_labels.items()]
    assert stub.Grade(make_grade_request(make_solid_photo((188, 9, 9)))).assessment.needs_review
    assert [
        server.get_metric(name, **labels) - 1 for name, labels in metric_labels.items()
    ] == initial_values


def test_server_is_healthy_and_logs_its_engine(server):
    assert is_serving(create_channel(server))
    assert server.get("/readyz")[0] == server.get("/livez")[0] == 200
    assert server.get_log_records("Model loaded.")[0]["engine"].startswith(("openvino", "cuda"))


def test_grpcurl_lists_models_by_reflection(server, find_executable):
    command = [
        find_executable("grpcurl"),
        "-plaintext",
        server.address,
        "confabn.v1.GradingService/ListModels",
    ]
    response = json.loads(subprocess.check_output(command))
    assert response["models"][0]["card"]["levels"] == list(LEVELS)
    assert len(response["limits"]) == 5


SAMPLES = [
    make_numbered_photo(1, image_format)
    for image_format in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF")
]
NUMBERS = st.integers(-2, 70) | st.integers(-(2**31), 2**31 - 1)
FRAMES = st.builds(
    pb.RawFrame,
    width=NUMBERS,
    height=NUMBERS,
    stride=NUMBERS,
    pixel_format=st.integers(0, 5),
    data=st.binary(max_size=48),
)
REGIONS = st.none() | st.builds(pb.Region, x=NUMBERS, y=NUMBERS, width=NUMBERS, height=NUMBERS)
PHOTOS = st.builds(
    pb.Photo, encoded=corrupted_files(SAMPLES), region=REGIONS, id=st.text()
) | st.builds(pb.Photo, raw=FRAMES, region=REGIONS)


@seeded
@given(photos=st.lists(PHOTOS, min_size=1, max_size=6), overlay=st.booleans())
def test_fuzzed_photo_gets_assessment_or_error_reason(stub, photos, overlay):
    request = pb.GradeBatchRequest(photos=photos, options=pb.Options(overlay=overlay))
    for photo, outcome in zip(photos, stub.GradeBatch(request).outcomes, strict=True):
        assert outcome.photo_id == photo.id
        assert (
            outcome.assessment.level
            or get_status_name(Reason(outcome.error.reason)) == "INVALID_ARGUMENT"
        )


@seeded
@given(data=st.binary(max_size=40), method=st.sampled_from(["Grade", "GradeBatch"]))
def test_fuzzed_request_gets_error_reason(server, data, method):
    call = create_channel(server).unary_unary(f"/confabn.v1.GradingService/{method}")
    code, message = capture_error(call, data)
    assert code in ("INVALID_ARGUMENT", "NOT_FOUND")
    assert get_status_name(Reason(message.partition(":")[0])) == code
