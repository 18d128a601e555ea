"""In-process gRPC servers on loopback, whose handlers a test supplies."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from confabn import proto_conversion
from confabn.client import Client
from confabn.v1 import grading_pb2 as pb


@contextmanager
def run_mock_server(**handlers):
    """Yields the address of a server with a handler for each given method name."""
    method_handlers = {}
    for name, handler in handlers.items():
        wrap_handler = (
            grpc.stream_stream_rpc_method_handler
            if name == "GradeStream"
            else grpc.unary_unary_rpc_method_handler
        )
        method_handlers[name] = wrap_handler(
            handler,
            getattr(pb, f"{name}Request").FromString,
            getattr(pb, f"{name}Response").SerializeToString,
        )
    server = grpc.server(ThreadPoolExecutor(64))
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(proto_conversion.SERVICE, method_handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None)


@contextmanager
def connect_to_mock(handle_stream):
    """Yields a client of a mock server whose GradeStream handler is `handle_stream`."""
    with run_mock_server(GradeStream=handle_stream) as address, Client(address) as client:
        yield client


def build_echo_response(request):
    """The assessment's level is the photo's content."""
    return pb.GradeStreamResponse(outcome={"assessment": {"level": request.photo.encoded.decode()}})


def get_results(outcomes):
    return [
        outcome.error.reason if outcome.error else outcome.assessment.level for outcome in outcomes
    ]
