"""A site: answers the coordinator's messages, and records each answer in its ledger."""

import logging
import threading
from collections.abc import Callable

from evenhand.config.names import quoted
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import read_consent
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.site.approvals import require_approval
from evenhand.deploy.site.ledger import LEDGER, record_reply
from evenhand.deploy.site.masking_keys import MaskingKeys
from evenhand.deploy.site.participation import Participation
from evenhand.deploy.site.readiness import own_federation
from evenhand.deploy.withdrawal import has_withdrawn
from evenhand.errors import EvenhandError
from evenhand.privacy.accountant import Unaccounted
from evenhand.privacy.fixed_point import OutOfRange
from evenhand.privacy.secure_sum import UnsafeSum
from evenhand.protocol.messages import Done, Message, encode

log = logging.getLogger(__name__)

_REASON_BY_ERROR: dict[type[Exception], str] = {
    UnsafeSum: "unsafe",
    Unaccounted: "unaccounted",
    OutOfRange: "range",
    EvenhandError: "settings",
}


class Site:
    def __init__(self, kit: Kit, on_quit: Callable[[], None]) -> None:
        self._kit = kit
        self._on_quit = on_quit
        self._participation: Participation | None = None
        self._masking_keys: MaskingKeys | None = None  # of that run
        self._busy = threading.Lock()

    def answer(self, payload: bytes) -> bytes:
        """Every message that leaves the site passes through here."""
        request = None
        open_before = self._participation
        try:
            request = wire.received(payload)
            reply = self._reply(request)
        except Exception as error:
            reply = _refusal(error)
        sent = encode(reply)
        # Made after the reply, so that it counts what the reply spends.
        context = _ledger_context(request, open_before, self._participation)
        record_reply(self._kit.folder / LEDGER, reply, sent, **context)
        return sent

    def _reply(self, request: Message) -> Message:
        match request:
            case wire.Hello():
                return wire.Introduction(wire.own_version())
            case wire.Quit():
                self._on_quit()
                return Done()
            case wire.InRun() if has_withdrawn(self._kit):
                raise wire.Refused("withdrawn")
            case wire.OpenRun():
                # Waiting here would hold up every other site.
                if not self._busy.acquire(blocking=False):
                    raise wire.Refused("busy")
                try:
                    return self._open_run(request)
                finally:
                    self._busy.release()
            case wire.InRun():
                with self._busy:
                    return self._continue_run(request)
        raise ValueError(f"{type(request).__name__} is no request")

    def _open_run(self, request: wire.OpenRun) -> wire.OpenedRun:
        if request.version != wire.own_version():
            raise EvenhandError(f"The coordinator runs Evenhand {quoted(request.version)}.")
        self._participation = None  # The earlier session ends even if this one is refused.
        consent = read_consent(self._kit.folder)
        if consent.approve:
            require_approval(self._kit, request)
        participation = Participation(self._kit, own_federation(self._kit), consent, request)
        self._masking_keys = MaskingKeys(self._kit, request)
        key = participation.contributions.public_key()
        signed = self._masking_keys.sign(key.tobytes())
        self._participation = participation
        log.info("Taking part in run %s.", participation.run_name)
        return wire.OpenedRun(key, consent.shares_totals, *signed)

    def _continue_run(self, request: wire.InRun) -> Message:
        participation = self._participation
        if participation is None or participation.session != request.session:
            raise wire.Refused("closed")
        match request:
            case wire.Relay():
                return participation.relay(request)
            case wire.DealShares():
                assert self._masking_keys is not None
                self._masking_keys.check(request)
                return participation.contributions.deal(request)
            case wire.MaskTerm():
                return participation.mask(request)
            case wire.RevealShares():
                return participation.contributions.reveal(request)
            case wire.CloseRun():
                shared = participation.close(request)
                self._participation = None
                run_folder = self._kit.runs / participation.run_name
                log.info("The site's model and report are in %s.", run_folder)
                return shared
        raise ValueError(f"{type(request).__name__} is no request")


def _ledger_context(request: Message | None, *open_runs: Participation | None) -> dict[str, object]:
    """`open_runs` are those before and after the reply, which may have opened or closed one."""
    if not isinstance(request, wire.InRun):
        return {}
    context: dict[str, object] = {
        "run": request.run if isinstance(request, wire.OpenRun) else None,
        "rounds_done": max(request.rounds_done, 0),
    }
    for participation in open_runs:
        if participation is not None and participation.session == request.session:
            context |= {"run": participation.run_name, **participation.ledger_facts()}
    return context


def _refusal(error: Exception) -> wire.Refusal:
    """The error's own words may quote rows, so they go to the site's log alone."""
    if isinstance(error, wire.Refused):
        reason = error.reason
    else:
        reason = _REASON_BY_ERROR.get(type(error), "failed")
    log.warning("Refused the coordinator: %s", error, exc_info=reason == "failed")
    return wire.Refusal(reason)
