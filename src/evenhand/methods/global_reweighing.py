"""Reweighing from federation-wide counts (Abay et al., 2020).

Each site adds two-sided geometric noise to its counts by group and label, once. That makes the
counts ε-differentially private for a row. The weights that follow have no such protection.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.methods import averaging, pooled_groups
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.mitigations import reweighing
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites
from evenhand.runtime.randomness import generator


@dataclass(frozen=True)
class CountCells(SumRequest):
    roster: np.ndarray


@dataclass(frozen=True)
class NoisyCounts(Message):
    """The site's rows by group and label, with random noise added."""

    counts: np.ndarray


@dataclass(frozen=True)
class Reweighed(Shared):
    roster: np.ndarray
    cell_weights: np.ndarray


class State(NamedTuple):
    weights: np.ndarray
    roster: np.ndarray
    cell_weights: np.ndarray


def start(context: Context, sites: Sites) -> State:
    roster = pooled_groups.find(context, sites)
    counts = sites.total(CountCells(roster), NoisyCounts).counts
    return State(context.initial_weights, roster, cell_weights(counts))


def cell_weights(noisy_counts: np.ndarray) -> np.ndarray:
    """Noise can take a small count to zero or below, where a weight would be infinite."""
    return reweighing.cell_weights(np.maximum(noisy_counts, 1))


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    total = sites.total(Reweighed(round_, *state), WeightedSum)
    return state._replace(weights=total.mean(state.weights))


def noise(random: np.random.Generator, epsilon: float, shape: tuple[int, ...]) -> np.ndarray:
    """P(k) ∝ exp(−ε · |k|), as the difference of two geometric draws."""
    return np.subtract(*random.geometric(-np.expm1(-epsilon), (2, *shape)))


def site_counts(
    site: SiteContext, state: SiteState, request: CountCells, _: np.ndarray
) -> tuple[SiteState, NoisyCounts]:
    cohort, plan = site.learner.cohort, site.plan
    counts = pooled_groups.to_roster(cohort, request.roster, cohort.cell_counts).astype(np.int64)
    for own, data in zip(counts, cohort.sites, strict=True):
        seeded = generator(plan.seed, "noise", data.name)
        random = np.random.default_rng() if site.private_noise else seeded
        own += noise(random, plan.training.epsilon, own.shape)
    return state, NoisyCounts(counts.sum(axis=0))


def site_round(
    site: SiteContext, state: SiteState, request: Reweighed, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    cohort = site.learner.cohort
    state, _logits = averaging.assess(site, state, request)
    own = pooled_groups.from_roster(cohort, request.roster, request.cell_weights)
    trained = averaging.train_copies(site, request, site.learner.plain_lesson(own))
    return state, WeightedSum.of(trained, cohort.sizes)


METHOD = Method(
    State,
    start,
    advance,
    averaging.weights,
    {
        pooled_groups.FindGroups: pooled_groups.site_marks,
        CountCells: site_counts,
        Reweighed: site_round,
    },
)
