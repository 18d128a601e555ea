"""gRPC method names and serialized requests, for callers that bypass the generated stubs."""

from confabn.v1 import grading_pb2 as pb

GRADE = "/confabn.v1.GradingService/Grade"
MODEL_INFER = "/inference.GRPCInferenceService/ModelInfer"


def serialize_grade_request(photo: bytes, model: str = "", *, no_scan: bool = False) -> bytes:
    options = pb.Options(no_scan=True) if no_scan else None
    request = pb.GradeRequest(photo=pb.Photo(encoded=photo), model=model, options=options)
    return request.SerializeToString()
