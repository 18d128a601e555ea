"""Listening sockets, and the open-file limit that bounds their connections."""

import socket
import sys

from confabn.errors import ConfabnError

_BACKLOG = 2048
_TARGET_OPEN_FILES = 10_240  # The highest soft limit that every macOS accepts.


def create_listening_socket(host: str, port: int, option_name: str) -> socket.socket:
    """Bind and listen. `option_name` is the command-line option that a bind error names."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening_socket = socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        raise ConfabnError(
            f"Can't listen on {host}:{port}: {error.strerror}. Change {option_name}."
        ) from error
    listening_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening_socket


def make_bind_error(address: str) -> ConfabnError:
    """For the gRPC port. gRPC doesn't report the cause."""
    return ConfabnError(
        f"Can't listen on {address}: the port is in use, or the address is not this machine's. "
        "Choose another --port or --host."
    )


def raise_open_file_limit() -> int:
    """Raise the soft RLIMIT_NOFILE, usually 1,024, within the hard limit. Return the new value."""
    if sys.platform == "win32":  # Sockets count against no such limit.
        return _TARGET_OPEN_FILES
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft_limit = min(max(soft_limit, _TARGET_OPEN_FILES), hard_limit)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    return soft_limit
