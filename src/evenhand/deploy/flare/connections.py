"""Keeps FLARE's connections to the coordinator's address, and to the federation's certificates.

It also closes a link that has gone silent, which FLARE would keep for ever.
"""

import asyncio
import logging
import ssl
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from types import ModuleType, SimpleNamespace

import aiohttp
from aiohttp import web
from nvflare.fuel.f3.drivers import aio_http_driver, net_utils
from nvflare.private.fed import authenticator

from evenhand.deploy.flare.internals import substitute

log = logging.getLogger(__name__)

# An end that has heard nothing for this long sends a ping, and closes the link after half as long
# again. Shorter would also cut off a process that is only held up.
PING_SECONDS = 40.0


def install() -> None:
    # To report its own address at login, FLARE connects a socket to a private address that is not
    # the coordinator's. The server only logs the answer.
    substitute(authenticator, "_get_client_ip", lambda: "127.0.0.1")
    substitute(net_utils, "ssl", _copy_of(ssl, create_default_context=_context_without_roots))
    substitute(aio_http_driver, "aiohttp", _copy_of(aiohttp, ClientSession=_session))


async def keep_talking(socket: web.WebSocketResponse) -> None:
    """A site's ping waits behind a long message on a slow link, so it gets pongs unasked.

    The other way, a site's heartbeats do the same.
    """
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(PING_SECONDS / 2)
            await socket.pong()


def _copy_of(module: ModuleType, **replaced: object) -> SimpleNamespace:
    """A stand-in for the module, so that only FLARE sees the replacements."""
    return SimpleNamespace(**(vars(module) | replaced))


def _context_without_roots(purpose: ssl.Purpose) -> ssl.SSLContext:
    """FLARE adds the federation's root to the machine's, any of which could vouch for a peer."""
    is_client = purpose == ssl.Purpose.SERVER_AUTH
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if is_client else ssl.PROTOCOL_TLS_SERVER)


def _session() -> aiohttp.ClientSession:
    # `ws_connect` has no option against redirects.
    hooks = aiohttp.TraceConfig()
    hooks.on_request_redirect.append(_refuse_redirect)
    hooks.on_request_end.append(_log_if_barred)
    # The timeout is for making the connection, on a link that may still be silent.
    timeout = aiohttp.ClientTimeout(total=PING_SECONDS)
    session = aiohttp.ClientSession(trace_configs=[hooks], timeout=timeout)
    with_pings = partial(session.ws_connect, heartbeat=PING_SECONDS)
    session.ws_connect = with_pings  # type: ignore[method-assign, assignment]
    return session


async def _refuse_redirect(*_: object) -> None:
    """It could lead to any address that this machine reaches, with or without TLS."""
    log.warning("Refused a redirect away from the coordinator's address.")
    raise ConnectionError("redirected")


async def _log_if_barred(_: object, __: object, end: aiohttp.TraceRequestEndParams) -> None:
    if end.response.status == HTTPStatus.FORBIDDEN:
        log.warning("The coordinator has barred this site, or its certificate. Trying again.")
