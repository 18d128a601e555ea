"""Classifies hosts and gRPC targets."""

import ipaddress


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_local_target(target: str) -> bool:
    """Return whether every address in a gRPC target is a loopback address or a Unix socket."""
    return all(
        is_loopback(address) or is_loopback(address.rpartition(":")[0])
        for address in _list_network_addresses(target)
    )


def is_single_address(target: str) -> bool:
    """Return whether a gRPC target is one IP address or socket. A host name may have several."""
    addresses = _list_network_addresses(target)
    try:
        for address in addresses:
            ipaddress.ip_address(address.rpartition(":")[0].strip("[]"))
    except ValueError:
        return False
    return len(addresses) <= 1


def _list_network_addresses(target: str) -> list[str]:
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return []
    return (rest.rpartition("/")[2] if scheme in ("dns", "ipv4", "ipv6") else target).split(",")
