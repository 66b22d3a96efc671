"""Runs a whole private federation in this process. The host draws all the sites' noise at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.federation.coordinator import OnRound
from evenhand.federation.private_coordinator import admit, coordinate
from evenhand.federation.private_host import PrivateHost
from evenhand.federation.trained import Checkpoint, Earlier, TrainedFederation
from evenhand.privacy.accountant import Released
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Reply

_RELEASED = "released."


class _OneHost:
    def __init__(self, host: PrivateHost, holdings: Holdings) -> None:
        self._host = host
        self.names = tuple(site.name for site in holdings.sites)

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
        return cast(Reply, self._host.handle(request))

    def broadcast(self, request: Message, reply: type[Reply]) -> Sequence[Reply]:
        return [cast(Reply, self._host.handle(request))]

    def exchange(
        self, request: Message, reply: type[Reply], to: np.ndarray
    ) -> tuple[np.ndarray, Reply]:
        return to, cast(Reply, self._host.handle(request))


def simulate_privately(
    plan: Plan,
    holdings: Holdings,
    resume: Checkpoint | None,
    on_round: OnRound | None,
    baselines: bool,
    earlier: Earlier | None,
) -> tuple[TrainedFederation, Checkpoint]:
    """A checkpoint from here also holds the sums so far, so that a resume counts them as spent."""
    released = {
        name.removeprefix(_RELEASED): Released("", 0.0, steps)
        for name, steps in (resume.arrays if resume else {}).items()
        if name.startswith(_RELEASED)
    }
    host = PrivateHost(plan, holdings, released, earlier=earlier)

    def with_sums(checkpoint: Checkpoint) -> Checkpoint:
        sums = {_RELEASED + name: each.steps for name, each in released.items()}
        return replace(checkpoint, arrays=checkpoint.arrays | sums)

    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if on_round:
            on_round(done, rounds, lambda: with_sums(checkpoint()))

    last = coordinate(plan, _OneHost(host, holdings), resume=resume, on_round=report)
    return host.trained(baselines=baselines), last


def join_privately(
    plan: Plan, checkpoint: Checkpoint, holdings: Holdings, baselines: bool
) -> TrainedFederation:
    host = PrivateHost(plan, holdings, {})
    admit(plan, checkpoint, _OneHost(host, holdings))
    return host.trained(baselines=baselines)
