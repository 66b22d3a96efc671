"""The first sum of both FairFed rules: the shared model's gap over the whole federation.

FairFed's gap is signed and between two groups. With more groups, or with the two rates of equalized
odds, it is the rate and the pair that are furthest apart over the federation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import divide, rates, spread
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.methods import averaging, group_roster
from evenhand.methods.averaging import Shared
from evenhand.methods.base import Context, SiteContext, SiteState
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Measure(Shared):
    """Asks for the shared model's `Tallies`."""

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
    """By site: its own last tallies, and its weight in the average."""

    confusion: np.ndarray
    outcomes: np.ndarray
    aggregation_weight: np.ndarray  # NaN until the federation's size is known


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights, group_roster.agree(context, sites))


def memory(site: SiteContext) -> Memory:
    sites = len(site.learner.sites)
    return Memory(np.zeros((sites, 0, 2, 2)), np.ones((sites, 2)), np.full(sites, np.nan))


def measure(state: State, sites: Sites, round_: int) -> Tallies:
    return sites.total(Measure(round_, state.weights, state.roster), Tallies)


def site_measure(
    site: SiteContext, state: SiteState, request: Measure, _: np.ndarray
) -> tuple[SiteState, Tallies]:
    sites, logits = site.learner.sites, averaging.shared_logits(site, request)
    positive = site.learner.problem.decide(logits).positive
    selected = sites.selected(positive)
    by_own_group = np.stack([sites.stratum_sizes - selected, selected], axis=-1)
    confusion = group_roster.to_roster(sites, request.roster, by_own_group)
    is_right = positive == sites.label
    correct = sites.sum_by_site(is_right if sites.weight is None else is_right * sites.weight)
    outcomes = np.column_stack([correct, sites.sizes])

    state = state._replace(memory=state.memory._replace(confusion=confusion, outcomes=outcomes))
    reply = Tallies(confusion.sum(axis=0), outcomes.sum(axis=0))
    return state.with_reading(site, request.round, logits), reply


def site_mismatch(site: SiteContext, local: Memory, overall: Standing) -> np.ndarray:
    assert site.plan.track is not None
    return mismatch(DEFINITIONS[site.plan.track], local, overall)


def mismatch(definition: Definition, local: Memory, overall: Standing) -> np.ndarray:
    """Δ_k = |global gap − gap_k|, or |accuracy − accuracy_k| where a site's gap is undefined."""
    by_accuracy: np.ndarray = np.abs(_accuracy(local.outcomes) - _accuracy(overall.outcomes))
    spreads = np.array([spread(rates(rate, overall.confusion)) for rate in definition.rates])
    has_measured = local.confusion.shape[1:] == overall.confusion.shape
    if np.isnan(spreads).all() or not has_measured:
        return by_accuracy

    rate = definition.rates[int(np.nanargmax(spreads))]
    overall_rates = rates(rate, overall.confusion)
    ascending = np.argsort(overall_rates)[: np.isfinite(overall_rates).sum()]

    def signed_gap(by_group: np.ndarray) -> np.ndarray:
        low, high = by_group[..., ascending[0]], by_group[..., ascending[-1]]
        return divide(low, high) if definition.is_ratio else low - high

    by_gap = np.abs(signed_gap(overall_rates) - signed_gap(rates(rate, local.confusion)))
    by_site: np.ndarray = np.where(np.isnan(by_gap), by_accuracy, by_gap)
    return by_site


def _accuracy(outcomes: np.ndarray) -> np.ndarray:
    accuracy: np.ndarray = outcomes[..., 0] / outcomes[..., 1]
    return accuracy
