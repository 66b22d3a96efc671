"""`fhn` in a run that Evenhand 0.4 or earlier began, where the coordinator keeps the embeddings.

    weights of site s = base + hypernetwork(embedding of s)

The base starts at the pretrained weights. Each round every site trains from its own, with no
constraint. The base moves by the mean change, and the hypernetwork toward what is left of each
site's trained weights, which the coordinator therefore sees. A newcomer sends it none.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.learning.schedule import Schedule
from evenhand.methods import hypernetwork, personalised
from evenhand.methods.base import Context, Method, SiteContext, SiteState, site_rows
from evenhand.methods.hypernetwork import Hypernetwork
from evenhand.methods.personalised import Personal, Trained
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Sites

_JOINING_ROUNDS = 12  # fewer than a run's, since only an embedding is fitted


@dataclass(frozen=True)
class FitEmbedding(Message):
    """Gives a newcomer the hypernetwork, and the federation's mean embedding to start from."""

    base: np.ndarray
    embedding: np.ndarray
    penalty: float
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    head: np.ndarray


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


class Replies(NamedTuple):
    """One round, with each site's weights flattened into a row."""

    offsets: np.ndarray  # from the base, as sent
    changes: np.ndarray  # that its training made; 0 at a site that did not answer
    answered: np.ndarray  # positions


def start(context: Context, sites: Sites) -> State:
    base, seed = context.initial_weights, context.seed
    embeddings = hypernetwork.initial_embeddings(seed, sites.names)
    network = hypernetwork.initial(seed, base.size)
    return State(base, np.zeros_like(base), embeddings, np.ones(1), *network)


def weights(context: Context, state: State) -> np.ndarray:
    offsets = hypernetwork.offsets(state.network, state.embeddings)
    by_site: np.ndarray = state.base + offsets.reshape(-1, *state.base.shape)
    return by_site


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    return update(context, state, _ask_to_train(context, state, sites, round_), round_)


def update(context: Context, state: State, replies: Replies, round_: int) -> State:
    # What all the sites share belongs in the base, whether it is in their changes or their offsets.
    mean_change = replies.changes[replies.answered].mean(axis=0)
    mean_offset = replies.offsets.mean(axis=0)
    own_changes = replies.changes  # in place, since there may be thousands of sites
    own_changes[replies.answered] -= mean_change

    penalty = hypernetwork.noise_level(own_changes[replies.answered])
    targets = replies.offsets - mean_offset + own_changes
    network, embeddings = hypernetwork.fit(
        state.network, state.embeddings, targets, penalty, context.schedule.hypernetwork_rate
    )

    momentum = personalised.server_momentum(round_, context.schedule.rounds)
    velocity = momentum * state.velocity + mean_change.reshape(state.base.shape)
    base = state.base + velocity + mean_offset.reshape(state.base.shape)
    return State(base, velocity, embeddings, np.array([penalty]), *network)


def admit(context: Context, state: State, sites: Sites) -> np.ndarray:
    centre, penalty = state.embeddings.mean(axis=0), float(state.penalty[0])
    sites.broadcast(FitEmbedding(state.base, centre, penalty, *state.network), Done)
    return state.base[None]


def _ask_to_train(context: Context, state: State, sites: Sites, round_: int) -> Replies:
    sent = weights(context, state)
    answered, reply = sites.exchange(Personal(round_, sent), Trained, np.arange(len(sent)))
    changes = np.zeros_like(sent)
    changes[answered] = reply.weights - sent[answered]
    offsets = sent - state.base
    return Replies(offsets.reshape(len(sent), -1), changes.reshape(len(sent), -1), answered)


def site_round(
    site: SiteContext, state: SiteState, request: Personal, _: np.ndarray
) -> tuple[SiteState, Trained]:
    state, trained = personalised.train_near(site, state, request.weights, request.round)
    return state, Trained(trained)


def fit_embedding(
    site: SiteContext, state: SiteState, request: FitEmbedding, _: np.ndarray
) -> tuple[SiteState, Done]:
    """The newcomers' memory is then their offsets from the base."""
    network = Hypernetwork(request.inner, request.bias, request.outer, request.head)
    embeddings = np.tile(request.embedding, (len(site.learner.sites), 1))
    rate, shape = site.schedule.hypernetwork_rate, (len(embeddings), *request.base.shape)
    for round_ in range(_JOINING_ROUNDS):
        anchor = request.base + hypernetwork.offsets(network, embeddings).reshape(shape)
        state, trained = personalised.train_near(site, state, anchor, round_)
        targets = (trained - request.base).reshape(len(trained), -1)
        embeddings = hypernetwork.fit(
            network, embeddings, targets, request.penalty, rate, frozen=True
        )[1]
    return state._replace(memory=hypernetwork.offsets(network, embeddings).reshape(shape)), Done()


def own_weights(site: SiteContext, state: SiteState, handed: np.ndarray) -> np.ndarray:
    return handed + state.memory if len(state.memory) else handed


_WITHOUT_PRETRAINING = Method(
    state=State,
    start=start,
    advance=advance,
    weights=weights,
    admit=admit,
    site_steps={Personal: site_round, FitEmbedding: fit_embedding},
    own_weights=own_weights,
    finish=personalised.finish,
    defaults=Schedule(hypernetwork_rate=0.1),
)
METHOD = replace(
    _WITHOUT_PRETRAINING,
    defaults=Schedule(rounds=personalised.ROUNDS, hypernetwork_rate=0.1),
    site_rows=site_rows,
    without_pretraining=_WITHOUT_PRETRAINING,
)
