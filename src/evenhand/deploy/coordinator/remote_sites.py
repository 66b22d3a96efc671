"""`Sites` over a network: what a method's coordinator sees of a deployment."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Rejected, Roster
from evenhand.deploy.coordinator.secure_sums import SecureSums
from evenhand.deploy.kits.consent import is_shareable
from evenhand.federation.messages import Begin, ClosingStep
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Reply

# No weight may move further in a round than this many times the largest that was sent, or than
# this many units. Local training moves a weight by about its rate at each step.
_FURTHEST_MOVE = 100.0


class RemoteSites:
    def __init__(self, roster: Roster, folder: Path, before_sum: Callable[[], None]) -> None:
        """`before_sum` may raise to prevent one."""
        self._roster, self._before_sum = roster, before_sum
        self._sums = SecureSums(roster, folder)
        self._begin: Begin | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self._roster.names

    def reached(self, rounds_done: int) -> None:
        """Call it once that many rounds are safely in a checkpoint."""
        assert self._begin is not None
        self._roster.rounds_done = rounds_done
        self._roster.catch_up = [self._to_all(replace(self._begin, round=rounds_done))]

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        self._before_sum()
        if len(self.names) < FEWEST_SITES:
            # Only for the encoding, and only with every site's consent: sites refuse otherwise.
            terms = self._ask(self._to_all(request), reply, len(self.names), _finite)
            total = reply(**{k: v.sum(axis=0) for k, v in _stacked(terms, np.stack).items()})
        else:
            self._roster.start()
            total = self._sums.total(request, reply)
        self._roster.catch_up.append(self._to_all(request))
        return total

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        roster = self._roster
        fewest = len(self.names) if roster.rounds_done < 0 else roster.patience.quorum
        replies = self._ask(self._to_all(request), reply, fewest, _finite)
        roster.catch_up.append(self._to_all(request))
        if isinstance(request, Begin):
            self._begin = request
        elif not isinstance(request, ClosingStep):
            roster.went_on_without(set(self.names) - replies.keys())
        return list(replies.values())

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        arrays = request.arrays()
        requests = {
            self.names[position]: replace(request, **{k: v[i : i + 1] for k, v in arrays.items()})
            for i, position in enumerate(to)
        }
        replies = self._ask(requests, reply, self._roster.patience.quorum, _check_update)
        if isinstance(request, ClosingStep):
            self._roster.catch_up.append(requests)
        else:
            self._roster.went_on_without(requests.keys() - replies.keys())
        positions = np.array([self.names.index(site) for site in replies], int)
        if not replies:
            return positions, reply(**{name: array[:0] for name, array in arrays.items()})
        return positions, reply(**_stacked(replies, np.concatenate))

    def close(self) -> dict[str, dict[str, Any]]:
        """Has each site write its run folder. Returns what those that did agree to share."""

        def read(site: str, shared: wire.SharedResults) -> dict[str, Any]:
            if not is_shareable(shared.results):
                raise Rejected("sent malformed results")
            return shared.results

        roster = self._roster
        closed: dict[str, dict[str, Any]] = {}
        roster.start()
        while sites := roster.gather(done=closed):
            missed = roster.attendance.missed
            requests = {site: wire.CloseRun(missed.get(site, [])) for site in sites}
            closed |= roster.call(requests, wire.SharedResults, read)
        return closed

    def _to_all(self, request: Message) -> dict[str, Message]:
        return dict.fromkeys(self.names, request)

    def _ask(
        self,
        requests: dict[str, Message],
        reply: type[Reply],
        fewest: int,
        check: Callable[[Message, Message], None],
    ) -> dict[str, Reply]:
        """Sound replies, in the order asked.

        The sites that gave them, with those that are present but not addressed, number `fewest`.
        """

        def read(site: str, answer: Reply) -> Reply:
            check(requests[site], answer)
            return answer

        roster = self._roster
        roster.start()
        replies: dict[str, Reply] = {}
        while True:
            present = roster.muster(fewest, self.names, done=replies)
            asking = [site for site in present if site in requests and site not in replies]
            relays = {site: wire.Relay(wire.packed(requests[site])) for site in asking}
            replies |= roster.call(relays, reply, read)
            layouts = {site: str(wire.layout_of(answer)) for site, answer in replies.items()}
            votes = Counter(layouts.values())
            for site in [site for site in replies if layouts[site] != votes.most_common(1)[0][0]]:
                roster.reject(site, "sent arrays of other shapes than the other sites")
                del replies[site]
            if len(replies) + len(set(present) - requests.keys()) >= fewest:
                return {site: replies[site] for site in requests if site in replies}


def _stacked(replies: dict[str, Reply], join: Any) -> dict[str, np.ndarray]:
    arrays = [reply.arrays() for reply in replies.values()]
    return {name: join([one[name] for one in arrays]) for name in arrays[0]}


def _finite(request: Message, reply: Message) -> None:
    if not wire.is_finite(reply):
        raise Rejected("sent a value that is not finite")


def _check_update(request: Message, reply: Message) -> None:
    """An update has the arrays of its request, each moved by the site's training."""
    sent = request.arrays()
    for name, array in reply.arrays().items():
        if array.shape != sent[name].shape or array.dtype.kind != "f":
            raise Rejected("sent a malformed update")
        if not np.isfinite(array).all():
            raise Rejected("sent an update that is not finite")
        moved = np.abs(array.astype(np.float64) - sent[name]).max(initial=0)
        if moved > _FURTHEST_MOVE * np.abs(sent[name]).max(initial=1):
            raise Rejected("sent an update that is out of all proportion")
