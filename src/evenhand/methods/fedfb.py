"""FedFB (Zeng, Chen and Lee, 2021): FairBatch with its shares held by the coordinator.

Each round the coordinator sums the shared model's errors by group and label, takes FairBatch's
step, and has every site weigh its rows by the result.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.methods import averaging, group_roster
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.mitigations import fairbatch
from evenhand.mitigations.compared_rates import ComparedRates
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class SumLosses(Shared):
    """Asks for the shared model's `CellLosses`."""

    roster: np.ndarray


@dataclass(frozen=True)
class CellLosses(Message):
    """The site's rows, and the shared model's errors on them, by group and label."""

    counts: np.ndarray
    losses: np.ndarray


@dataclass(frozen=True)
class Rebalanced(Shared):
    """Asks each site to train with these sample weights, by group and label."""

    roster: np.ndarray
    stratum_weights: np.ndarray


class State(NamedTuple):
    weights: np.ndarray
    roster: np.ndarray
    shares: np.ndarray  # empty until the first counts arrive


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights, group_roster.agree(context, sites), np.zeros((0, 2)))


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    pooled = sites.total(SumLosses(round_, state.weights, state.roster), CellLosses)
    shares = fairbatch.true_shares(pooled.counts)
    if state.shares.size:
        # To FairBatch, the whole federation is one site.
        as_one_site = state.shares[None], pooled.losses[None], pooled.counts[None]
        rate = context.schedule.multiplier_rate
        (shares,) = fairbatch.step(*as_one_site, _tracked_rates(context), rate)
    stratum_weights = fairbatch.stratum_weights(shares, pooled.counts)
    request = Rebalanced(round_, state.weights, state.roster, stratum_weights)
    return State(sites.total(request, WeightedSum).mean(state.weights), state.roster, shares)


def site_losses(
    site: SiteContext, state: SiteState, request: SumLosses, _: np.ndarray
) -> tuple[SiteState, CellLosses]:
    sites, logits = site.learner.sites, averaging.shared_logits(site, request)
    selected = sites.selected(site.learner.problem.decide(logits).positive)
    losses = fairbatch.losses(selected, sites.stratum_sizes, _tracked_rates(site))
    reply = CellLosses(
        counts=group_roster.to_roster(sites, request.roster, sites.stratum_sizes).sum(axis=0),
        losses=group_roster.to_roster(sites, request.roster, losses).sum(axis=0),
    )
    return state.with_reading(site, request.round, logits), reply


def site_round(
    site: SiteContext, state: SiteState, request: Rebalanced, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    sites = site.learner.sites
    stratum_weights = group_roster.from_roster(sites, request.roster, request.stratum_weights)
    trained = averaging.train_copies(site, request, site.learner.problem.samples(stratum_weights))
    return state, WeightedSum.of(trained, sites.sizes)


def _tracked_rates(context: Context) -> ComparedRates:
    assert context.plan.track is not None
    return ComparedRates.of([[context.plan.track]])


METHOD = Method(
    state=State,
    start=start,
    advance=advance,
    weights=averaging.weights,
    site_steps={
        group_roster.FindGroups: group_roster.site_marks,
        SumLosses: site_losses,
        Rebalanced: site_round,
    },
)
