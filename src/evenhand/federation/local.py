"""Runs a whole federation in this process, with every site in one compiled step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.errors import EvenhandError
from evenhand.federation.coordinator import OnRound, admit, coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.private_local import join_privately, simulate_privately
from evenhand.federation.trained import Checkpoint, Earlier, TrainedFederation
from evenhand.federation.unconstrained import (
    baseline_in,
    is_constrained,
    unconstrained_holdings,
    unconstrained_plan,
    with_baseline,
)
from evenhand.learning.pretrained import Pretrained
from evenhand.methods import METHODS
from evenhand.runtime import stages
from evenhand.runtime.float_errors import default_float_errors
from evenhand.runtime.threads import one_blas_thread


@one_blas_thread()
def simulate(
    plan: Plan,
    holdings: Holdings,
    *,
    resume: Checkpoint | None = None,
    on_round: OnRound | None = None,
    on_baseline_round: OnRound | None = None,
    baselines: bool = True,
    earlier: Earlier | None = None,
) -> tuple[TrainedFederation, Checkpoint]:
    """Trains every site. A checkpoint from here holds the sites' state beside the coordinator's.

    With `baselines`, a federation that constraints have shaped is then trained again with none.
    `on_baseline_round` follows that run, whose state the checkpoints hold too, to resume it and for
    sites that join.
    """
    if plan.is_private:
        return simulate_privately(plan, holdings, resume, on_round, baselines, earlier)
    baseline_start = baseline_in(resume) if resume else None
    on_round = _amending(on_round, lambda checkpoint: with_baseline(checkpoint, baseline_start))
    # The encoding comes from the training rows, which are more when none are reserved.
    has_same_rows = not any(site.reserved for site in holdings.sites)
    is_pretrained = Pretrained.among(resume.arrays) if resume else METHODS[plan.method].pretrains
    is_own_baseline = bool(is_pretrained) and has_same_rows
    trained, last = _train(
        plan,
        holdings,
        resume,
        on_round,
        alone=baselines,
        refit=baselines and is_own_baseline,
        earlier=earlier,
    )
    if not baselines or is_own_baseline:
        return trained, last
    if not any(is_constrained(plan, site) for site in holdings.sites):
        return _with_unconstrained(trained, trained), with_baseline(last, last)

    on_baseline_round = _amending(_showing_rounds(on_baseline_round), partial(with_baseline, last))
    try:
        with stages.stage("Training with no constraints, to compare"):
            baseline, baseline_last = _train(
                unconstrained_plan(plan),
                unconstrained_holdings(holdings),
                baseline_start,
                on_baseline_round,
                encoded_like=trained if has_same_rows else None,
            )
    except EvenhandError as error:
        if isinstance(error.__cause__, OSError):
            raise
        # A run that is refused or diverges has no model to compare with, but the real one stands.
        return trained, last
    return _with_unconstrained(trained, baseline), with_baseline(last, baseline_last)


@default_float_errors()
def join_sites(
    plan: Plan, checkpoint: Checkpoint, holdings: Holdings, *, baselines: bool = True
) -> TrainedFederation:
    """Models for newcomers. With `baselines` they join the unconstrained federation too."""
    if plan.is_private:
        return join_privately(plan, checkpoint, holdings, baselines)
    baseline = None
    if baselines and (baseline_checkpoint := baseline_in(checkpoint)):
        # Reserved rows can give that federation a feature that the newcomer lacks.
        with suppress(EvenhandError), stages.stage("Joining with no constraints, to compare"):
            baseline = join_sites(
                unconstrained_plan(plan),
                baseline_checkpoint,
                unconstrained_holdings(holdings),
                baselines=False,
            )
    host = SiteHost(plan, holdings)
    admit(plan, checkpoint, LocalSites(host, holdings))
    joined = host.trained(alone=baselines, refit=baselines and baseline is None)
    return _with_unconstrained(joined, baseline) if baseline else joined


def refinish(plan: Plan, checkpoint: Checkpoint, holdings: Holdings) -> TrainedFederation:
    """The sites' finish alone, from the weights at the checkpoint. Tolerances may have changed."""
    training = plan.training.model_copy(update={"rounds": max(checkpoint.round, 1)})
    with_no_more_rounds = plan.model_copy(update={"training": training})
    trained, _ = simulate(with_no_more_rounds, holdings, resume=checkpoint, baselines=False)
    return trained


def _train(
    plan: Plan,
    holdings: Holdings,
    resume: Checkpoint | None,
    on_round: OnRound | None,
    *,
    alone: bool = False,
    refit: bool = False,
    encoded_like: TrainedFederation | None = None,
    earlier: Earlier | None = None,
) -> tuple[TrainedFederation, Checkpoint]:
    """`encoded_like` is a run on the same rows, whose encoding this one shares."""
    host = SiteHost(
        plan, holdings, design=encoded_like.design if encoded_like else None, earlier=earlier
    )
    if resume:
        host.restore(resume.arrays)

    def with_sites_state(checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, arrays=checkpoint.arrays | host.state())

    last = coordinate(
        plan,
        LocalSites(host, holdings),
        resume=resume,
        on_round=_amending(on_round, with_sites_state),
        encoding=encoded_like.encoding if encoded_like else None,
        earlier=earlier.encoding if earlier else None,
    )
    return host.trained(alone=alone, refit=refit), with_sites_state(last)


def _amending(on_round: OnRound | None, amend: Callable[[Checkpoint], Checkpoint]) -> OnRound:
    """`on_round`, with each checkpoint that it asks for amended."""

    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if on_round:
            on_round(done, rounds, lambda: amend(checkpoint()))

    return report


def _showing_rounds(on_round: OnRound | None) -> OnRound:
    """`on_round`, with each round shown as progress of the current stage."""

    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        stages.advance(done, rounds, "rounds")
        if on_round:
            on_round(done, rounds, checkpoint)

    return report


def _with_unconstrained(
    trained: TrainedFederation, baseline: TrainedFederation
) -> TrainedFederation:
    sites = tuple(
        replace(site, unconstrained=unconstrained.model)
        for site, unconstrained in zip(trained.sites, baseline.sites, strict=True)
    )
    return replace(trained, sites=sites, unconstrained_design=baseline.design)
