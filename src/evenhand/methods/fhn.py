"""Fair Hypernetworks (Carey, Du and Wu, 2022), in a form that converges in tens of rounds.

    weights of site s = base + hypernetwork(embedding of s)

Each round every site trains from its weights under its own constraints. The base moves by the mean
change, and the hypernetwork toward what is left of each site's trained weights.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.learning.learner import Schedule
from evenhand.methods import anchored
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.models import hypernetwork
from evenhand.models.hypernetwork import Hypernetwork
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Sites

_JOINING_ROUNDS = 12


@dataclass(frozen=True)
class Personal(Message):
    round: int
    weights: np.ndarray


@dataclass(frozen=True)
class Trained(Message):
    """The site's model weights after its local steps."""

    weights: np.ndarray


class State(NamedTuple):
    base: np.ndarray
    velocity: np.ndarray
    embeddings: np.ndarray
    penalty: np.ndarray
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    head: np.ndarray

    @property
    def network(self) -> Hypernetwork:
        return Hypernetwork(self.inner, self.bias, self.outer, self.head)


def start(context: Context, sites: Sites) -> State:
    base, seed = context.initial_weights, context.plan.seed
    embeddings = hypernetwork.initial_embeddings(seed, sites.names)
    network = hypernetwork.initial(seed, base.size)
    return State(base, np.zeros_like(base), embeddings, np.ones(1), *network)


def weights(context: Context, state: State) -> np.ndarray:
    offsets = hypernetwork.offsets(state.network, state.embeddings)
    return state.base + offsets.reshape(-1, *state.base.shape)


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    offsets, changes, heard = _hear(context, state, sites, round_)
    return update(context, state, offsets, changes, heard, round_)


def update(
    context: Context,
    state: State,
    offsets: np.ndarray,
    changes: np.ndarray,
    heard: np.ndarray,
    round_: int,
) -> State:
    common = changes[heard].mean(axis=0)
    changes[heard] -= common
    drift = offsets.mean(axis=0)  # What all offsets share belongs in the base.
    penalty = hypernetwork.noise_level(changes[heard])
    network, embeddings = hypernetwork.fit(
        state.network,
        state.embeddings,
        offsets - drift + changes,
        penalty,
        context.schedule.hypernetwork_rate,
    )
    shape = state.base.shape
    momentum = anchored.momentum(round_, context.schedule.rounds)
    velocity = momentum * state.velocity + common.reshape(shape)
    base = state.base + velocity + drift.reshape(shape)
    return State(base, velocity, embeddings, np.array([penalty]), *network)


def admit(context: Context, state: State, sites: Sites) -> np.ndarray:
    """Fits the newcomers' embeddings alone, starting from the federation's mean."""
    centre = state.embeddings.mean(axis=0, keepdims=True)
    state = state._replace(embeddings=np.repeat(centre, len(sites.names), axis=0))
    rate, penalty = context.schedule.hypernetwork_rate, float(state.penalty[0])
    for round_ in range(_JOINING_ROUNDS):
        offsets, changes, _ = _hear(context, state, sites, round_)
        _, embeddings = hypernetwork.fit(
            state.network, state.embeddings, offsets + changes, penalty, rate, frozen=True
        )
        state = state._replace(embeddings=embeddings)
    return weights(context, state)


def _hear(
    context: Context, state: State, sites: Sites, round_: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each site's offset, how its training changed its weights, and which sites answered."""
    sent = weights(context, state)
    heard, reply = sites.exchange(Personal(round_, sent), Trained, np.arange(len(sent)))
    changes = np.zeros_like(sent)
    changes[heard] = reply.weights - sent[heard]
    return (sent - state.base).reshape(len(sent), -1), changes.reshape(len(sent), -1), heard


def site_round(
    site: SiteContext, state: SiteState, request: Personal, _: np.ndarray
) -> tuple[SiteState, Trained]:
    state, trained = anchored.train_near(site, state, request.weights, request.round)
    return state, Trained(trained)


METHOD = Method(
    State,
    start,
    advance,
    weights,
    {Personal: site_round},
    finish=anchored.finish,
    admit=admit,
    defaults=Schedule(hypernetwork_rate=0.1),
)
