"""Plain gRPC calls, without the client's retries."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from confabn.v1 import grading_pb2 as pb
from confabn.v1.grading_pb2_grpc import GradingServiceStub
from tests.support.color_model import make_numbered_photo


def create_channel(server, *options):
    return grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1), *options])


def create_stub(server):
    return GradingServiceStub(create_channel(server))


def make_photo(content=0, **fields):
    """`content` is a photo number or a file's bytes."""
    return pb.Photo(
        encoded=make_numbered_photo(content) if isinstance(content, int) else content, **fields
    )


def make_grade_request(content=0, **fields):
    return pb.GradeRequest(photo=make_photo(content), **fields)


def make_stream_requests(contents):
    return (
        pb.GradeStreamRequest(photo=make_photo(content, id=str(index)))
        for index, content in enumerate(contents)
    )


def capture_error(call, *arguments, **options):
    """Returns the status name and the message of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code().name, caught.value.details()


def is_serving(channel):
    response = health_pb2_grpc.HealthStub(channel).Check(
        health_pb2.HealthCheckRequest(), timeout=30
    )
    return response.status == health_pb2.HealthCheckResponse.SERVING
