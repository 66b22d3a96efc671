"""Each site alone, under its own constraints: the FHN paper's DFL.

Sites share the encoding and nothing else. The coordinator only counts the rounds, and each site's
memory is its own weights.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.learning.finish import fine_tune
from evenhand.learning.learner import Learner
from evenhand.learning.schedule import Schedule
from evenhand.methods import averaging
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.models.penalties import Regularisation
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Sites
from evenhand.runtime import stages


@dataclass(frozen=True)
class GoOn(Message):
    """Asks each site to train for one more round."""

    round: int


def advance(context: Context, state: averaging.State, sites: Sites, round_: int) -> averaging.State:
    sites.broadcast(GoOn(round_), Done)
    return state


def admit(context: Context, state: averaging.State, sites: Sites) -> np.ndarray:
    for round_ in range(context.schedule.rounds):
        advance(context, state, sites, round_)
    return averaging.weights(context, state)


def site_round(
    site: SiteContext, state: SiteState, request: GoOn, _: np.ndarray
) -> tuple[SiteState, Done]:
    weights = state.memory
    trained = site.learner.train_mitigated(
        weights, state.mitigations, _unanchored(weights), request.round
    )
    state = state._replace(mitigations=trained.states, memory=trained.weights)
    return state.with_reading(site, request.round, trained.logits), Done()


def finish(site: SiteContext, state: SiteState, _: np.ndarray) -> np.ndarray:
    return fine_tune(site.learner, state.memory, _unanchored(state.memory), state.mitigations)


def train_alone(learner: Learner, initial: np.ndarray) -> np.ndarray:
    """The whole method in one call, for other methods' reports to compare with."""
    weights, states = initial, learner.start()
    for round_ in stages.counting(range(learner.schedule.rounds), "rounds"):
        weights, _, states = learner.train_mitigated(weights, states, _unanchored(weights), round_)
    return fine_tune(learner, weights, _unanchored(weights), states)


def _unanchored(weights: np.ndarray) -> Regularisation:
    """No proximal term, and the whole of the model's own penalties."""
    return Regularisation(weights, proximal_strength=0, share=1)


METHOD = Method(
    state=averaging.State,
    start=averaging.start,
    advance=advance,
    weights=averaging.weights,
    admit=admit,
    site_steps={GoOn: site_round},
    memory=lambda site: site.at_every_site(site.initial_weights),
    finish=finish,
    defaults=Schedule(rounds=6),  # The finish adds its own, and there is no one to wait for.
)
