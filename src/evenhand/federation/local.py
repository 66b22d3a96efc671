"""Runs a whole federation in this process, with every site in one compiled step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from evenhand.config.plan import Plan
from evenhand.data.holdings import Holdings
from evenhand.federation.coordinator import OnRound, admit, coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.outcome import Checkpoint, Outcome
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Reply


class LocalSites:
    """`Sites`, where one host holds them all and no site is ever missing."""

    def __init__(self, host: SiteHost, holdings: Holdings) -> None:
        self._host = host
        self.names = tuple(site.name for site in holdings.sites)

    def total(self, request: Message, reply: type[Reply]) -> Reply:
        return cast(Reply, self._host.handle(request))

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        return [cast(Reply, self._host.handle(request))]

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        return to, cast(Reply, self._host.handle(request, to))


def simulate(
    plan: Plan,
    holdings: Holdings,
    *,
    resume: Checkpoint | None = None,
    on_round: OnRound | None = None,
    baselines: bool = True,
) -> tuple[Outcome, Checkpoint]:
    """A checkpoint from here holds the sites' state as well as the coordinator's."""
    host = SiteHost(plan, holdings, baselines=baselines)
    if resume:
        host.restore(resume.arrays)

    def whole(checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, arrays=checkpoint.arrays | host.state())

    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if on_round:
            on_round(done, rounds, lambda: whole(checkpoint()))

    last = coordinate(plan, LocalSites(host, holdings), resume=resume, on_round=report)
    return host.outcome(), whole(last)


def join_sites(
    plan: Plan, checkpoint: Checkpoint, holdings: Holdings, *, baselines: bool = True
) -> Outcome:
    host = SiteHost(plan, holdings, baselines=baselines)
    admit(plan, checkpoint, LocalSites(host, holdings))
    return host.outcome()


def refinish(plan: Plan, checkpoint: Checkpoint, holdings: Holdings) -> Outcome:
    """The sites' finish alone, from the weights at the checkpoint. Tolerances may have changed."""
    training = plan.training.model_copy(update={"rounds": max(checkpoint.round, 1)})
    stopped = plan.model_copy(update={"training": training})
    return simulate(stopped, holdings, resume=checkpoint, baselines=False)[0]
