"""A site: answers the coordinator's messages, and records each answer in its ledger."""

import logging
import threading
from collections.abc import Callable

from evenhand.config.names import quoted
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import read_consent
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.site.ledger import LEDGER, record
from evenhand.deploy.site.participation import Participation
from evenhand.deploy.site.readiness import own_federation
from evenhand.errors import EvenhandError
from evenhand.privacy.fixed_point import OutOfRange
from evenhand.privacy.secure_sum import UnsafeSum
from evenhand.protocol.messages import Done, Message, encode

log = logging.getLogger(__name__)

_REASONS: dict[type, str] = {UnsafeSum: "unsafe", OutOfRange: "range", EvenhandError: "settings"}


class Site:
    def __init__(self, kit: Kit, on_quit: Callable[[], None]) -> None:
        self._kit, self._on_quit = kit, on_quit
        self._run: Participation | None = None
        self._busy = threading.Lock()

    def answer(self, payload: bytes) -> bytes:
        context: dict[str, object] = {}
        try:
            request = wire.received(payload)
            context = self._context(request)
            reply = self._reply(request)
        except Exception as error:
            reply = _refusal(error)
        sent = encode(reply)
        record(self._kit.folder / LEDGER, reply, len(sent), **context)
        return sent

    def _context(self, request: Message) -> dict[str, object]:
        if not isinstance(request, wire.InRun):
            return {}
        run = request if isinstance(request, wire.OpenRun) else self._run
        return {"run": run and run.run, "rounds_done": max(request.rounds_done, 0)}

    def _reply(self, request: Message) -> Message:
        match request:
            case wire.Hello():
                return wire.Introduction(wire.own_version())
            case wire.Quit():
                self._on_quit()
                return Done()
            case wire.OpenRun():
                # Waiting here would hold up every other site.
                if not self._busy.acquire(blocking=False):
                    raise wire.Refused("busy")
                try:
                    return self._open(request)
                finally:
                    self._busy.release()
            case wire.InRun():
                with self._busy:
                    return self._continue(request)
        raise ValueError(f"{type(request).__name__} is no request")

    def _open(self, request: wire.OpenRun) -> Message:
        if request.version != wire.own_version():
            raise EvenhandError(f"The coordinator runs Evenhand {quoted(request.version)}.")
        kit, self._run = self._kit, None
        consent = read_consent(kit.folder)
        self._run = Participation(kit.site, own_federation(kit), consent, kit.folder, request)
        log.info("Taking part in run %s.", self._run.run)
        return wire.OpenedRun(self._run.terms.public_key(), "totals" in consent.share)

    def _continue(self, request: wire.InRun) -> Message:
        run = self._run
        if run is None or run.session != request.session:
            raise wire.Refused("closed")
        match request:
            case wire.Relay():
                return run.relay(request)
            case wire.DealShares():
                return run.terms.deal(request)
            case wire.MaskTerm():
                return run.mask(request)
            case wire.RevealShares():
                return run.terms.reveal(request)
            case wire.CloseRun():
                shared, self._run = run.close(request), None
                log.info("The site's model and report are in %s.", self._kit.runs / run.run)
                return shared
        raise ValueError(f"{type(request).__name__} is no request")


def _refusal(error: Exception) -> wire.Refusal:
    """The error's own words may quote rows, so they go to the site's log alone."""
    reason = (
        error.reason if isinstance(error, wire.Refused) else _REASONS.get(type(error), "failed")
    )
    log.warning("Refused the coordinator: %s", error, exc_info=reason == "failed")
    return wire.Refusal(reason)
