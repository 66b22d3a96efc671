"""FairFed as equation 9 of the FHN paper states it: ω_k = exp(−β · Δ_k) · n_k / n."""

from dataclasses import dataclass

import numpy as np

from evenhand.methods import averaging, global_gap, group_roster
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.global_gap import Standing, State
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Discount(Shared, Standing):
    """Asks each site to train, and to discount its rows by its mismatch."""


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    tallies = global_gap.measure(state, sites, round_)
    request = Discount(
        round=round_, weights=state.weights, confusion=tallies.confusion, outcomes=tallies.outcomes
    )
    return state._replace(weights=sites.total(request, WeightedSum).mean(state.weights))


def aggregation_weight(rows: np.ndarray, mismatch: np.ndarray, beta: float) -> np.ndarray:
    """The division by n cancels in the average."""
    discounted: np.ndarray = np.exp(-beta * mismatch) * rows
    return discounted


def site_round(
    site: SiteContext, state: SiteState, request: Discount, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    mismatch = global_gap.site_mismatch(site, state.memory, request)
    state, trained = averaging.train_mitigated(site, state, request)
    weight = aggregation_weight(site.learner.sites.sizes, mismatch, site.plan.training.beta)
    return state, WeightedSum.of(trained, weight)


METHOD = Method(
    state=State,
    start=global_gap.start,
    advance=advance,
    weights=averaging.weights,
    site_steps={
        group_roster.FindGroups: group_roster.site_marks,
        global_gap.Measure: global_gap.site_measure,
        Discount: site_round,
    },
    memory=global_gap.memory,
)
