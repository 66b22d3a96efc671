"""Reweighing from federation-wide counts (Abay et al., 2020).

Each site adds two-sided geometric noise to its counts by group and label, once. That makes the
counts ε-differentially private for a row. The weights that follow have no such protection.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.methods import averaging, group_roster
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.mitigations import reweighing
from evenhand.privacy import noise
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites
from evenhand.runtime.randomness import generator


@dataclass(frozen=True)
class CountCells(SumRequest):
    """Asks for `NoisyCounts`."""

    roster: np.ndarray


@dataclass(frozen=True)
class NoisyCounts(Message):
    """The site's rows by group and label, with random noise added."""

    counts: np.ndarray


@dataclass(frozen=True)
class Reweighed(Shared):
    """Asks each site to train with these sample weights, by group and label."""

    roster: np.ndarray
    stratum_weights: np.ndarray


class State(NamedTuple):
    weights: np.ndarray
    roster: np.ndarray
    stratum_weights: np.ndarray


def start(context: Context, sites: Sites) -> State:
    roster = group_roster.agree(context, sites)
    counts = sites.total(CountCells(roster), NoisyCounts).counts
    return State(context.initial_weights, roster, stratum_weights(counts))


def stratum_weights(noisy_counts: np.ndarray) -> np.ndarray:
    """Noise can take a small count to zero or below, where a weight would be infinite."""
    return reweighing.stratum_weights(np.maximum(noisy_counts, 1))


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    request = Reweighed(round_, state.weights, state.roster, state.stratum_weights)
    total = sites.total(request, WeightedSum)
    return state._replace(weights=total.mean(state.weights))


def site_counts(
    site: SiteContext, state: SiteState, request: CountCells, _: np.ndarray
) -> tuple[SiteState, NoisyCounts]:
    sites, plan = site.learner.sites, site.plan
    by_site = group_roster.to_roster(sites, request.roster, sites.stratum_sizes).astype(np.int64)
    for counts, data in zip(by_site, sites.sites, strict=True):
        if site.private_noise:
            counts[:] = noise.with_laplace(counts, plan.training.epsilon)
        else:
            seeded = generator(plan.seed, "noise", data.name)
            counts += simulated_noise(seeded, plan.training.epsilon, counts.shape)
    return state, NoisyCounts(by_site.sum(axis=0))


def simulated_noise(
    random: np.random.Generator, epsilon: float, shape: tuple[int, ...]
) -> np.ndarray:
    """Like a deployment's, but from the seed, so that `train` can be repeated. It hides nothing."""
    first, second = random.geometric(-np.expm1(-epsilon), (2, *shape))
    difference: np.ndarray = first - second
    return difference


def site_round(
    site: SiteContext, state: SiteState, request: Reweighed, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    sites = site.learner.sites
    state = averaging.with_reading(site, state, request)
    by_stratum = group_roster.from_roster(sites, request.roster, request.stratum_weights)
    trained = averaging.train_copies(site, request, site.learner.problem.samples(by_stratum))
    return state, WeightedSum.of(trained, sites.sizes)


METHOD = Method(
    state=State,
    start=start,
    advance=advance,
    weights=averaging.weights,
    site_steps={
        group_roster.FindGroups: group_roster.site_marks,
        CountCells: site_counts,
        Reweighed: site_round,
    },
)
