"""The name or address at which the coordinator is reached."""

import re
import socket
from ipaddress import IPv4Address

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError

# The limits of DNS.
_LONGEST_NAME = 253
_LONGEST_PART = 63


def check_host(host: str) -> None:
    if fault := _what_is_wrong(host):
        raise EvenhandError(
            f"--host cannot be {quoted(host)}: {fault}. Give the name or IPv4 address at which the "
            "sites reach the coordinator, without a port."
        )


def listening_address(host: str) -> str:
    """Loopback if the host is, and otherwise "", which stands for every interface."""
    address = _as_address("127.0.0.1" if host.lower() == "localhost" else host)
    return str(address) if address and address.is_loopback else ""


def _what_is_wrong(host: str) -> str | None:
    parts = host.split(".")
    if stray := re.search(r"[^A-Za-z0-9.-]", host):
        return f"it holds {quoted(stray[0])}, and may hold only A to Z, digits, '-' and '.'"
    if any(not part or part != part.strip("-") for part in parts):
        return "each part between dots has to start and end with a letter or a digit"
    if len(host) > _LONGEST_NAME:
        return f"it has {len(host)} characters, and DNS allows {_LONGEST_NAME}"
    if (longest := max(map(len, parts))) > _LONGEST_PART:
        return f"it has {longest} characters with no dot, and DNS allows {_LONGEST_PART}"
    if all(part.isdigit() for part in parts) and _as_address(host) is None:
        return "it is no IPv4 address"
    return None


def _as_address(host: str) -> IPv4Address | None:
    try:
        return IPv4Address(socket.inet_aton(host))
    except OSError:
        return None
