"""Each site alone, under its own constraints: the FHN paper's DFL.

Sites share the encoding and nothing else. The coordinator only counts the rounds.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.learning.finish import settle
from evenhand.learning.learner import Learner, Schedule
from evenhand.methods import averaging
from evenhand.methods.base import Context, Method, SiteContext, SiteState, noted
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Sites
from evenhand.runtime import stages
from evenhand.solvers.momentum import Prior


@dataclass(frozen=True)
class GoOn(Message):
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
    weights, logits, steering = site.learner.train_and_steer(
        state.memory, state.steering, _unaided(state.memory), request.round
    )
    state = state._replace(steering=steering, memory=weights)
    return noted(site, state, request.round, logits), Done()


def finish(site: SiteContext, state: SiteState, _: np.ndarray) -> np.ndarray:
    return settle(site.learner, state.memory, _unaided(state.memory), state.steering)


def train_alone(learner: Learner, initial: np.ndarray) -> np.ndarray:
    """The whole method in one call, for other methods' reports to compare with."""
    weights, steering = initial, learner.start()
    for round_ in stages.counting(range(learner.schedule.rounds), "rounds"):
        weights, _, steering = learner.train_and_steer(weights, steering, _unaided(weights), round_)
    return settle(learner, weights, _unaided(weights), steering)


def _unaided(weights: np.ndarray) -> Prior:
    return Prior(weights, np.zeros(len(weights)), 1)


METHOD = Method(
    averaging.State,
    averaging.start,
    advance,
    averaging.weights,
    {GoOn: site_round},
    memory=lambda site: site.at_every_site(site.initial_weights),
    finish=finish,
    admit=admit,
    defaults=Schedule(rounds=6),
)
