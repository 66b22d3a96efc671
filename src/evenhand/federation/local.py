"""Runs a whole federation in this process, with every site in one compiled step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.errors import EvenhandError
from evenhand.federation.coordinator import OnRound, admit, coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.federation.unconstrained import (
    carried,
    carrying,
    free_holdings,
    free_plan,
    is_constrained,
)
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Reply
from evenhand.runtime import stages
from evenhand.runtime.float_errors import default_float_errors


class LocalSites:
    """`Sites`, where one host holds them all and no site is ever missing."""

    def __init__(self, host: SiteHost, holdings: Holdings) -> None:
        self._host = host
        self.names = tuple(site.name for site in holdings.sites)

    def total(self, request: SumRequest, reply: type[Reply]) -> Reply:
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
    on_baseline_round: OnRound | None = None,
    baselines: bool = True,
) -> tuple[TrainedFederation, Checkpoint]:
    """A checkpoint from here holds the sites' state as well as the coordinator's.

    With `baselines` the federation is then trained again with no constraints. `on_baseline_round`
    follows that run, whose state the checkpoints carry too, to resume it and for sites that join.
    """
    free_start = carried(resume) if resume else None
    on_round = _amending(on_round, lambda checkpoint: carrying(checkpoint, free_start))
    outcome, last = _train(plan, holdings, resume, on_round, alone=baselines)
    if not baselines:
        return outcome, last
    if not any(is_constrained(plan, site) for site in holdings.sites):
        return _beside(outcome, outcome), carrying(last, last)

    # The encoding comes from the training rows, which are more when none are reserved.
    same_rows = all(site.reserved is None for site in holdings.sites)
    try:
        with stages.stage("Training with no constraints, to compare"):
            free, free_last = _train(
                free_plan(plan),
                free_holdings(holdings),
                free_start,
                _amending(_counted(on_baseline_round), partial(carrying, last)),
                encoded=outcome if same_rows else None,
            )
    except EvenhandError as error:
        if isinstance(error.__cause__, OSError):
            raise
        # A run that is refused or diverges has no model to compare with, but the real one stands.
        return outcome, last
    return _beside(outcome, free), carrying(last, free_last)


@default_float_errors()
def join_sites(
    plan: Plan, checkpoint: Checkpoint, holdings: Holdings, *, baselines: bool = True
) -> TrainedFederation:
    free = None
    if baselines and (free_checkpoint := carried(checkpoint)):
        # Reserved rows can give that federation a feature that the newcomer lacks.
        with suppress(EvenhandError), stages.stage("Joining with no constraints, to compare"):
            free = join_sites(
                free_plan(plan), free_checkpoint, free_holdings(holdings), baselines=False
            )
    host = SiteHost(plan, holdings)
    admit(plan, checkpoint, LocalSites(host, holdings))
    outcome = host.outcome(alone=baselines, refit=baselines and free is None)
    return _beside(outcome, free) if free else outcome


def refinish(plan: Plan, checkpoint: Checkpoint, holdings: Holdings) -> TrainedFederation:
    """The sites' finish alone, from the weights at the checkpoint. Tolerances may have changed."""
    training = plan.training.model_copy(update={"rounds": max(checkpoint.round, 1)})
    stopped = plan.model_copy(update={"training": training})
    return simulate(stopped, holdings, resume=checkpoint, baselines=False)[0]


def _train(
    plan: Plan,
    holdings: Holdings,
    resume: Checkpoint | None,
    on_round: OnRound | None,
    *,
    alone: bool = False,
    encoded: TrainedFederation | None = None,
) -> tuple[TrainedFederation, Checkpoint]:
    """`encoded` is an earlier run on the same training rows, whose encoding this one shares."""
    encoding, design = (encoded.encoding, encoded.design) if encoded else (None, None)
    host = SiteHost(plan, holdings, design=design)
    if resume:
        host.restore(resume.arrays)

    def whole(checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, arrays=checkpoint.arrays | host.state())

    sites, on_round = LocalSites(host, holdings), _amending(on_round, whole)
    last = coordinate(plan, sites, resume=resume, on_round=on_round, encoding=encoding)
    return host.outcome(alone=alone, refit=False), whole(last)


def _amending(on_round: OnRound | None, amend: Callable[[Checkpoint], Checkpoint]) -> OnRound:
    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if on_round:
            on_round(done, rounds, lambda: amend(checkpoint()))

    return report


def _counted(on_round: OnRound | None) -> OnRound:
    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        stages.advance(done, rounds, "rounds")
        if on_round:
            on_round(done, rounds, checkpoint)

    return report


def _beside(outcome: TrainedFederation, free: TrainedFederation) -> TrainedFederation:
    """The outcome, with the models of `free` as its unconstrained ones."""
    sites = tuple(
        replace(site, unconstrained=theirs.model)
        for site, theirs in zip(outcome.sites, free.sites, strict=True)
    )
    return replace(outcome, sites=sites, unconstrained_design=free.design)
