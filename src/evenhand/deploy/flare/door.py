"""Who may be connected to the coordinator, judged by the certificate before FLARE sees a frame.

FLARE's `disabled_clients.json` refuses a barred site's logins and heartbeats, but leaves its
connection open, and Evenhand's messages need no more than that.
"""

import asyncio
import json
import logging
import ssl
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web
from nvflare.fuel.f3.drivers.aio_http_driver import MAX_FRAME_SIZE, AioHttpDriver
from nvflare.fuel.hci.security import get_certificate_common_name

from evenhand.config.names import quoted
from evenhand.deploy.flare import connections
from evenhand.deploy.flare.internals import substitute
from evenhand.deploy.state_files import read_json, write_json
from evenhand.errors import EvenhandError

log = logging.getLogger(__name__)

_BARRED_FILE = "disabled_clients.json"  # FLARE writes it.
_REPLACED_FILE = "replaced_certificates.json"


class _Peer(NamedTuple):
    name: str
    issued: float  # when its certificate was, in seconds since 1970


class Door:
    def __init__(self, kit_folder: Path) -> None:
        self.barred = _read_barred(kit_folder)
        self._replaced_file = kit_folder / _REPLACED_FILE
        self._valid_from: dict[str, float] = (
            read_json(self._replaced_file)["valid_from"] if self._replaced_file.exists() else {}
        )
        self._links: dict[asyncio.Transport, _Peer] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._last_refused: dict[str, _Peer] = {}

    def install(self) -> None:
        async def handle(driver: Any, request: web.Request) -> web.WebSocketResponse:
            return await self._handle(driver, request)

        substitute(AioHttpDriver, "_websocket_handler", handle)

    def connected(self) -> set[str]:
        """The names in the certificates of those that are."""
        return {peer.name for peer in list(self._links.values()) if self._admits(peer)}

    def bar(self, name: str) -> None:
        self.barred |= {name}
        self._close_unwelcome()

    def unbar(self, name: str) -> None:
        self.barred -= {name}

    def refuse_older(self, name: str, issued: float) -> None:
        """For good, so that a key that was lost stays out when its site is let back."""
        valid_from = self._valid_from | {name: max(issued, self._valid_from.get(name, 0))}
        write_json(self._replaced_file, {"valid_from": valid_from})
        self._valid_from = valid_from
        self._close_unwelcome()

    def _admits(self, peer: _Peer) -> bool:
        return peer.name not in self.barred and peer.issued >= self._valid_from.get(peer.name, 0)

    async def _handle(self, driver: Any, request: web.Request) -> web.WebSocketResponse:
        if (link := request.transport) is None:
            raise web.HTTPBadRequest
        certificate = link.get_extra_info("peercert")
        issued = ssl.cert_time_to_seconds(certificate["notBefore"])
        peer = _Peer(get_certificate_common_name(certificate), issued)
        self._loop, self._links[link] = asyncio.get_running_loop(), peer
        try:
            # Only now that the link is listed, so that a bar at this moment cannot miss it.
            if not self._admits(peer):
                self._log_refusal(peer)
                raise web.HTTPForbidden
            self._last_refused.pop(peer.name, None)
            socket = web.WebSocketResponse(
                max_msg_size=MAX_FRAME_SIZE, heartbeat=connections.PING_SECONDS
            )
            await socket.prepare(request)
            talking = asyncio.create_task(connections.keep_talking(socket))
            try:
                await driver._connection_handler(socket)
            finally:
                talking.cancel()
            return socket
        finally:
            del self._links[link]

    def _log_refusal(self, peer: _Peer) -> None:
        """Once, though a site that is refused tries again every few seconds."""
        if self._last_refused.get(peer.name) != peer:
            why = "is barred" if peer.name in self.barred else "has a certificate that was replaced"
            log.warning("Refused a connection from %s, which %s.", quoted(peer.name), why)
        self._last_refused[peer.name] = peer

    def _close_unwelcome(self) -> None:
        for link, peer in list(self._links.items()):
            if self._loop is not None and not self._admits(peer):
                self._loop.call_soon_threadsafe(link.abort)


def _read_barred(kit_folder: Path) -> frozenset[str]:
    if not (path := kit_folder / _BARRED_FILE).exists():
        return frozenset()
    try:
        return frozenset(json.loads(path.read_bytes())["disabled_clients"])
    except (ValueError, LookupError, TypeError):
        raise EvenhandError(
            f"{path} is damaged. Restore it, or delete it and bar those sites again."
        ) from None
