"""Algorithm 1 of Carey, Du and Wu (2022): one site a round, with Table III's settings for Adult.

    θ = h(v; φ),    Δθ = θ − trained θ,    φ and V ← a step against (∇θ)ᵀ Δθ

The paper prints Δθ with the other sign, which would move the network away from the trained weights.
"""

from itertools import pairwise
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.learning.finish import as_trained
from evenhand.learning.learner import Learner, Schedule, log_loss
from evenhand.learning.paper_descent import descend_and_ascend, soft_problem
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.fhn import Personal, Trained
from evenhand.models.hypernetwork import initial_embeddings
from evenhand.protocol.sites import Sites
from evenhand.runtime.compiling import compiled_for_each
from evenhand.runtime.randomness import draw, generator, key
from evenhand.solvers.adam import adam_step

_HIDDEN = (100,) * 5
_WIDEST_EMBEDDING = 32
_JOINING_ROUNDS_PER_SITE = 50

Widths = tuple[int, ...]


class State(NamedTuple):
    parameters: np.ndarray  # flat: each layer with its bias as a last row, then the embeddings
    first: np.ndarray
    second: np.ndarray


def start(context: Context, sites: Sites) -> State:
    random, widths = generator(context.plan.seed, "hypernetwork"), _widths(context)
    layers = [random.uniform(-1, 1, (a + 1) * b) / np.sqrt(a) for a, b in pairwise(widths)]
    return _fresh(context, np.concatenate(layers), sites)


def advance(
    context: Context, state: State, sites: Sites, round_: int, frozen: bool = False
) -> State:
    chosen = key(context.plan.seed, "turn", round_) % len(sites.names)
    widths = _widths(context)
    generated = np.asarray(_generate_one(state.parameters, chosen, widths))
    sent = context.initial_weights + generated.reshape(1, *context.architecture.shape)
    heard, reply = sites.exchange(Personal(round_, sent), Trained, np.array([chosen]))
    if not len(heard):
        return state
    rates = context.schedule.hypernetwork_rate, context.plan.training.weight_decay
    return update(state, chosen, (sent - reply.weights).ravel(), round_ + 1, widths, rates, frozen)


def weights(context: Context, state: State) -> np.ndarray:
    *layers, embeddings = _unpack(np.asarray(state.parameters), _widths(context))
    generated = _generate(layers, embeddings).reshape(-1, *context.architecture.shape)
    return context.initial_weights + generated


def admit(context: Context, state: State, sites: Sites) -> np.ndarray:
    state = _fresh(context, state.parameters[: _layer_ends(_widths(context))[-1]], sites)
    for round_ in range(_JOINING_ROUNDS_PER_SITE * len(sites.names)):
        state = advance(context, state, sites, round_, frozen=True)
    return weights(context, state)


@compiled_for_each("widths", "rates", "frozen")
def update(
    state: State,
    chosen: int,
    difference: np.ndarray,
    count: int,
    widths: Widths,
    rates: tuple[float, float],
    frozen: bool,
) -> State:
    rate, decay = rates
    parts = _unpack(state.parameters, widths)
    _, backward = jax.vjp(lambda parts: _generate(parts[:-1], parts[-1][chosen]), parts)
    gradient = jnp.concatenate([part.ravel() for part in backward(difference)[0]])
    gradient += decay * state.parameters
    if frozen:
        gradient = gradient.at[: _layer_ends(widths)[-1]].set(0)
    move, *moments = adam_step(gradient, *state[1:], count)  # type: ignore[arg-type]
    return State._make([state.parameters - rate * move, *moments])


def site_round(
    site: SiteContext, state: SiteState, request: Personal, addressed: np.ndarray
) -> tuple[SiteState, Trained]:
    cohort, schedule, position = site.learner.cohort, site.schedule, int(addressed[0])
    offset = int(draw(cohort.keys[addressed], request.round)[0]) % int(cohort.sizes[position])
    trained, own = descend_and_ascend(
        site.learner.built(soft_problem),
        position,
        offset,
        request.weights[0],
        state.memory[position],
        steps=schedule.local_steps,
        batch=schedule.batch_size,
        rate=schedule.learning_rate,
        ascent=schedule.multiplier_rate,
        decay=site.plan.training.weight_decay,
    )
    multipliers = state.memory.copy()
    multipliers[position] = own
    state = _noted(site, state._replace(memory=multipliers), request, position)
    return state, Trained(np.asarray(trained)[None])


def _noted(site: SiteContext, state: SiteState, request: Personal, position: int) -> SiteState:
    """A site reads its progress on its first turn in each stretch of rounds."""
    history, learner = state.history, site.learner
    if history.opens_point(request.round, site.schedule.rounds):
        history = history.with_point(request.round, np.full(history.readings.shape[1:], np.nan))
    if np.isnan(history.readings[-1, 0, position]):
        readings = history.readings.copy()
        readings[-1, :, position] = _progress(learner, position, request.weights[0])
        history = history._replace(readings=readings)
    return state._replace(history=history)


def _progress(learner: Learner, position: int, weights: np.ndarray) -> list[float]:
    model, label = as_trained(learner, position, weights), learner.cohort.rows[position].label
    logits = model.logits(learner.cohort.site_design(position))
    decisions, own = logits > model.threshold, learner.constraints[position]
    excess = own.excess(own.positives(decisions)).max() if own else np.nan
    return [log_loss(logits, label).mean(), (decisions == label).mean(), excess]


def _fresh(context: Context, layers: np.ndarray, sites: Sites) -> State:
    embeddings = initial_embeddings(context.plan.seed, sites.names, _widths(context)[0])
    parameters = np.append(layers, embeddings).astype(np.float32)
    return State(parameters, np.zeros_like(parameters), np.zeros_like(parameters))


def _widths(context: Context) -> Widths:
    embedding = min(1 + context.sites // 4, _WIDEST_EMBEDDING)
    return embedding, *_HIDDEN, prod(context.architecture.shape)


def _layer_ends(widths: Widths) -> list[int]:
    return np.cumsum([(a + 1) * b for a, b in pairwise(widths)]).tolist()


def _unpack(parameters: np.ndarray, widths: Widths) -> list[np.ndarray]:
    spans = pairwise([0, *_layer_ends(widths), len(parameters)])
    columns = (*widths[1:], widths[0])
    return [parameters[a:b].reshape(-1, n) for (a, b), n in zip(spans, columns, strict=True)]


def _generate(layers: list[np.ndarray], signal: np.ndarray) -> np.ndarray:
    for layer in layers[:-1]:
        signal = (signal @ layer[:-1] + layer[-1]).clip(min=0)
    return signal @ layers[-1][:-1] + layers[-1][-1]


@compiled_for_each("widths")
def _generate_one(parameters: np.ndarray, chosen: int, widths: Widths) -> np.ndarray:
    *layers, embeddings = _unpack(parameters, widths)
    return _generate(layers, embeddings[chosen])


METHOD = Method(
    State,
    start,
    advance,
    weights,
    {Personal: site_round},
    memory=lambda site: np.zeros(site.learner.built(soft_problem).paired.shape, np.float32),
    admit=admit,
    defaults=Schedule(
        rounds=5000,
        local_steps=50,
        batch_size=256,
        learning_rate=1e-3,
        hypernetwork_rate=1e-5,
        multiplier_rate=0.01,
    ),
)
