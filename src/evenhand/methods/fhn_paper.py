"""Algorithm 1 of Carey, Du and Wu (2022): one site a round, with Table III's settings for Adult.

    θ = h(v; φ),    Δθ = θ − trained θ,    φ and V ← an Adam step against (∇θ)ᵀ Δθ

Here h is a ReLU network with parameters φ, and v is the site's row of the embeddings V. The paper
prints Δθ with the other sign, which would move the network away from the trained weights.
"""

from itertools import pairwise
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.learning.descent_ascent import StepSettings, descend_and_ascend, soft_problem
from evenhand.learning.schedule import Schedule
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.methods.hypernetwork import initial_embeddings
from evenhand.methods.personalised import Personal, Trained
from evenhand.models.losses import Array
from evenhand.protocol.sites import Sites
from evenhand.runtime.compiling import compiled_for_each
from evenhand.runtime.randomness import draw, generator, key
from evenhand.solvers.adam import Moments, adam_step

_HIDDEN_LAYERS = (100,) * 5
_WIDEST_EMBEDDING = 32  # The paper's rule, 1 + sites / 4, would grow without end.
_JOINING_ROUNDS_PER_SITE = 50  # far fewer than a run's, since only an embedding is fitted

# Of the embedding, of each hidden layer, and of the output.
Widths = tuple[int, ...]


class State(NamedTuple):
    parameters: np.ndarray  # flat: each layer with its bias as a last row, then the embeddings
    first_moment: np.ndarray
    second_moment: np.ndarray


class UpdateSettings(NamedTuple):
    widths: Widths
    rate: float
    weight_decay: float
    frozen: bool  # only the embeddings move


def start(context: Context, sites: Sites) -> State:
    random = generator(context.plan.seed, "hypernetwork")
    layers = [
        random.uniform(-1, 1, (inputs + 1) * outputs) / np.sqrt(inputs)
        for inputs, outputs in pairwise(_widths(context))
    ]
    return _with_new_embeddings(context, np.concatenate(layers), sites)


def advance(
    context: Context, state: State, sites: Sites, round_: int, frozen: bool = False
) -> State:
    plan, widths = context.plan, _widths(context)
    chosen = key(plan.seed, "turn", round_) % len(sites.names)
    generated = np.asarray(_generate_for_one_site(state.parameters, chosen, widths))
    sent = context.initial_weights + generated.reshape(1, *context.model.weights_shape)
    answered, reply = sites.exchange(Personal(round_, sent), Trained, np.array([chosen]))
    if not len(answered):
        return state
    rate = context.schedule.hypernetwork_rate
    settings = UpdateSettings(widths, rate, plan.training.weight_decay, frozen)
    updated: State = update(state, chosen, (sent - reply.weights).ravel(), round_ + 1, settings)
    return updated


def weights(context: Context, state: State) -> np.ndarray:
    *layers, embeddings = _unpack(np.asarray(state.parameters), _widths(context))
    generated = _generate(layers, embeddings).reshape(-1, *context.model.weights_shape)
    by_site: np.ndarray = context.initial_weights + generated
    return by_site


def admit(context: Context, state: State, sites: Sites) -> np.ndarray:
    layers = state.parameters[: _layer_ends(_widths(context))[-1]]
    state = _with_new_embeddings(context, layers, sites)
    for round_ in range(_JOINING_ROUNDS_PER_SITE * len(sites.names)):
        state = advance(context, state, sites, round_, frozen=True)
    return weights(context, state)


