"""What the averaging methods share: one model, moved by a weighted sum of the sites' copies."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evenhand.methods.base import Context, SiteContext, SiteState, noted
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites
from evenhand.solvers.momentum import Lesson, Prior


@dataclass(frozen=True)
class Shared(SumRequest):
    round: int
    weights: np.ndarray


@dataclass(frozen=True)
class WeightedSum(Message):
    """The site's trained weights times its say in the average, and that say."""

    weights: np.ndarray
    aggregation_weight: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, say: np.ndarray) -> "WeightedSum":
        say = say.astype(np.float64)
        return cls(np.einsum("s,s...->...", say, weights), say.sum(keepdims=True))

    def mean(self, otherwise: np.ndarray) -> np.ndarray:
        total = self.aggregation_weight
        return (self.weights / total).astype(np.float32) if total[0] > 0 else otherwise


class State(NamedTuple):
    weights: np.ndarray


class HasWeights(Protocol):
    @property
    def weights(self) -> np.ndarray: ...


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights)


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    return State(sites.total(Shared(round_, state.weights), WeightedSum).mean(state.weights))


def weights(context: Context, state: HasWeights) -> np.ndarray:
    return state.weights[None]


def assess(site: SiteContext, state: SiteState, request: Shared) -> tuple[SiteState, np.ndarray]:
    """The shared model's logits on each site's rows. They are what the training curves show."""
    logits = site.learner.descent.logits(site.at_every_site(request.weights))
    return noted(site, state, request.round, logits), logits


def train_copies(site: SiteContext, request: Shared, lesson: Lesson) -> np.ndarray:
    copies = site.at_every_site(request.weights)
    prior = Prior(copies, np.zeros(len(copies)), 1 / site.sites)
    # Steps shrink over the last third of the run, or the model would keep its last batches' noise.
    pace = min(1, 3 * (1 - request.round / site.schedule.rounds))
    return site.learner.train(copies, lesson, prior, request.round, float(pace))


def train_mitigated(
    site: SiteContext, state: SiteState, request: Shared
) -> tuple[SiteState, np.ndarray]:
    """Local steps under each site's own mitigation.

    Cell weights follow the shared model, which is the one that the site will get. Multipliers
    follow the site's own copy: no shared model may meet every site's bound, and they would soar.
    """
    learner, steering = site.learner, state.steering
    if learner.weighs_cells:
        shared = learner.descent.logits(site.at_every_site(request.weights))
        steering = learner.steer_cells(steering, shared)
    trained = train_copies(site, request, learner.lesson(steering))
    logits = learner.descent.logits(trained)
    return state._replace(steering=learner.steer_multipliers(steering, logits)), trained
