"""What the averaging methods share: one model, moved by a weighted mean of the sites' copies.

weights ← Σ ω_k · weights_k / Σ ω_k,    where ω_k is site k's aggregation weight
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evenhand.learning.learner import MitigationStates
from evenhand.methods.base import Context, SiteContext, SiteState
from evenhand.mitigations import mitigation_class
from evenhand.mitigations.problem import Samples
from evenhand.models.penalties import Regularisation
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites


@dataclass(frozen=True)
class Shared(SumRequest):
    """Asks each site to train its copy of the shared weights."""

    round: int
    weights: np.ndarray


@dataclass(frozen=True)
class WeightedSum(Message):
    """The site's trained weights times its aggregation weight, and that weight."""

    weights: np.ndarray
    aggregation_weight: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, aggregation_weights: np.ndarray) -> "WeightedSum":
        """Both are stacked by site."""
        by_site = aggregation_weights.astype(np.float64)
        return cls(np.einsum("s,s...->...", by_site, weights), by_site.sum(keepdims=True))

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
    total = sites.total(Shared(round_, state.weights), WeightedSum)
    return State(total.mean(otherwise=state.weights))


def weights(context: Context, state: HasWeights) -> np.ndarray:
    return state.weights[None]


def shared_logits(site: SiteContext, request: Shared) -> np.ndarray:
    return site.learner.logits(site.at_every_site(request.weights))


def with_reading(site: SiteContext, state: SiteState, request: Shared) -> SiteState:
    """The training curves show the shared model, since that is the one that a site will get."""
    return state.with_reading(site, request.round, shared_logits(site, request))


def train_copies(site: SiteContext, request: Shared, samples: Samples) -> np.ndarray:
    copies = site.at_every_site(request.weights)
    regularisation = Regularisation(copies, proximal_strength=0, share=1 / site.site_count)
    # Steps shrink over the last third of the run, or the model would keep its last batches' noise.
    rate_scale = float(min(1, 3 * (1 - request.round / site.schedule.rounds)))
    return site.learner.train(copies, samples, regularisation, request.round, rate_scale)


def train_mitigated(
    site: SiteContext, state: SiteState, request: Shared
) -> tuple[SiteState, np.ndarray]:
    """Local steps under each site's own mitigation.

    One that judges the shared model takes its step before them, and any other after them.
    """
    learner = site.learner
    judging_shared, judging_copy = _by_model_judged(state.mitigations)
    if judging_shared:
        judging_shared = learner.update(judging_shared, shared_logits(site, request))
    trained = train_copies(site, request, learner.samples({**judging_shared, **judging_copy}))
    if judging_copy:
        judging_copy = learner.update(judging_copy, learner.logits(trained))
    return state._replace(mitigations={**judging_shared, **judging_copy}), trained


def _by_model_judged(states: MitigationStates) -> tuple[MitigationStates, MitigationStates]:
    shared = {name: states[name] for name in states if mitigation_class(name).judges_shared_model}
    return shared, {name: states[name] for name in states if name not in shared}
