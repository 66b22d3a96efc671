"""The network that turns a site's embedding into its offset from the shared weights.

    offset = features(embedding) @ head,    features(e) = e + tanh(e @ inner + bias) @ outer

A free network would learn each site's noise by heart. This one is fitted with a penalty on the
features and the head, which amounts to a nuclear norm on the offsets: a pattern survives only if it
stands above the noise, and so is shared by several sites or well founded at one.
"""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.runtime.compiling import compiled
from evenhand.runtime.randomness import generator

EMBEDDING = 8
_HIDDEN = 32
_ADAM_STEPS = 20
_DECAY = 0.1

_Arrays = tuple[np.ndarray, ...]


class Hypernetwork(NamedTuple):
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    head: np.ndarray


def initial(seed: int, outputs: int) -> Hypernetwork:
    random = generator(seed, "hypernetwork")
    inner = random.normal(0, EMBEDDING**-0.5, (EMBEDDING, _HIDDEN))
    outer = random.normal(0, 0.01, (_HIDDEN, EMBEDDING))
    layers = inner, np.zeros(_HIDDEN), outer, np.zeros((EMBEDDING, outputs))
    return Hypernetwork(*(layer.astype(np.float32) for layer in layers))


def initial_embeddings(seed: int, names: tuple[str, ...], size: int = EMBEDDING) -> np.ndarray:
    return np.array([generator(seed, "embedding", n).normal(size=size) for n in names], np.float32)


def offsets(network: Hypernetwork, embeddings: np.ndarray) -> np.ndarray:
    return _features(np, embeddings, *network[:3]) @ network.head


def noise_level(residuals: np.ndarray) -> float:
    """About the largest singular value of `residuals`, were they noise alone."""
    energy = residuals.astype(np.float64) ** 2
    by_site, by_weight = energy.sum(axis=1).mean(), energy.sum(axis=0)
    typical_weight = (by_weight**2).sum() / (by_weight.sum() + 1e-30)
    return float(np.sqrt(by_site) + np.sqrt(typical_weight)) + 1e-6


def fit(
    network: Hypernetwork,
    embeddings: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    rate: float,
    *,
    frozen: bool = False,
) -> tuple[Hypernetwork, np.ndarray]:
    """Adam steps on the embeddings and the body, then the head by least squares."""
    head = network.head
    ridge = penalty * np.eye(EMBEDDING, dtype=np.float32)
    # With the head fixed, the loss needs only these two products, whatever the model's size.
    moved = _adam((embeddings, *network[:3]), head @ head.T + ridge, targets @ head.T, rate, frozen)
    embeddings, inner, bias, outer = map(np.asarray, moved)
    if not frozen:
        features = _features(np, embeddings, inner, bias, outer)
        head = np.linalg.solve(features.T @ features + ridge, features.T @ targets)
    return Hypernetwork(inner, bias, outer, head), embeddings


def _features(
    xp: ModuleType, embeddings: np.ndarray, inner: np.ndarray, bias: np.ndarray, outer: np.ndarray
) -> np.ndarray:
    return embeddings + xp.tanh(embeddings @ inner + bias) @ outer


@compiled
def _adam(start: _Arrays, gram: np.ndarray, aim: np.ndarray, rate: float, frozen: bool) -> _Arrays:
    def loss(parameters: _Arrays) -> np.ndarray:
        features = _features(jnp, *parameters)
        return (features * (features @ gram / 2 - aim)).sum() + _DECAY * (parameters[3] ** 2).sum()

    def step(count: int, state: tuple[_Arrays, ...]) -> tuple[_Arrays, ...]:
        parameters, first, second = state
        gradient = jax.grad(loss)(parameters)
        first = jax.tree.map(lambda m, g: 0.5 * m + 0.5 * g, first, gradient)
        second = jax.tree.map(lambda v, g: jnp.maximum(0.9 * v, g * g), second, gradient)
        size = rate * (1 - count / _ADAM_STEPS)
        sizes = (size, *[jnp.where(frozen, 0, size / _HIDDEN)] * 3)
        parameters = jax.tree.map(
            lambda p, m, v, s: p - s * m / (jnp.sqrt(v) + 1e-6), parameters, first, second, sizes
        )
        return parameters, first, second

    zeros = jax.tree.map(jnp.zeros_like, start)
    return jax.lax.fori_loop(0, _ADAM_STEPS, step, (start, zeros, zeros))[0]
