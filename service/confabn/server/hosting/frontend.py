"""The gRPC and HTTP transports of one process, in front of its `GradingCore`."""

import asyncio
import socket
import time
from typing import TYPE_CHECKING, NamedTuple

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from confabn import proto_conversion
from confabn.errors import Reason
from confabn.grading import metrics
from confabn.grading.core import GradingCore
from confabn.photo import MIB
from confabn.server.auth import AuthInterceptor, TokenStore
from confabn.server.grpc import open_inference
from confabn.server.grpc.servicer import Servicer
from confabn.server.open_inference.operations import Operations
from confabn.server.probes import HealthStatus
from confabn.server.settings import Settings
from confabn.server.sockets import make_bind_error, raise_open_file_limit
from confabn.server.tls import Tls

if TYPE_CHECKING:
    from confabn.server.http.listener import Listener

_DRAIN_POLL_SECONDS = 0.02
_STATUS_GRACE_SECONDS = 2


class FrontendConfig(NamedTuple):
    """The same for all the workers of a server."""

    settings: Settings
    server_id: str
    tokens: TokenStore | None
    http_socket: socket.socket | None


class Frontend:
    def __init__(self, config: FrontendConfig, grader: GradingCore) -> None:
        self.is_alive, self._is_ready = True, False
        self._settings, self._grader = config.settings, grader
        settings, load = config.settings, grader.admission.load
        cert, key = settings.tls_cert, settings.tls_key
        self._tls = Tls(cert, key, settings.tls_client_ca) if cert and key else None
        open_file_limit = raise_open_file_limit()
        operations = Operations(grader, self._get_health_status)

        self._grpc = grpc.aio.server(
            interceptors=[AuthInterceptor(config.tokens)] if config.tokens else [],
            options=_get_grpc_options(settings, open_file_limit, load.worker_count),
        )
        handlers = {
            proto_conversion.SERVICE: Servicer(grader, config.server_id).create_handlers(),
            open_inference.SERVICE: open_inference.Servicer(operations).create_handlers(),
        }
        self._grpc.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(*service) for service in handlers.items()]
        )
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        services = [*handlers, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._grpc)

        self._http: Listener | None = None
        if config.http_socket:
            from confabn.server.http import listener
            from confabn.server.http.application import create_application

            self._http = listener.Listener(
                create_application(operations, config.tokens, settings),
                config.http_socket,
                self._tls.get_http_context if self._tls else None,
                settings.max_connection_age,
                max_connections=open_file_limit // 2,
            )
        for reason in (Reason.OVERLOADED, Reason.TOO_MANY_STREAMS):
            metrics.PHOTOS.labels(metrics.NO_MODEL, reason.lower())

    def bind_grpc_port(self, port: int) -> int:
        host = self._settings.host.strip("[]")
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            if self._tls:
                return self._grpc.add_secure_port(address, self._tls.create_grpc_credentials())
            return self._grpc.add_insecure_port(address)
        except RuntimeError as error:
            raise make_bind_error(address) from error

    async def start_serving(self) -> None:
        await self._grpc.start()
        if self._http:
            self._http.start()

    async def set_ready(self, is_ready: bool) -> None:
        self._is_ready = is_ready
        statuses = health_pb2.HealthCheckResponse
        for service in ("", proto_conversion.SERVICE):
            await self._health.set(service, statuses.SERVING if is_ready else statuses.NOT_SERVING)

    def retire_connections(self) -> None:
        if self._http:
            self._http.retire_connections()

    async def drain(self, timeout: float) -> int:
        """Rejects new photos, and returns how many were unanswered after `timeout` seconds."""
        grader, responses = self._grader, self._grader.admission.responses
        grader.close()
        deadline = time.monotonic() + timeout
        while (grader.open_request_count or responses.unsent_count) and time.monotonic() < deadline:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        unanswered_count = grader.admission.local_photo_count + responses.unsent_count
        # The grace period is for error statuses to be sent. Health watches never end.
        await asyncio.gather(
            self._grpc.stop(_STATUS_GRACE_SECONDS),
            *([self._http.stop(deadline)] if self._http else []),
        )
        return unanswered_count

    def _get_health_status(self) -> HealthStatus:
        is_stalled = self._grader.is_stalled(self._settings.decode_timeout)
        return HealthStatus(self.is_alive, self._is_ready and not is_stalled)


def _get_grpc_options(
    settings: Settings, open_file_limit: int, worker_count: int
) -> list[tuple[str, int]]:
    return [
        # gRPC ends a whole stream at a larger message. Below it, a photo is rejected on its own.
        ("grpc.max_receive_message_length", max(settings.max_request_bytes, 64 * MIB)),
        # It would hide another server on the port. With workers, the supervisor checks for that.
        ("grpc.so_reuseport", int(worker_count > 1)),
        # HTTP may use half of the file descriptors. An eighth remains for probes and model files.
        ("grpc.max_allowed_incoming_connections", min(open_file_limit * 3 // 8, 2**31 - 2)),
        # An unread request may buffer this much, however fast the link.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 64 * 1024),
        ("grpc.http2.max_frame_size", 1024 * 1024),
        ("grpc.max_connection_age_ms", round(settings.max_connection_age * 1000)),
        ("grpc.http2.min_ping_interval_without_data_ms", 500),  # Robots ping every few seconds.
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.keepalive_time_ms", 30_000),  # Closes the streams of disconnected robots.
        ("grpc.keepalive_timeout_ms", 30_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