@compiled_for_each("settings")
def update(
    state: State, chosen: int, difference: jax.Array, count: int, settings: UpdateSettings
) -> State:
    """One step on the hypernetwork. `difference` is Δθ, and `count` starts at 1."""
    parameters, first_moment, second_moment = map(jnp.asarray, state)

    def generate(parts: list[jax.Array]) -> jax.Array:
        *layers, embeddings = parts
        return _generate(layers, embeddings[chosen])

    _, to_parts = jax.vjp(generate, _unpack(parameters, settings.widths))
    (by_part,) = to_parts(difference)
    gradient = jnp.concatenate([part.ravel() for part in by_part])
    gradient += settings.weight_decay * parameters
    if settings.frozen:
        gradient = gradient.at[: _layer_ends(settings.widths)[-1]].set(0)
    move, moments = adam_step(gradient, Moments(first_moment, second_moment), count)
    return State._make([parameters - settings.rate * move, *moments])


def first_multipliers(site: SiteContext) -> np.ndarray:
    return np.zeros(site.learner.built(soft_problem).by_site.is_pair.shape, np.float32)


def site_round(
    site: SiteContext, state: SiteState, request: Personal, addressed: np.ndarray
) -> tuple[SiteState, Trained]:
    """The sites' memory is their multipliers."""
    learner, schedule, position = site.learner, site.schedule, int(addressed[0])
    assert schedule.batch_size is not None
    settings = StepSettings(
        steps=schedule.local_steps,
        batch_size=schedule.batch_size,
        rate=schedule.learning_rate,
        ascent=schedule.multiplier_rate,
        weight_decay=site.plan.training.weight_decay,
        loss=learner.loss,
    )
    (drawn,) = draw(learner.sites.random_keys[addressed], request.round)
    offset = int(drawn) % int(learner.sites.sizes[position])
    (sent,), multipliers = request.weights, state.memory.copy()
    trained, multipliers[position] = descend_and_ascend(
        learner.built(soft_problem), position, offset, sent, state.memory[position], settings
    )
    history = state.history.with_one_site(learner, request.round, position, sent)
    return state._replace(memory=multipliers, history=history), Trained(np.asarray(trained)[None])


def _with_new_embeddings(context: Context, layers: np.ndarray, sites: Sites) -> State:
    embeddings = initial_embeddings(context.plan.seed, sites.names, _widths(context)[0])
    parameters = np.append(layers, embeddings).astype(np.float32)
    return State(parameters, np.zeros_like(parameters), np.zeros_like(parameters))


def _widths(context: Context) -> Widths:
    embedding = min(1 + context.site_count // 4, _WIDEST_EMBEDDING)
    return embedding, *_HIDDEN_LAYERS, prod(context.model.weights_shape)


def _layer_ends(widths: Widths) -> list[int]:
    sizes = [(inputs + 1) * outputs for inputs, outputs in pairwise(widths)]
    return [int(end) for end in np.cumsum(sizes)]


def _unpack(parameters: Array, widths: Widths) -> list[Array]:
    """Each layer, then the embeddings."""
    spans = pairwise([0, *_layer_ends(widths), len(parameters)])
    columns = (*widths[1:], widths[0])
    return [
        parameters[begin:end].reshape(-1, width)
        for (begin, end), width in zip(spans, columns, strict=True)
    ]


def _generate(layers: list[Array], embeddings: Array) -> Array:
    *hidden_layers, head = layers
    activations = embeddings
    for layer in hidden_layers:
        activations = (activations @ layer[:-1] + layer[-1]).clip(min=0)
    output: Array = activations @ head[:-1] + head[-1]
    return output


@compiled_for_each("widths")
def _generate_for_one_site(parameters: jax.Array, chosen: int, widths: Widths) -> jax.Array:
    *layers, embeddings = _unpack(parameters, widths)
    return _generate(layers, embeddings[chosen])


METHOD = Method(
    state=State,
    start=start,
    advance=advance,
    weights=weights,
    admit=admit,
    site_steps={Personal: site_round},
    memory=first_multipliers,
    defaults=Schedule(
        rounds=5000,
        local_steps=50,
        batch_size=256,
        learning_rate=1e-3,
        hypernetwork_rate=1e-5,
        multiplier_rate=0.01,
    ),
)
