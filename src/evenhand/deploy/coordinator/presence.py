"""Who is present: calls the sites, notices those that fail, and lets them back in."""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from cryptography import x509

from evenhand.config.names import counted, quoted
from evenhand.deploy import signatures, wire
from evenhand.deploy.coordinator.greetings import Greeter
from evenhand.deploy.coordinator.transport import Transport
from evenhand.deploy.key_arrays import read_key
from evenhand.deploy.run_report import Patience
from evenhand.errors import EvenhandError
from evenhand.protocol.messages import Done, Message, encode
from evenhand.protocol.sites import Reply

log = logging.getLogger(__name__)

# One failure may be a restart. A site that fails twice in one step would likely do so again.
_FAILURES_PER_STEP = 2
# How soon a busy site is tried again. Each try adds lines to its ledger and its log.
_BUSY_SECONDS = 2.0
# The same for a site at which somebody has yet to approve the run.
_APPROVAL_SECONDS = 5.0
# Between looks at who is present. Every run waits out a few of these at its start.
_POLL_SECONDS = 0.05
_NO_ANSWER = "did not answer"

_Content = TypeVar("_Content")


class Rejected(ValueError):
    """A reply that must not be used. The message completes "site X ..."."""


@dataclass
class Attendance:
    """By site: the rounds that went on without it, counted from 1, and what last went wrong."""

    missed: dict[str, list[int]]
    problems: dict[str, str]


class _RollCall(NamedTuple):
    present: list[str]
    expected: list[str]  # those that are present, and those that may still come in this step


