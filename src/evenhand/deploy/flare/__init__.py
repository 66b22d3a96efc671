"""NVIDIA FLARE 2.9 as a carrier of bytes: certificates, mutual TLS and the operator's login.

Evenhand runs inside FLARE's long-lived server and client processes, and submits no jobs. So a site
has no way to be sent code, and one that restarts can rejoin a run.
"""

import ssl
from types import SimpleNamespace

from nvflare.fuel.f3.drivers import net_utils
from nvflare.private.fed import authenticator

CHANNEL = "evenhand"
TOPIC = "message"
COMMAND = "evenhand"
OPERATOR = "operator@evenhand.invalid"
ORGANISATION = "evenhand"

# To report its own address at login, FLARE connects a socket to a private address that is not the
# coordinator's. The server only logs the answer.
authenticator._get_client_ip = lambda: "127.0.0.1"


def _context_without_roots(purpose: ssl.Purpose) -> ssl.SSLContext:
    is_client = purpose == ssl.Purpose.SERVER_AUTH
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if is_client else ssl.PROTOCOL_TLS_SERVER)


# FLARE adds the federation's root to the machine's own, any of which could vouch for a coordinator.
net_utils.ssl = SimpleNamespace(**vars(ssl) | {"create_default_context": _context_without_roots})
