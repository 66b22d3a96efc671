"""`Sites` over a network: what a method's coordinator sees of a deployment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.across_sites.messages import AcrossSites
from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.presence import Presence
from evenhand.deploy.coordinator.reply_checks import (
    check_finite,
    check_update,
    checked_results,
    commonest_layout,
)
from evenhand.deploy.coordinator.secure_sums import SecureSums
from evenhand.federation.messages import Begin, ClosingStep
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Reply


class RemoteSites:
    def __init__(
        self, presence: Presence, journal_folder: Path, before_first_sum: Callable[[], None]
    ) -> None:
        """`before_first_sum` may raise to prevent it."""
        self._presence = presence
        self._sums = SecureSums(presence, journal_folder)
        self._before_first_sum = before_first_sum
        self._has_summed = False
        self._begin: Begin | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self._presence.cohort

    def reached(self, rounds_done: int) -> None:
        """Call it once that many rounds are safely in a checkpoint."""
        assert self._begin is not None
        self._presence.rounds_done = rounds_done
        self._presence.catch_up = [self._to_all(replace(self._begin, round=rounds_done))]

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        if not self._has_summed:
            self._before_first_sum()
            self._has_summed = True
        if len(self.names) < FEWEST_SITES:
            total = self._total_without_masks(request, reply)
        else:
            total = self._sums.total(request, reply)
        self._presence.catch_up.append(self._to_all(request))
        return total

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        presence = self._presence
        needs_everyone = presence.rounds_done == wire.BEFORE_TRAINING
        fewest = len(self.names) if needs_everyone else presence.quorum
        replies = self._ask(self._to_all(request), reply, fewest, check_finite)
        presence.catch_up.append(self._to_all(request))
        if isinstance(request, Begin):
            self._begin = request
        elif not isinstance(request, ClosingStep | AcrossSites):
            presence.record_missed(set(self.names) - replies.keys())
        return list(replies.values())

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        requests = {self.names[position]: _one_row(request, row) for row, position in enumerate(to)}
        replies = self._ask(requests, reply, self._presence.quorum, check_update)
        if isinstance(request, ClosingStep):
            self._presence.catch_up.append(requests)
        else:
            self._presence.record_missed(requests.keys() - replies.keys())
        positions = np.array([self.names.index(site) for site in replies], int)
        if replies:
            fields = _arrays_by_field(replies.values())
            stacked = {name: np.concatenate(arrays) for name, arrays in fields.items()}
        else:
            stacked = {name: array[:0] for name, array in request.arrays().items()}
        return positions, reply(**stacked)

    def close(self, plan: Plan, bounds: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Has each site write its run folder. Returns what those that did agree to share."""
        presence = self._presence
        missed = presence.attendance.missed
        shared: dict[str, dict[str, Any]] = {}
        read = partial(checked_results, is_private=plan.is_private, classes=len(plan.classes))
        presence.begin_step()
        while sites := presence.wait_for_absent(done=shared):
            requests = {site: wire.CloseRun(missed.get(site, []), bounds) for site in sites}
            shared |= presence.call(requests, wire.SharedResults, read)
        return shared

    def _to_all(self, request: Message) -> dict[str, Message]:
        return dict.fromkeys(self.names, request)

    def _total_without_masks(self, request: SumRequest, reply_type: type[Reply]) -> Reply:
        """Only with every site's consent: sites refuse otherwise."""
        replies = self._ask(self._to_all(request), reply_type, len(self.names), check_finite)
        fields = _arrays_by_field(replies.values())
        return reply_type(**{name: np.sum(arrays, axis=0) for name, arrays in fields.items()})

    def _ask(
        self,
        requests: dict[str, Message],
        reply_type: type[Reply],
        fewest: int,
        check: Callable[[Message, Message], None],
    ) -> dict[str, Reply]:
        """The replies that pass `check`, in the order asked.

        It tries again until `fewest` sites have either replied, or are present and not asked.
        """

        def read(site: str, reply: Reply) -> Reply:
            check(requests[site], reply)
            return reply

        presence = self._presence
        presence.begin_step()
        replies: dict[str, Reply] = {}
        while True:
            present = presence.require(fewest, self.names, done=replies)
            to_ask = [site for site in present if site in requests and site not in replies]
            relays = {site: wire.Relay(wire.packed(requests[site])) for site in to_ask}
            replies = self._of_one_layout(replies | presence.call(relays, reply_type, read))
            not_asked = [site for site in present if site not in requests]
            if len(replies) + len(not_asked) >= fewest:
                return {site: replies[site] for site in requests if site in replies}

    def _of_one_layout(self, replies: dict[str, Reply]) -> dict[str, Reply]:
        """Keeps the replies whose arrays have the commonest layout, and rejects the others."""
        layouts = {site: wire.layout_of(reply) for site, reply in replies.items()}
        expected = commonest_layout(layouts)
        kept = {}
        for site, reply in replies.items():
            if layouts[site] == expected:
                kept[site] = reply
            else:
                self._presence.reject(site, "sent arrays of other shapes than the other sites")
        return kept


def _one_row(request: Message, row: int) -> Message:
    arrays = {name: array[row : row + 1] for name, array in request.arrays().items()}
    return replace(request, **arrays)


def _arrays_by_field(replies: Iterable[Message]) -> dict[str, list[np.ndarray]]:
    fields: dict[str, list[np.ndarray]] = {}
    for reply in replies:
        for name, array in reply.arrays().items():
            fields.setdefault(name, []).append(array)
    return fields
