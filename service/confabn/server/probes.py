"""Serves /metrics, /livez and /readyz over plain HTTP, without TLS or authentication."""

import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from prometheus_client import CollectorRegistry, MetricsHandler

from confabn.server.sockets import create_listening_socket


class HealthStatus(NamedTuple):
    is_alive: bool
    is_ready: bool


def serve_probes(
    host: str, port: int, get_health_status: Callable[[], HealthStatus], registry: CollectorRegistry
) -> int:
    """Serve on daemon threads, independent of any event loop, and return the bound port."""

    class ProbeHandler(MetricsHandler):
        timeout = 10

        def handle(self) -> None:
            self.registry = registry
            with suppress(OSError):  # The client disconnected.
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            checks = dict(zip(("/livez", "/readyz"), get_health_status(), strict=True))
            status = HTTPStatus((200 if checks[path] else 503) if path in checks else 404)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(f"{status} {status.phrase}\n".encode())
            return None

        do_HEAD = do_GET

    # `http.server`'s own servers would resolve the host's name in the DNS when they bind.
    server = ThreadingTCPServer((host, port), ProbeHandler, bind_and_activate=False)
    server.socket.close()
    server.socket = create_listening_socket(host, port, "--metrics-port")
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    return int(server.socket.getsockname()[1])
