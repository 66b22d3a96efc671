"""FairFed as equation 9 of the FHN paper states it: ω_k = exp(−β · Δ_k) · n_k / n."""

from dataclasses import dataclass

import numpy as np

from evenhand.methods import averaging, pooled_groups, tracking
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.tracking import Standing, State
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Discount(Shared, Standing):
    pass


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    tallies = tracking.measure(state, sites, round_)
    request = Discount(
        round=round_, weights=state.weights, confusion=tallies.confusion, outcomes=tallies.outcomes
    )
    return state._replace(weights=sites.total(request, WeightedSum).mean(state.weights))


def say(rows: np.ndarray, mismatch: np.ndarray, beta: float) -> np.ndarray:
    """The division by n cancels in the average."""
    return np.exp(-beta * mismatch) * rows


def site_round(
    site: SiteContext, state: SiteState, request: Discount, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    mismatch = tracking.site_mismatch(site, state.memory, request)
    state, trained = averaging.train_mitigated(site, state, request)
    says = say(site.learner.cohort.sizes, mismatch, site.plan.training.beta)
    return state, WeightedSum.of(trained, says)


METHOD = Method(
    State,
    tracking.start,
    advance,
    averaging.weights,
    {
        pooled_groups.FindGroups: pooled_groups.site_marks,
        tracking.Measure: tracking.site_measure,
        Discount: site_round,
    },
    memory=tracking.memory,
)
