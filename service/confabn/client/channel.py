"""Channel configuration (limits, keepalive, retries, balancing) and gRPC error conversion."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from confabn import proto_conversion
from confabn.addresses import is_local_target
from confabn.errors import ConfabnError, GradingError, Reason

FilePath = str | os.PathLike[str]

# A server that stops while a call is in transit cancels it.
_RETRYABLE_CODES = ["UNAVAILABLE", "CANCELLED"]
# gRPC reports some disconnects as UNKNOWN or INTERNAL, identifiable only by these substrings.
_DISCONNECT_MARKERS = ("RST_STREAM", "Stream removed")

_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": proto_conversion.SERVICE},
    "methodConfig": [
        {
            "name": [
                {"service": proto_conversion.SERVICE, "method": method}
                for method in ("Grade", "GradeBatch", "ListModels")
            ],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.25s",
                "maxBackoff": "2s",
                "backoffMultiplier": 2,
                "retryableStatusCodes": _RETRYABLE_CODES,
            },
        }
    ],
}
_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.per_rpc_retry_buffer_size", 2**31 - 1),  # The default retries only up to 256 KiB.
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 3_000),
    ("grpc.dns_min_time_between_resolutions_ms", 5_000),
    ("grpc.use_local_subchannel_pool", 1),  # Each channel gets its own connections.
]


def create_channel_factory(
    target: str,
    tls: bool | None,
    ca: FilePath | None,
    cert: FilePath | None,
    key: FilePath | None,
    has_token: bool,
) -> Callable[[], grpc.Channel]:
    """Validates and reads the credentials once, for all of a client's channels."""
    is_local = is_local_target(target)
    # A proxy can't reach this machine's loopback, and treats an address list as one host name.
    options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local and "," not in target))]
    if tls is None:  # A token is sent to a remote host in plaintext only with `tls=False`.
        tls = bool(ca or cert or (has_token and not is_local))
    if not tls:
        return partial(grpc.insecure_channel, target, options)
    if bool(cert) != bool(key):
        raise ConfabnError(f"cert and key go together, but cert={cert} and key={key}. Give both.")
    try:
        pems = [Path(file).read_bytes() if file else None for file in (ca, key, cert)]
    except OSError as error:
        raise ConfabnError(f"Can't read {error.filename}: {error.strerror}.") from error
    return partial(grpc.secure_channel, target, grpc.ssl_channel_credentials(*pems), options)


def is_connection_timeout(error: grpc.RpcError) -> bool:
    """Whether keepalive or TCP timed out. Only the status details distinguish that from a reset."""
    details = (error.details() or "").lower()
    return "timeout" in details or "timed out" in details


def convert_rpc_error(error: grpc.RpcError, target: str) -> GradingError:
    """Uses the reason in the server's trailers, or else derives one from the gRPC status."""
    details = error.details() or ""
    trailers: Any = error.trailing_metadata() or ()
    if reason := dict(trailers).get(proto_conversion.REASON_KEY):
        request_id = dict(trailers).get(proto_conversion.REQUEST_ID_KEY, "")
        return GradingError(Reason(reason), details.removeprefix(f"{reason}: "), request_id)
    match code := error.code():
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return GradingError(
                Reason.TIMED_OUT, f"{target} didn't respond in time. Raise the timeout, or retry."
            )
        case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" in details:
            return GradingError(Reason.PHOTO_TOO_MANY_BYTES, f"{details}. Send less at a time.")
        case grpc.StatusCode.UNIMPLEMENTED:
            return GradingError(Reason.REQUEST_INVALID, f"{target} is not a confabn server.")
        case grpc.StatusCode.UNAUTHENTICATED | grpc.StatusCode.PERMISSION_DENIED:
            return GradingError(
                Reason.UNAUTHENTICATED, f"{target} refused the call. Check the token. ({details})"
            )
    if code.name in _RETRYABLE_CODES or any(marker in details for marker in _DISCONNECT_MARKERS):
        return GradingError(
            Reason.UNREACHABLE,
            f"Can't reach {target}. Check that `confabn serve` runs there, and that both sides "
            f"agree on TLS. ({details})",
        )
    return GradingError(
        Reason.INTERNAL,
        f"{target} returned {code.name}. Check any proxy in front of it. ({details})",
    )
