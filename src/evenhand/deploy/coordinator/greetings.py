"""Asks sites whether they are there, and which version of Evenhand they run."""

import time
from concurrent.futures import Executor, Future

from evenhand.deploy import wire
from evenhand.deploy.coordinator.transport import Transport
from evenhand.protocol.messages import encode

# Short, since a site answers `Hello` at once, even in the middle of other work.
_HELLO_SECONDS = 3.0


def ask_version(transport: Transport, site: str) -> str | None:
    """None if the site gives no proper answer."""
    payload = transport.send(site, encode(wire.Hello()), _HELLO_SECONDS)
    if payload is None:
        return None
    try:
        reply = wire.received(payload)
    except ValueError:
        return None
    return reply.version if isinstance(reply, wire.Introduction) else None


class Greeter:
    """Greets absent sites in the background, so that they do not hold up the others."""

    def __init__(self, transport: Transport, pool: Executor) -> None:
        self._transport = transport
        self._pool = pool
        self._pending: dict[str, Future[str | None]] = {}
        self._not_before: dict[str, float] = {}

    def poll(self, site: str) -> str | None:
        """The site's version, if it has just answered. Otherwise None, and it is greeted anew."""
        if site not in self._pending:
            if time.monotonic() >= self._not_before.get(site, 0.0):
                self._pending[site] = self._pool.submit(ask_version, self._transport, site)
            return None
        if not self._pending[site].done():
            return None
        return self._pending.pop(site).result()

    def postpone(self, site: str, seconds: float) -> None:
        self._not_before[site] = time.monotonic() + seconds
