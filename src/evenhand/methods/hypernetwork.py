"""The network of `fhn_earlier`, which turns a site's embedding into its offset from the base.

    offset = basis(embedding) @ head,    basis(e) = e + tanh(e @ inner + bias) @ outer

It is fitted to each site's target offset by minimising

    ½ ‖basis @ head − targets‖² + penalty/2 · (‖basis‖² + ‖head‖²)

That penalty amounts to a nuclear norm on the offsets, and takes its value off each of their
singular values. Without it the network would memorise each site's noise. With it a pattern survives
only if it stands above the noise: if several sites share it, or if it is well founded at one.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.runtime.randomness import generator
from evenhand.solvers.adamax import Arrays, minimise_by_adamax

EMBEDDING = 8  # the most patterns in which sites can differ; the penalty drops those not needed
_HIDDEN = 32
_STEPS = 20  # in a round. Few will do, as each round starts from the last.
_OUTER_DECAY = 0.1  # keeps the basis near the embedding unless a bend helps
_OUTER_START = 0.01  # and starts it there


class Hypernetwork(NamedTuple):
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray
    head: np.ndarray


def initial(seed: int, outputs: int) -> Hypernetwork:
    """One that gives every site an offset of 0."""
    random = generator(seed, "hypernetwork")
    return Hypernetwork(
        inner=random.normal(0, EMBEDDING**-0.5, (EMBEDDING, _HIDDEN)).astype(np.float32),
        bias=np.zeros(_HIDDEN, np.float32),
        outer=random.normal(0, _OUTER_START, (_HIDDEN, EMBEDDING)).astype(np.float32),
        head=np.zeros((EMBEDDING, outputs), np.float32),
    )


def initial_embeddings(seed: int, names: tuple[str, ...], size: int = EMBEDDING) -> np.ndarray:
    embeddings = [generator(seed, "embedding", name).normal(size=size) for name in names]
    return np.array(embeddings, np.float32)


def offsets(network: Hypernetwork, embeddings: np.ndarray) -> np.ndarray:
    by_site: np.ndarray = (
        _basis(embeddings, network.inner, network.bias, network.outer) @ network.head
    )
    return by_site


def noise_level(residuals: np.ndarray) -> float:
    """About the largest singular value of `residuals` (sites, weights), were they noise alone.

    For noise of one variance that is the length of a row plus the length of a column. Here the
    columns differ, so each counts in proportion to its squared length.
    """
    squares = residuals.astype(np.float64) ** 2
    of_a_site, by_weight = squares.sum(axis=1).mean(), squares.sum(axis=0)
    of_a_weight = (by_weight**2).sum() / (by_weight.sum() + 1e-30)
    return float(np.sqrt(of_a_site) + np.sqrt(of_a_weight)) + 1e-6


def fit(
    network: Hypernetwork,
    embeddings: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    rate: float,
    *,
    frozen: bool = False,
) -> tuple[Hypernetwork, np.ndarray]:
    """One alternation: gradient steps on the embeddings and the basis, then the head exactly.

    With `frozen`, only the embeddings move.
    """
    head, ridge = network.head, penalty * np.eye(EMBEDDING, dtype=np.float32)
    start = embeddings, network.inner, network.bias, network.outer
    # With the head fixed, the loss needs only these two products, whatever the model's size.
    gradient = partial(basis_gradient, head @ head.T + ridge, targets @ head.T)
    moved = minimise_by_adamax(gradient, start, partial(_rates, rate, frozen), _STEPS)
    embeddings, inner, bias, outer = moved
    if not frozen:
        basis = _basis(embeddings, inner, bias, outer)
        head = np.linalg.solve(basis.T @ basis + ridge, basis.T @ targets)
    return Hypernetwork(inner, bias, outer, head), embeddings


def _basis(
    embeddings: np.ndarray, inner: np.ndarray, bias: np.ndarray, outer: np.ndarray
) -> np.ndarray:
    basis: np.ndarray = embeddings + np.tanh(embeddings @ inner + bias) @ outer
    return basis


def basis_gradient(head_gram: np.ndarray, projected: np.ndarray, parameters: Arrays) -> Arrays:
    """Of Σ basis · (basis @ head_gram / 2 − projected), plus the decay of `outer`."""
    embeddings, inner, bias, outer = parameters
    hidden = np.tanh(embeddings @ inner + bias)
    by_basis = (embeddings + hidden @ outer) @ head_gram - projected
    by_unit = by_basis @ outer.T * (1 - hidden * hidden)
    return (
        by_basis + by_unit @ inner.T,
        embeddings.T @ by_unit,
        by_unit.sum(axis=0),
        hidden.T @ by_basis + 2 * _OUTER_DECAY * outer,
    )


def _rates(rate: float, frozen: bool, done: int) -> tuple[float, ...]:
    of_embeddings = rate * (1 - done / _STEPS)
    # All the hidden units move the basis together, so each takes its share of a step.
    of_layers = 0 if frozen else of_embeddings / _HIDDEN
    return of_embeddings, of_layers, of_layers, of_layers
