"""Keeps FLARE's connections to the coordinator's address, and to the federation's certificates."""

import logging
import ssl
from types import ModuleType, SimpleNamespace

import aiohttp
from nvflare.fuel.f3.drivers import aio_http_driver, net_utils
from nvflare.private.fed import authenticator

from evenhand.deploy.flare.internals import substitute

log = logging.getLogger(__name__)


def install() -> None:
    # To report its own address at login, FLARE connects a socket to a private address that is not
    # the coordinator's. The server only logs the answer.
    substitute(authenticator, "_get_client_ip", lambda: "127.0.0.1")
    substitute(net_utils, "ssl", _copy_of(ssl, create_default_context=_context_without_roots))
    substitute(
        aio_http_driver, "aiohttp", _copy_of(aiohttp, ClientSession=_session_without_redirects)
    )


def _copy_of(module: ModuleType, **replaced: object) -> SimpleNamespace:
    """A stand-in for the module, so that only FLARE sees the replacements."""
    return SimpleNamespace(**(vars(module) | replaced))


def _context_without_roots(purpose: ssl.Purpose) -> ssl.SSLContext:
    """FLARE adds the federation's root to the machine's, any of which could vouch for a peer."""
    is_client = purpose == ssl.Purpose.SERVER_AUTH
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if is_client else ssl.PROTOCOL_TLS_SERVER)


def _session_without_redirects() -> aiohttp.ClientSession:
    """A redirect could lead to any address that this machine reaches, with or without TLS."""

    async def refuse(*_: object) -> None:
        log.warning("Refused a redirect away from the coordinator's address.")
        raise ConnectionError("redirected")

    # `ws_connect` has no option for it.
    hooks = aiohttp.TraceConfig()
    hooks.on_request_redirect.append(refuse)
    return aiohttp.ClientSession(trace_configs=[hooks])
