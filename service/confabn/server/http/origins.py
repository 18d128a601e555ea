"""Blocks cross-origin requests and DNS rebinding."""

import ipaddress
import re
from collections.abc import Collection

from confabn.errors import GradingError, Reason

# Nobody can register these in the public DNS, so no web page can rebind one to this server.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".svc", ".home.arpa")
_PORT_SUFFIX = re.compile(r":\d*$")


def check_origin(origin: str | None, allowed_origins: Collection[str]) -> None:
    """CORS only hides a response from the page. The request itself must be rejected here."""
    if origin is None or "*" in allowed_origins or origin.lower() in allowed_origins:
        return
    raise GradingError(
        Reason.REQUEST_INVALID,
        f"Origin {origin[:256]!r} is not allowed. Add it to the server's --http-origins.",
    )


def check_host(host_header: str, allowed_hosts: Collection[str]) -> None:
    """Reject public DNS names outside `allowed_hosts`, which prevents DNS rebinding."""
    name = _PORT_SUFFIX.sub("", host_header).lower().strip("[]").removesuffix(".")
    is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES) or _is_ip_address(name)
    if not (is_private or name in allowed_hosts or "*" in allowed_hosts):
        raise GradingError(
            Reason.REQUEST_INVALID,
            f"Host {name[:256]!r} is not allowed without authentication. Add it to the server's "
            "--http-hosts, or set --token-file or --tls-client-ca.",
        )


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