class Presence:
    """The coordinator's sessions with the sites of one run.

    A site is present while it has a session. It gets one by opening the run and catching up, and
    loses it by refusing a request or not answering.

    A step is one request of the method, with all its retries. Call `begin_step` before each.
    """

    def __init__(
        self,
        transport: Transport,
        open_run: wire.OpenRun,
        patience: Patience,
        attendance: Attendance,
        cancelled: threading.Event,
        root: x509.Certificate,
    ) -> None:
        self.cohort = tuple(open_run.cohort)
        self.quorum = patience["quorum"]
        self.attendance = attendance
        self.rounds_done = open_run.rounds_done
        # What a site that returns has to be told, in order. Each entry is by site.
        self.catch_up: list[Mapping[str, Message]] = []
        # What each site said when it last opened the run.
        self.public_keys: dict[str, bytes] = {}
        self.signed_keys: dict[str, signatures.Signed] = {}
        self.shares_totals: dict[str, bool] = {}
        # The sites that the run is waiting for, to show the operator.
        self.awaited: tuple[str, ...] = ()

        self._transport = transport
        self._open_run = open_run
        self._root = root
        self._timeout = patience["timeout"]
        self._wait = patience["wait"]
        self._cancelled = cancelled
        # Room for a request and a greeting to every site at once.
        self._pool = ThreadPoolExecutor(2 * len(self.cohort))
        self._greeter = Greeter(transport, self._pool)
        self._sessions: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._failures: Counter[str] = Counter()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def begin_step(self) -> None:
        self._failures.clear()

    def require(self, fewest: int, among: Collection[str], done: Collection[str] = ()) -> list[str]:
        """Waits until `fewest` sites are present or `done`, and returns all that are.

        Raises when the time is up, or as soon as too few can still come.
        """

        def is_decided(roll: _RollCall) -> bool:
            return len(roll.present) >= fewest or len(roll.expected) < fewest

        present, expected = self._wait_until(is_decided, among, done, self._wait)
        if len(present) >= fewest:
            return present
        blameless = expected if len(expected) < fewest else present
        problems = "; ".join(
            f"site {quoted(site)} {self.problem(site)}" for site in among if site not in blameless
        )
        raise EvenhandError(f"The run needs {counted(fewest, 'site')} to go on, but {problems}.")

    def wait_for_absent(self, done: Collection[str] = ()) -> list[str]:
        """Gives absent sites the time of one answer to come. Returns those present, less `done`."""

        def is_complete(roll: _RollCall) -> bool:
            return roll.present == roll.expected

        roll = self._wait_until(is_complete, self.cohort, done, self._timeout)
        return [site for site in roll.present if site not in done]

    def call(
        self,
        requests: Mapping[str, wire.InRun],
        reply_type: type[Reply],
        read: Callable[[str, Reply], _Content],
    ) -> dict[str, _Content]:
        """Asks the sites at once, and returns what `read` makes of each sound reply.

        `read` gets the site and its reply, and raises if the reply is not sound.
        """
        pending = {
            site: self._send(site, request)
            for site, request in requests.items()
            if site in self._sessions
        }
        contents = {}
        for site, future in pending.items():
            if (payload := future.result()) is None:
                self._end_session(site, _NO_ANSWER)
                self._failures[site] += 1
                continue
            try:
                reply = wire.received(payload)
                if isinstance(reply, wire.Refusal):
                    self._handle_refusal(site, reply.reason)
                elif type(reply) is reply_type:
                    contents[site] = read(site, reply)
                else:
                    raise TypeError(type(reply))
            except Rejected as rejection:
                self.reject(site, str(rejection))
            except (ValueError, TypeError, LookupError, AttributeError):
                self.reject(site, "sent a malformed message")
        return contents

    def relay_silently(self, requests: Mapping[str, Message]) -> list[str]:
        """Has sites act on a method's request and keep their answers. Returns those that did."""
        relays = {
            site: wire.Relay(wire.packed(request), silent=True)
            for site, request in requests.items()
        }
        return list(self.call(relays, Done, lambda site, done: done))

    def reject(self, site: str, problem: str) -> None:
        """Leaves the site out of this step."""
        self._failures[site] += _FAILURES_PER_STEP
        self._note_problem(site, problem)

    def problem(self, site: str) -> str:
        return self._problems.get(site, _NO_ANSWER)

    def reasons_given(self, sites: Collection[str]) -> dict[str, str]:
        """The problem of each site that has one, other than giving no answer."""
        return {site: problem for site in sites if (problem := self.problem(site)) != _NO_ANSWER}

    def record_missed(self, sites: Collection[str]) -> None:
        """Notes that the current round goes on without these sites."""
        this_round = self.rounds_done + 1
        for site in sites:
            self.attendance.problems[site] = self.problem(site)
            missed = self.attendance.missed.setdefault(site, [])
            if not missed or missed[-1] != this_round:
                missed.append(this_round)

    def _wait_until(
        self,
        is_over: Callable[[_RollCall], bool],
        among: Collection[str],
        done: Collection[str],
        seconds: float,
    ) -> _RollCall:
        """The first roll call that satisfies `is_over`, or the last if the time runs out."""
        roll = self._roll_call(among, done)
        deadline = time.monotonic() + seconds
        try:
            while not is_over(roll) and time.monotonic() <= deadline:
                self.awaited = tuple(site for site in roll.expected if site not in roll.present)
                time.sleep(_POLL_SECONDS)
                roll = self._roll_call(among, done)
        finally:
            self.awaited = ()
        return roll

    def _roll_call(self, among: Collection[str], done: Collection[str]) -> _RollCall:
        if self._cancelled.is_set():
            raise EvenhandError("The operator stopped the run.")
        self._let_in_arrivals()
        expected = [
            site for site in among if site in done or self._failures[site] < _FAILURES_PER_STEP
        ]
        present = [site for site in expected if site in done or site in self._sessions]
        return _RollCall(present, expected)

    def _let_in_arrivals(self) -> None:
        absent = [site for site in self.cohort if site not in self._sessions]
        arrived = [site for site in absent if self._has_arrived(site)]
        if not arrived:
            return
        for site in arrived:
            self._sessions[site] = secrets.token_hex(8)
        invitations = dict.fromkeys(arrived, self._open_run)
        ready = list(self.call(invitations, wire.OpenedRun, self._note_opened))
        for requests in self.catch_up:
            ready = self.relay_silently({site: requests[site] for site in ready})
        for site in arrived:
            if site in ready:
                self._problems.pop(site, None)
                log.info("Site %s is present.", quoted(site))
            else:
                self._sessions.pop(site, None)

    def _has_arrived(self, site: str) -> bool:
        """Whether an absent site has answered a greeting, with the coordinator's version."""
        if (version := self._greeter.poll(site)) is None:
            return False
        if version != self._open_run.version:
            self._greeter.postpone(site, self._timeout)
            self.reject(
                site,
                f"runs Evenhand {quoted(version)} and the coordinator "
                f"{quoted(self._open_run.version)}; install one version everywhere",
            )
            return False
        return True

    def _note_opened(self, site: str, opened: wire.OpenedRun) -> None:
        key, signed = read_key(opened.key), signatures.Signed(opened.signature, opened.certificate)
        try:
            statement = signatures.about_masking_key(self._open_run, site, key)
            signatures.verify(self._root, site, statement, signed)
        except signatures.NotGenuine as fault:
            # Passed on, it would have every other site refuse the sum.
            raise Rejected(f"sent a key for secure sums that {fault}") from None
        self.public_keys[site], self.signed_keys[site] = key, signed
        self.shares_totals[site] = opened.shares_totals

    def _send(self, site: str, request: wire.InRun) -> Future[bytes | None]:
        stamped = replace(request, session=self._sessions[site], rounds_done=self.rounds_done)
        return self._pool.submit(self._transport.send, site, encode(stamped), self._timeout)

    def _handle_refusal(self, site: str, reason: str) -> None:
        self._end_session(site, wire.REFUSALS[reason])
        if reason == "busy":
            self._greeter.postpone(site, _BUSY_SECONDS)
        elif reason == "approval":
            self._greeter.postpone(site, min(_APPROVAL_SECONDS, self._timeout))
        elif reason == "closed":  # which only means that the site has restarted
            self._failures[site] += 1
        else:
            self._failures[site] += _FAILURES_PER_STEP
            self._greeter.postpone(site, self._timeout)

    def _end_session(self, site: str, problem: str) -> None:
        del self._sessions[site]
        self._note_problem(site, problem)

    def _note_problem(self, site: str, problem: str) -> None:
        if self._problems.get(site) != problem:
            log.warning("Site %s %s.", quoted(site), problem)
        self._problems[site] = problem
