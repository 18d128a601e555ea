"""Bearer tokens, from a file that may be rotated while the server runs."""

import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from confabn.errors import ConfabnError, GradingError, Reason
from confabn.grading import metrics
from confabn.grading.tracing import Trace
from confabn.server.grpc.handlers import GrpcContext, abort_call
from confabn.system.tokens import parse_tokens

log = logging.getLogger(__name__)

_HEALTH_METHODS = (
    "/grpc.health.v1.Health/",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
)
_UNTERMINATED_LINE_SECONDS = 10
_MIN_PREFIX_LENGTH = 8  # A truncated token of this length is still infeasible to guess.


class TokenStore:
    """The valid bearer tokens, reloaded from a file that may be read while partially written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = self._applied_content = self._read_file()
        self._changed_at = time.monotonic()
        self._tokens = [token.encode() for token in parse_tokens(self._content)]
        if not self._tokens:
            raise ConfabnError(f"{path} is unreadable or has no token. Put one on each line.")

    def refresh(self) -> None:
        """Applies the file's content once it is unchanged between two calls."""
        if (content := self._read_file()) != self._content:
            self._content, self._changed_at = content, time.monotonic()
            return
        if content == self._applied_content:
            return
        tokens = [token.encode() for token in parse_tokens(content)]
        # An unterminated last line may be truncated, but secret stores also omit the newline.
        is_unterminated = bool(tokens) and content.endswith(tokens[-1])
        if is_unterminated and time.monotonic() - self._changed_at < _UNTERMINATED_LINE_SECONDS:
            return
        self._applied_content = content
        if not tokens:
            log.error("The token file is unreadable or empty. The previous tokens remain valid.")
        elif (
            is_unterminated
            and len(tokens[-1]) < _MIN_PREFIX_LENGTH
            and tokens[-1] not in self._tokens
        ):
            log.error(
                "The token file appears truncated. The previous tokens remain valid until it ends "
                "with a newline."
            )
        else:
            self._tokens = tokens
            log.info("Tokens changed.", extra={"count": len(tokens)})

    def authenticate(self, authorization: str, headers: Mapping[str, str] | None = None) -> None:
        """Raises UNAUTHENTICATED, with a request id from `headers`, unless the token is valid."""
        scheme, _, token = authorization.partition(" ")
        candidate = token.strip().encode(errors="replace")
        is_known = any(hmac.compare_digest(candidate, valid_token) for valid_token in self._tokens)
        if not (is_known and scheme.lower() == "bearer"):
            metrics.count_failure(metrics.NO_MODEL, Reason.UNAUTHENTICATED)
            message = "Send a valid token, as 'authorization: Bearer TOKEN'."
            trace = Trace.from_call("authentication", headers or {})
            rejection = trace.record_failure(GradingError(Reason.UNAUTHENTICATED, message))
            trace.end()
            raise rejection

    def _read_file(self) -> bytes:
        with suppress(OSError):
            return self._path.read_bytes()
        return b""


class AuthInterceptor(grpc.aio.ServerInterceptor):
    """Rejects a call without a valid token before its request is read. Health RPCs are exempt."""

    def __init__(self, tokens: TokenStore) -> None:
        self._tokens = tokens

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        headers: dict[str, Any] = dict(handler_call_details.invocation_metadata)
        try:
            if not handler_call_details.method.startswith(_HEALTH_METHODS):
                self._tokens.authenticate(headers.get("authorization", ""), headers)
        except GradingError as error:
            rejection = error.copy_without_traceback()

            async def reject_call(_: object, context: GrpcContext) -> None:
                await abort_call(context, rejection)

            return grpc.stream_stream_rpc_method_handler(reject_call)
        return await continuation(handler_call_details)
