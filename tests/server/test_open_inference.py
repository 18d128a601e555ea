"""The Open Inference Protocol, through NVIDIA's client.

That client's messages have the same names as ours, and protobuf allows only one of each per
process. So no test imports `confabn.server.lifecycle`, or anything else that imports ours.
"""

import base64
import io
import json
import subprocess

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from confabn.server.open_inference.outputs import _stack_column
from confabn.v1 import grading_pb2 as pb
from tests.server.helpers import capture_error, create_channel
from tests.server.http.helpers import send_request
from tests.support.color_model import LEVELS, make_numbered_photo
from tests.support.server_process import ServerProcess

INFER_PATH = "/v2/models/color/infer"
JSON_WITHOUT_DATA = b'{"inputs": [{"name": "photo", "datatype": "BYTES", "shape": [1]}]}'
PHOTOS = [make_numbered_photo(number) for number in (3, 4, 70)]


class TritonClient:
    def __init__(self, transport, server):
        self.library = getattr(tritonclient, transport)
        port = server.http_port if transport == "http" else server.port
        self.client = self.library.InferenceServerClient(f"127.0.0.1:{port}")
        self.as_dict = {} if transport == "http" else {"as_json": True}

    def infer(self, photos, outputs=(), shape=None, name="photo", model="color", **options):
        tensor = self.library.InferInput(name, shape or [len(photos)], "BYTES")
        tensor.set_data_from_numpy(np.array(photos, object).reshape(tensor.shape()))
        requested_outputs = [self.library.InferRequestedOutput(output) for output in outputs]
        return self.client.infer(model, [tensor], outputs=requested_outputs, **options)


@pytest.fixture(params=["grpc", "http"])
def triton(request, server):
    triton_client = TritonClient(request.param, server)
    with triton_client.client:
        yield triton_client


def make_json_body(data, **fields):
    tensor = {"name": "photo", "datatype": "BYTES", "shape": [len(data)], "data": data}
    return json.dumps({"inputs": [tensor | fields]}).encode()


def test_health_and_metadata(triton):
    client = triton.client
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert client.get_server_metadata(**triton.as_dict)["extensions"] == ["binary_tensor_data"]
    (version,) = client.get_model_metadata("color", **triton.as_dict)["versions"]
    model_specs = [("color",), ("color", version), ("color", "1"), ("other",)]
    assert [client.is_model_ready(*model) for model in model_specs] == [True, True, False, False]
    with pytest.raises(InferenceServerException, match="MODEL_NOT_FOUND"):
        client.get_model_metadata("other")


def test_outputs_match_assessment_fields_and_metadata(triton):
    output_metadata = triton.client.get_model_metadata("color", **triton.as_dict)["outputs"]
    names = [output["name"] for output in output_metadata]
    assert set(names) == {*pb.Assessment.DESCRIPTOR.fields_by_name, "error"}
    result = triton.infer(PHOTOS, names)
    for output in output_metadata:
        shape = result.as_numpy(output["name"]).shape
        assert shape[0] == len(PHOTOS)
        assert all(
            int(declared_size) in (-1, size)
            for declared_size, size in zip(output["shape"], shape, strict=True)
        )
    assert result.as_numpy("overlay")[0].startswith(b"\xff\xd8")


@pytest.mark.parametrize("shape", [[1], [3], [3, 1]], ids=str)
def test_outputs_match_native_api(triton, client, shape):
    result = triton.infer(PHOTOS[: shape[0]], shape=shape, parameters={"no_scan": True})
    assert result.as_numpy("overlay") is None
    for row, photo in enumerate(PHOTOS[: shape[0]]):
        native = client.grade(photo)
        assert result.as_numpy("level")[row].decode() == native.level
        for name in ("plausible_levels", "review_reasons"):
            values = [value.decode() for value in result.as_numpy(name)[row] if value]
            assert values == list(getattr(native, name))
        for name in ("perception_probabilities", "confidence", "attention_map", "needs_review"):
            assert np.allclose(result.as_numpy(name)[row], getattr(native, name))


