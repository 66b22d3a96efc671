"""FedFB (Zeng, Chen and Lee, 2021): FairBatch with its shares held by the coordinator.

Each round the coordinator sums the shared model's errors by group and label, takes FairBatch's
step, and has every site weigh its rows by the result.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.learning.learner import FAIRBATCH_STEP
from evenhand.methods import averaging, pooled_groups
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.mitigations import fairbatch
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class SumLosses(Shared):
    roster: np.ndarray


@dataclass(frozen=True)
class CellLosses(Message):
    """The site's rows, and the shared model's errors on them, by group and label."""

    counts: np.ndarray
    losses: np.ndarray


@dataclass(frozen=True)
class Rebalanced(Shared):
    roster: np.ndarray
    cell_weights: np.ndarray


class State(NamedTuple):
    weights: np.ndarray
    roster: np.ndarray
    shares: np.ndarray  # empty until the first counts arrive


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights, pooled_groups.find(context, sites), np.zeros((0, 2)))


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    cells = sites.total(SumLosses(round_, state.weights, state.roster), CellLosses)
    shares = fairbatch.true_shares(cells.counts)
    if state.shares.size:
        size = FAIRBATCH_STEP * context.schedule.multiplier_rate
        (shares,) = fairbatch.step(
            state.shares[None], cells.losses[None], cells.counts[None], _aims(context), size
        )
    cell_weights = fairbatch.cell_weights(shares, cells.counts)
    total = sites.total(Rebalanced(round_, state.weights, state.roster, cell_weights), WeightedSum)
    return State(total.mean(state.weights), state.roster, shares)


def site_losses(
    site: SiteContext, state: SiteState, request: SumLosses, _: np.ndarray
) -> tuple[SiteState, CellLosses]:
    learner, cohort = site.learner, site.learner.cohort
    state, logits = averaging.assess(site, state, request)
    parity = np.repeat(_aims(site)[:, 0], len(cohort))
    selected = learner.selected(learner.decisions(logits, learner.thresholds(logits)))
    losses = fairbatch.losses(selected, cohort.cell_counts, parity)
    pooled = (
        pooled_groups.to_roster(cohort, request.roster, t) for t in (cohort.cell_counts, losses)
    )
    return state, CellLosses(*(table.sum(axis=0) for table in pooled))


def site_round(
    site: SiteContext, state: SiteState, request: Rebalanced, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    cohort = site.learner.cohort
    own = pooled_groups.from_roster(cohort, request.roster, request.cell_weights)
    trained = averaging.train_copies(site, request, site.learner.plain_lesson(own))
    return state, WeightedSum.of(trained, cohort.sizes)


def _aims(context: Context) -> np.ndarray:
    assert context.plan.track is not None
    return np.array([fairbatch.aim([context.plan.track])])


METHOD = Method(
    State,
    start,
    advance,
    averaging.weights,
    {
        pooled_groups.FindGroups: pooled_groups.site_marks,
        SumLosses: site_losses,
        Rebalanced: site_round,
    },
)
