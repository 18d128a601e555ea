"""A loopback TCP proxy that simulates a bad link, with a rate limit and connection resets."""

import math
import socket
import struct
import threading
import time
from contextlib import suppress
from typing import Self


class TcpProxy:
    def __init__(self, port: int, bytes_per_second: float = math.inf) -> None:
        """`bytes_per_second` limits each connection, in the direction of the server."""
        self._port, self._bytes_per_second = port, bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connection_count = self.bytes_sent = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sockets.append(self._listener)
        self.reset_connections()

    def reset_connections(self) -> None:
        """Resets every connection, even in the middle of a message."""
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self) -> None:
        with suppress(OSError):
            while True:
                client_socket, _ = self._listener.accept()
                server_socket = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client_socket, server_socket]
                self.connection_count += 1
                for arguments in (
                    (client_socket, server_socket, True),
                    (server_socket, client_socket, False),
                ):
                    threading.Thread(
                        target=self._forward_bytes, args=arguments, daemon=True
                    ).start()

    def _forward_bytes(self, source: socket.socket, sink: socket.socket, is_upstream: bool) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.bytes_sent += is_upstream * len(data)
                sink.sendall(data)
                if is_upstream and self._bytes_per_second < math.inf:
                    time.sleep(len(data) / self._bytes_per_second)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
