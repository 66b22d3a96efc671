"""FairFed (Ezzeldin et al., 2023): a site whose gap is unlike the federation's loses say.

    ω_k ← max(0, ω_k − β · (Δ_k − mean Δ)),    starting from n_k / n

It takes three sums a round: the federation's gap, the mean Δ, and the weights.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.methods import averaging, pooled_groups, tracking
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.tracking import Standing, State
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Mismatch(Message):
    """How far the site's gap is from the federation's, and a 1 that counts the site."""

    mismatch: np.ndarray
    sites: np.ndarray


@dataclass(frozen=True)
class Reweigh(Shared, Standing):
    mean_mismatch: float


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    tallies = tracking.measure(state, sites, round_)
    total = sites.total(Standing(round_, tallies.confusion, tallies.outcomes), Mismatch)
    request = Reweigh(
        round=round_,
        weights=state.weights,
        confusion=tallies.confusion,
        outcomes=tallies.outcomes,
        mean_mismatch=float(total.mismatch[0] / total.sites[0]),
    )
    return state._replace(weights=sites.total(request, WeightedSum).mean(state.weights))


def next_say(say: np.ndarray, mismatch: np.ndarray, mean: float, beta: float) -> np.ndarray:
    return np.maximum(say - beta * (mismatch - mean), 0)


def site_mismatch(
    site: SiteContext, state: SiteState, request: Standing, _: np.ndarray
) -> tuple[SiteState, Mismatch]:
    mismatch = tracking.site_mismatch(site, state.memory, request)
    return state, Mismatch(mismatch.sum(keepdims=True), np.array([len(mismatch)], np.int64))


def site_round(
    site: SiteContext, state: SiteState, request: Reweigh, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    by_size = site.learner.cohort.sizes / request.outcomes[1]
    say = np.where(np.isnan(state.memory.say), by_size, state.memory.say)
    mismatch = tracking.site_mismatch(site, state.memory, request)
    say = next_say(say, mismatch, request.mean_mismatch, site.plan.training.beta)
    state, trained = averaging.train_mitigated(site, state, request)
    return state._replace(memory=state.memory._replace(say=say)), WeightedSum.of(trained, say)


METHOD = Method(
    State,
    tracking.start,
    advance,
    averaging.weights,
    {
        pooled_groups.FindGroups: pooled_groups.site_marks,
        tracking.Measure: tracking.site_measure,
        Standing: site_mismatch,
        Reweigh: site_round,
    },
    memory=tracking.memory,
)
