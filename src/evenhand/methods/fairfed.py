"""FairFed (Ezzeldin et al., 2023): a site whose gap is unlike the federation's loses weight.

    ω_k ← max(0, ω_k − β · (Δ_k − mean Δ)),    starting from n_k / n

It takes three sums a round: the federation's gap, the mean Δ, and the weights.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.methods import averaging, global_gap, group_roster
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.global_gap import Standing, State
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Mismatch(Message):
    """How far the site's gap is from the federation's, and a 1 that counts the site."""

    mismatch: np.ndarray
    sites: np.ndarray


@dataclass(frozen=True)
class Reweigh(Shared, Standing):
    """Asks each site to update its aggregation weight, and to train."""

    mean_mismatch: float


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    tallies = global_gap.measure(state, sites, round_)
    total = sites.total(Standing(round_, tallies.confusion, tallies.outcomes), Mismatch)
    request = Reweigh(
        round=round_,
        weights=state.weights,
        confusion=tallies.confusion,
        outcomes=tallies.outcomes,
        mean_mismatch=float(total.mismatch[0] / total.sites[0]),
    )
    return state._replace(weights=sites.total(request, WeightedSum).mean(state.weights))


def next_aggregation_weight(
    last: np.ndarray, mismatch: np.ndarray, mean_mismatch: float, beta: float
) -> np.ndarray:
    by_site: np.ndarray = np.maximum(last - beta * (mismatch - mean_mismatch), 0)
    return by_site


def site_mismatch(
    site: SiteContext, state: SiteState, request: Standing, _: np.ndarray
) -> tuple[SiteState, Mismatch]:
    mismatch = global_gap.site_mismatch(site, state.memory, request)
    return state, Mismatch(mismatch.sum(keepdims=True), np.array([len(mismatch)], np.int64))


def site_round(
    site: SiteContext, state: SiteState, request: Reweigh, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    _correct, federation_rows = request.outcomes
    last = state.memory.aggregation_weight
    last = np.where(np.isnan(last), site.learner.sites.sizes / federation_rows, last)
    mismatch = global_gap.site_mismatch(site, state.memory, request)
    weight = next_aggregation_weight(last, mismatch, request.mean_mismatch, site.plan.training.beta)
    state, trained = averaging.train_mitigated(site, state, request)
    state = state._replace(memory=state.memory._replace(aggregation_weight=weight))
    return state, WeightedSum.of(trained, weight)


METHOD = Method(
    state=State,
    start=global_gap.start,
    advance=advance,
    weights=averaging.weights,
    site_steps={
        group_roster.FindGroups: group_roster.site_marks,
        global_gap.Measure: global_gap.site_measure,
        Standing: site_mismatch,
        Reweigh: site_round,
    },
    memory=global_gap.memory,
)
