"""The first sum of both FairFed rules: the shared model's gap over the whole federation.

FairFed's gap is signed and between two groups. With more groups, or with the two rates of equalized
odds, it is the rate and the pair that are furthest apart over the federation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide, rates, spread
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.methods import averaging, pooled_groups
from evenhand.methods.averaging import Shared
from evenhand.methods.base import Context, SiteContext, SiteState
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Measure(Shared):
    roster: np.ndarray


@dataclass(frozen=True)
class Tallies(Message):
    """The shared model's decisions on the site's rows, counted by group and label."""

    confusion: np.ndarray  # (group, label is favourable, selected)
    outcomes: np.ndarray  # (correct, rows), with the rows that have no group


@dataclass(frozen=True)
class Standing(SumRequest):
    """The federation's tallies, for each site to compare its own with."""

    round: int
    confusion: np.ndarray
    outcomes: np.ndarray


class State(NamedTuple):
    weights: np.ndarray
    roster: np.ndarray


class Memory(NamedTuple):
    confusion: np.ndarray
    outcomes: np.ndarray
    say: np.ndarray  # NaN until the federation's size is known


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights, pooled_groups.find(context, sites))


def memory(site: SiteContext) -> Memory:
    sites = len(site.learner.cohort)
    return Memory(np.zeros((sites, 0, 2, 2)), np.ones((sites, 2)), np.full(sites, np.nan))


def measure(state: State, sites: Sites, round_: int) -> Tallies:
    return sites.total(Measure(round_, state.weights, state.roster), Tallies)


def site_measure(
    site: SiteContext, state: SiteState, request: Measure, _: np.ndarray
) -> tuple[SiteState, Tallies]:
    learner, cohort = site.learner, site.learner.cohort
    state, logits = averaging.assess(site, state, request)
    decisions = learner.decisions(logits, learner.thresholds(logits))
    selected = learner.selected(decisions)
    own = np.stack([cohort.cell_counts - selected, selected], axis=-1)
    confusion = pooled_groups.to_roster(cohort, request.roster, own)
    outcomes = np.column_stack([cohort.by_site(decisions == cohort.label), cohort.sizes])
    state = state._replace(memory=Memory(confusion, outcomes, state.memory.say))
    return state, Tallies(confusion.sum(axis=0), outcomes.sum(axis=0))


def site_mismatch(site: SiteContext, own: Memory, overall: Standing) -> np.ndarray:
    assert site.plan.track is not None
    return mismatch(DEFINITIONS[site.plan.track], own, overall)


def mismatch(definition: Definition, own: Memory, overall: Standing) -> np.ndarray:
    """Δ_k = |F_global − F_k|, or |accuracy_k − accuracy| at a site where F_k is undefined."""
    fallback = np.abs(np.divide(*own.outcomes.T) - np.divide(*overall.outcomes))
    spreads = np.array([spread(rates(rate, overall.confusion)) for rate in definition.rates])
    if np.isnan(spreads).all() or own.confusion.shape[1:] != overall.confusion.shape:
        return fallback
    rate = definition.rates[int(np.nanargmax(spreads))]
    everywhere = rates(rate, overall.confusion)
    order = np.argsort(everywhere)[: np.isfinite(everywhere).sum()]

    def signed(by_group: np.ndarray) -> np.ndarray:
        low, high = by_group[..., order[0]], by_group[..., order[-1]]
        return divide(low, high) if definition.is_ratio else low - high

    distance = np.abs(signed(everywhere) - signed(rates(rate, own.confusion)))
    return np.where(np.isnan(distance), fallback, distance)
