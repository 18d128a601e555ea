"""The scale and the width limits go in, and cracks come out, through every server interface."""

import base64
import json

import numpy as np
import pytest
import tritonclient.grpc as triton

from confabn.client import Client, Photo
from confabn.serialization import serialize_finding
from tests.server.http.helpers import send_request
from tests.support.rendered_cracks import capture_photo, draw_crack, make_path, make_texture
from tests.support.server_process import ServerProcess

LIMITS = (0.1, 0.5)


@pytest.fixture(scope="module")
def jpeg():
    rng = np.random.default_rng(0)
    surface = make_texture((480, 360), rng, brightness=150)
    draw_crack(surface, make_path((20, 90), (460, 260), rng), 8)
    return capture_photo(surface, rng)


@pytest.fixture(scope="module", params=[1, pytest.param(2, marks=pytest.mark.slow)])
def crack_server(request, tmp_path_factory):
    from tests.support.color_model import write_color_model

    path = write_color_model(tmp_path_factory.mktemp("models"), "crack", distress_type="crack")
    with ServerProcess(models=path.parent, http_port=0, workers=request.param) as process:
        yield process


def make_inference_body(jpeg, **parameters):
    data = [base64.b64encode(jpeg).decode()]
    tensor = {"name": "photo", "datatype": "BYTES", "shape": [1], "data": data}
    return json.dumps({"inputs": [tensor], "parameters": parameters}).encode()


def test_interfaces_agree(crack_server, jpeg):
    with Client(crack_server.address) as client:
        assert client.grade(jpeg).width_class is None
        assert client.grade(Photo(jpeg, mm_per_pixel=0.1)).width_class == "moderate"
        assessment = client.grade(Photo(jpeg, mm_per_pixel=0.1), width_limits=LIMITS)
    assert (assessment.max_width_mm, assessment.width_class) == (pytest.approx(0.8, 0.1), "wide")
    expected = [serialize_finding(finding) for finding in assessment.findings]

    fields = send_request(
        crack_server, "/v1/grade?mm_per_pixel=0.1&width_limits=0.1,0.5", jpeg
    ).json
    assert (fields["findings"], fields["width_class"], fields["photo_width"]) == (
        expected,
        "wide",
        480,
    )

    body = make_inference_body(jpeg, mm_per_pixel=0.1, width_limits=LIMITS)
    response = send_request(crack_server, "/v2/models/crack/infer", body)
    outputs = {output["name"]: output["data"][0] for output in response.json["outputs"]}
    assert json.loads(outputs["findings"]) == expected
    assert outputs["max_width_mm"] == pytest.approx(assessment.max_width_mm)

    tensor = triton.InferInput("photo", [1], "BYTES")
    tensor.set_data_from_numpy(np.array([jpeg], object))
    with triton.InferenceServerClient(crack_server.address) as client:
        parameters = {"mm_per_pixel": 0.1, "width_limits": "0.1,0.5"}
        result = client.infer("crack", [tensor], parameters=parameters)
    assert json.loads(result.as_numpy("findings")[0]) == expected
    assert result.as_numpy("width_class").tolist() == [b"wide"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("mm_per_pixel", value) for value in (0, -1, "nan", "inf", "0,1", "", True, [1])),
        *(("width_limits", value) for value in (1, "1.3,0.3", "0,1", "1,2,3", "a,b", "")),
    ],
)
def test_invalid_parameter_is_named(server, jpeg, name, value):
    body = make_inference_body(jpeg, **{name: value})
    for response in (
        send_request(server, f"/v1/grade?{name}={value}", jpeg),
        send_request(server, "/v2/models/color/infer", body),
    ):
        assert response.status_and_reason == (400, "REQUEST_INVALID")
        assert name in response.json["message"]
