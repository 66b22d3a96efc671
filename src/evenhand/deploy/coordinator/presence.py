"""Who is present: calls the sites, notices those that fail, and lets them back in."""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from evenhand.config.names import counted, quoted
from evenhand.deploy import wire
from evenhand.errors import EvenhandError
from evenhand.privacy.secure_sum import KEY_BYTES
from evenhand.protocol.messages import Done, Message, encode
from evenhand.protocol.sites import Reply

log = logging.getLogger(__name__)

_HELLO_SECONDS = 3.0
_BUSY_SECONDS = 2.0
_PAUSE_SECONDS = 0.05
_SILENT = "did not answer"


class Transport(Protocol):
    def send(self, site: str, payload: bytes, timeout: float) -> bytes | None:
        """The site's answer, or None if it gives none in time."""
        ...


class Rejected(ValueError):
    """A reply that must not be used. The message completes "site X ..."."""


@dataclass(frozen=True)
class Patience:
    quorum: int
    timeout: float  # for one answer
    wait: float  # for sites without which the run cannot go on


@dataclass
class Attendance:
    """By site: the rounds that went on without it, counted from 1, and what last went wrong."""

    missed: dict[str, list[int]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def greet(transport: Transport, site: str) -> wire.Introduction | None:
    payload = transport.send(site, encode(wire.Hello()), _HELLO_SECONDS)
    try:
        reply = wire.received(payload or b"")
    except ValueError:
        return None
    return reply if isinstance(reply, wire.Introduction) else None


class Roster:
    """A step is one request of the method, with all its retries. Call `start` before each."""

    def __init__(
        self,
        transport: Transport,
        opening: wire.OpenRun,
        patience: Patience,
        attendance: Attendance,
        cancelled: threading.Event,
    ) -> None:
        self.names = tuple(opening.cohort)
        self.patience = patience
        self.attendance = attendance
        self.rounds_done = opening.rounds_done
        # What a site that returns has to be told, in order, by site.
        self.catch_up: list[Mapping[str, Message]] = []
        self.keys: dict[str, bytes] = {}
        self.shares_totals: dict[str, bool] = {}
        self.awaited: tuple[str, ...] = ()
        self._transport, self._opening, self._cancelled = transport, opening, cancelled
        self._pool = ThreadPoolExecutor(2 * len(self.names))
        self._sessions: dict[str, str] = {}
        self._greetings: dict[str, Future[wire.Introduction | None]] = {}
        self._not_before: dict[str, float] = {}
        self._problems: dict[str, str] = {}
        self._failures: Counter[str] = Counter()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def start(self) -> None:
        self._failures.clear()

    def muster(self, fewest: int, among: Collection[str], done: Collection[str] = ()) -> list[str]:
        """The sites that are `done` or can be asked, once there are enough. Raises otherwise."""
        for present, hoped_for in self._arrivals(among, done, self.patience.wait):
            if len(present) >= fewest:
                return present
            if len(hoped_for) < fewest:
                present = hoped_for
                break
        problems = "; ".join(
            f"site {quoted(site)} {self.problem(site)}" for site in among if site not in present
        )
        raise EvenhandError(f"The run needs {counted(fewest, 'site')} to go on, but {problems}.")

    def gather(self, done: Collection[str] = ()) -> list[str]:
        """Gives absent sites the time of one answer to come. Returns those not yet `done`."""
        for present, hoped_for in self._arrivals(self.names, done, self.patience.timeout):
            if present == hoped_for:
                break
        return [site for site in present if site not in done]

    def _arrivals(
        self, among: Collection[str], done: Collection[str], seconds: float
    ) -> Iterator[tuple[list[str], list[str]]]:
        """Who is present and who may yet be, again and again until the time is up."""
        deadline = None
        try:
            while True:
                if self._cancelled.is_set():
                    raise EvenhandError("The operator stopped the run.")
                self._let_in()
                # A site that fails twice in one step would only do so again.
                hoped_for = [site for site in among if site in done or self._failures[site] < 2]
                present = [site for site in hoped_for if site in done or site in self._sessions]
                yield present, hoped_for
                deadline = deadline or time.monotonic() + seconds
                if time.monotonic() > deadline:
                    return
                self.awaited = tuple(site for site in hoped_for if site not in present)
                time.sleep(_PAUSE_SECONDS)
        finally:
            self.awaited = ()

    def call(
        self,
        requests: Mapping[str, wire.InRun],
        reply: type[Reply],
        read: Callable[[str, Reply], Any] = lambda site, reply: reply,
    ) -> dict[str, Any]:
        """What `read` makes of each sound reply. It may raise on one that is not."""
        sent = {
            site: self._pool.submit(
                self._transport.send,
                site,
                encode(replace(asked, session=self._sessions[site], rounds_done=self.rounds_done)),
                self.patience.timeout,
            )
            for site, asked in requests.items()
            if site in self._sessions
        }
        answers = {}
        for site, future in sent.items():
            if (payload := future.result()) is None:
                self._drop(site, _SILENT)
                continue
            try:
                message = wire.received(payload)
                if isinstance(message, wire.Refusal):
                    self._refused(site, message.reason)
                elif type(message) is reply:
                    answers[site] = read(site, message)
                else:
                    raise TypeError(type(message))
            except Rejected as rejection:
                self.reject(site, str(rejection))
            except (ValueError, TypeError, LookupError, AttributeError):
                self.reject(site, "sent a malformed message")
        return answers

    def tell(self, requests: Mapping[str, Message]) -> Collection[str]:
        """Has sites act on a method's request and keep their answers. Returns those that did."""
        relays = {site: wire.Relay(wire.packed(one), silent=True) for site, one in requests.items()}
        return self.call(relays, Done)

    def reject(self, site: str, problem: str) -> None:
        """Leaves the site out of this step."""
        self._failures[site] += 2
        self._note(site, problem)

    def problem(self, site: str) -> str:
        return self._problems.get(site, _SILENT)

    def went_on_without(self, sites: Collection[str]) -> None:
        for site in sites:
            self.attendance.problems[site] = self.problem(site)
            missed = self.attendance.missed.setdefault(site, [])
            if self.rounds_done + 1 not in missed[-1:]:
                missed.append(self.rounds_done + 1)

    def _refused(self, site: str, reason: str) -> None:
        self._drop(site, wire.REFUSALS[reason])
        if reason == "busy":
            self._failures[site] -= 1
            self._not_before[site] = time.monotonic() + _BUSY_SECONDS
        elif reason != "closed":  # which only means that the site has restarted
            self._failures[site] += 2
            self._not_before[site] = time.monotonic() + self.patience.timeout

    def _drop(self, site: str, problem: str) -> None:
        del self._sessions[site]
        self._failures[site] += 1
        self._note(site, problem)

    def _note(self, site: str, problem: str) -> None:
        if self._problems.get(site) != problem:
            log.warning("Site %s %s.", quoted(site), problem)
        self._problems[site] = problem

    def _let_in(self) -> None:
        arrived = [
            site for site in self.names if site not in self._sessions and self._is_back(site)
        ]
        if not arrived:
            return
        self._sessions |= {site: secrets.token_hex(8) for site in arrived}
        ready: Collection[str] = self.call(
            dict.fromkeys(arrived, self._opening), wire.OpenedRun, self._note_opened
        )
        for requests in self.catch_up:
            ready = self.tell({site: requests[site] for site in ready})
        for site in arrived:
            if site in ready:
                self._problems.pop(site, None)
                log.info("Site %s is present.", quoted(site))
            else:
                self._sessions.pop(site, None)

    def _note_opened(self, site: str, opened: wire.OpenedRun) -> None:
        self.keys |= wire.by_site([site], opened.key[None], KEY_BYTES)
        self.shares_totals[site] = opened.shares_totals

    def _is_back(self, site: str) -> bool:
        """Greets an absent site in the background, so that it does not hold up the others."""
        if site not in self._greetings:
            if time.monotonic() >= self._not_before.get(site, 0.0):
                self._greetings[site] = self._pool.submit(greet, self._transport, site)
            return False
        if not self._greetings[site].done():
            return False
        if (introduction := self._greetings.pop(site).result()) is None:
            return False
        if introduction.version != self._opening.version:
            self._not_before[site] = time.monotonic() + self.patience.timeout
            self.reject(
                site,
                f"runs Evenhand {quoted(introduction.version)} and the coordinator "
                f"{quoted(self._opening.version)}; install one version everywhere",
            )
            return False
        return True