@pytest.mark.parametrize("photos", [[PHOTOS[0], b"no photo", PHOTOS[1]], [b"no photo"]], ids=len)
def test_invalid_photo_gets_error_row_that_needs_review(triton, photos):
    result = triton.infer(photos, ["level", "needs_review", "perception_probabilities"])
    invalid_index = photos.index(b"no photo")
    assert [bool(level) for level in result.as_numpy("level")] == [
        photo in PHOTOS for photo in photos
    ]
    assert result.as_numpy("error")[invalid_index].startswith(b"PHOTO_UNREADABLE: ")
    assert result.as_numpy("needs_review")[invalid_index]
    assert np.isnan(result.as_numpy("perception_probabilities")[invalid_index]).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"name": "image"}, "REQUEST_INVALID"),
        ({"outputs": ["grade"]}, "REQUEST_INVALID"),
        ({"parameters": {"no_scan": "false"}}, "REQUEST_INVALID"),
        ({"model": "other"}, "MODEL_NOT_FOUND"),
        ({"model_version": "1"}, "MODEL_NOT_FOUND"),
        ({"photos": [b"x"] * 257}, "TOO_MANY_PHOTOS"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_request_is_rejected_with_reason(triton, options, reason):
    with pytest.raises(InferenceServerException, match=reason):
        triton.infer(**{"photos": PHOTOS} | options)


def test_json_body_accepts_base64(server):
    texts = [base64.encodebytes(PHOTOS[0]).decode(), "é"]
    for data in (texts, [[text] for text in texts]):
        response = send_request(server, INFER_PATH, make_json_body(data)).json
        outputs = {output["name"]: output["data"] for output in response["outputs"]}
        assert outputs["level"] == ["severe", ""]
        assert outputs["confidence"] == [pytest.approx(8 / 255, abs=0.01), None]


BASE64_ENCODERS = {
    "standard": base64.b64encode,
    "wrapped": base64.encodebytes,
    "unpadded": lambda data: base64.b64encode(data).rstrip(b"="),
    "url_safe": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
    "data_uri": lambda data: b"data:image/jpeg;base64," + base64.b64encode(data),
    "data_uri_with_parameters": lambda data: b"DATA:;name=a.jpg;base64," + base64.b64encode(data),
}


@pytest.mark.parametrize("encode", BASE64_ENCODERS.values(), ids=BASE64_ENCODERS)
def test_every_base64_form_is_accepted_in_json_and_in_binary_fields(server, triton, encode):
    texts = [encode(make_numbered_photo(3, "JPEG") + bytes(count)) for count in range(3)]
    assert triton.infer(texts).as_numpy("level").tolist() == [b"severe"] * 3
    outputs = send_request(
        server, INFER_PATH, make_json_body([text.decode() for text in texts])
    ).json["outputs"]
    assert {output["name"]: output["data"] for output in outputs}["level"] == ["severe"] * 3


@pytest.mark.parametrize("text", ["https://photos.example/a.jpg", "data:image/png,abc", "AAAAA"])
def test_invalid_base64_is_reported_as_such(server, text):
    outputs = send_request(server, INFER_PATH, make_json_body([text])).json["outputs"]
    (error,) = {output["name"]: output["data"] for output in outputs}["error"]
    assert "not valid base64" in error


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "PPM", "JPEG2000"])
def test_raw_binary_request_returns_binary_outputs(server, image_format):
    Image.open(io.BytesIO(PHOTOS[0])).save(file := io.BytesIO(), image_format)
    response = send_request(
        server, INFER_PATH, file.getvalue(), {"inference-header-content-length": "0"}
    )
    result = tritonclient.http.InferenceServerClient.parse_response_body(
        response.body, header_length=int(response.headers["inference-header-content-length"])
    )
    assert result.as_numpy("level").tolist() == [b"severe"]
    assert result.as_numpy("not_applicable").tolist() == [False]


def test_data_uri_from_the_field_is_graded(server, real_data):
    body = (real_data / "field-faults/release-0.2/data-uri.json").read_bytes()
    outputs = {
        output["name"]: output["data"]
        for output in send_request(server, INFER_PATH, body).json["outputs"]
    }
    assert outputs["level"][0] in LEVELS


@pytest.mark.parametrize(
    ("body", "length"),
    [
        (b"", None),
        (PHOTOS[0], None),
        (b"[]", None),
        (make_json_body([]), None),
        (make_json_body(["AA=="], shape=[2]), None),
        (make_json_body(["AA=="], shape=[-1, -1]), None),
        (make_json_body([1, 2, 3], datatype="UINT8"), None),
        (make_json_body([""] * 1_000_000), None),
        (make_json_body(["AA=="]), "many"),
        (make_json_body(["AA=="]), "9999"),
        (JSON_WITHOUT_DATA + b"\xff\x00\x00\x00too short", str(len(JSON_WITHOUT_DATA))),
    ],
    ids=lambda value: str(len(value or "")),
)
def test_malformed_body_is_rejected(server, body, length):
    headers = {"inference-header-content-length": length} if length else {}
    assert send_request(server, INFER_PATH, body, headers).status_and_reason == (
        400,
        "REQUEST_INVALID",
    )


@pytest.mark.parametrize(
    "fields", [{"shape": [1] * 100_000}, {"contents": {"bytes_contents": [b""] * 100_000}}], ids=max
)
def test_too_many_fields_are_rejected_before_parsing(server, fields):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(create_channel(server))
    code, message = capture_error(stub.ModelInfer, service_pb2.ModelInferRequest(inputs=[fields]))
    assert (code, "more than 512 fields" in message) == ("INVALID_ARGUMENT", True)


def test_grpcurl_uses_reflection_and_gets_typed_contents(server, find_executable):
    contents = {"bytes_contents": [base64.b64encode(PHOTOS[0]).decode()]}
    tensor = {"name": "photo", "datatype": "BYTES", "shape": [1], "contents": contents}
    request = json.dumps({"id": "mine", "inputs": [tensor], "outputs": [{"name": "level"}]})
    method = "inference.GRPCInferenceService/ModelInfer"
    command = [find_executable("grpcurl"), "-plaintext", "-d", request, server.address, method]
    response = json.loads(subprocess.check_output(command))
    ((level,),) = response["outputs"][0]["contents"].values()
    assert (response["id"], base64.b64decode(level)) == ("mine", b"severe")


@pytest.mark.slow
def test_only_health_is_exempt_from_authentication(color_model, tmp_path):
    (token_path := tmp_path / "tokens").write_text("secret\n")
    with ServerProcess(models=color_model.parent, http_port=0, token_file=token_path) as server:
        for triton in (TritonClient("grpc", server), TritonClient("http", server)):
            with triton.client:
                assert (triton.client.is_server_live(), triton.client.is_server_ready()) == (1, 1)
                with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                    triton.infer(PHOTOS)
                result = triton.infer(PHOTOS, headers={"authorization": "Bearer secret"})
                assert result.as_numpy("level")[0] == b"severe"


def test_maps_of_different_sizes_are_resampled_not_padded():
    coarse, fine = np.float32([[0, 1]]), np.zeros((2, 4), np.float32)
    assert _stack_column("attention_map", [coarse, fine])[0].tolist() == [[0, 0, 1, 1]] * 2
