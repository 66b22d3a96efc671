"""The penalties on each site's weights w. Δ is the step from one slot to the next.

    share · [ Σ ridge/2 · w²                              ridge
            + Σ smoothing · c²/2 · log(1 + (Δw / c)²) ]   Cauchy penalty on a curve's steps
    + μ/2 · [ Σ proximal · (w − anchor)²                  proximal term, as in FedProx
            + Σ step_proximal · (Δw − Δanchor)² ]

Each term sets its own strengths. The anchor is what the federation has learned for the site.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenhand.models.model import Model
from evenhand.models.parameters import BIAS_ROW, DIRECT_UNIT
from evenhand.models.terms.base import RIDGE, TermPenalties

if TYPE_CHECKING:  # A run that compiles no step does not wait for JAX to load.
    import jax

_CAUCHY_SCALE = 0.3  # c, in logits. A larger step is taken as real, and is hardly smoothed.
_BIAS_RIDGE = 0.05  # next to none, since a rare label needs a large bias
_MOST_BIAS_PROXIMAL = 1.0  # Sites differ most in their base rates, so the bias is left nearly free.


class Regularisation(NamedTuple):
    """What a method chooses of the penalties."""

    anchor: np.ndarray  # weights, stacked by site
    proximal_strength: float  # μ
    # Each site's share of the ridge and the smoothing, which a federation bears only once.
    share: float


class Strengths(NamedTuple):
    """Every term's `TermPenalties`, laid out like the weights."""

    ridge: np.ndarray
    smoothing: np.ndarray
    proximal: np.ndarray
    step_proximal: np.ndarray

    @classmethod
    def of(cls, model: Model) -> Strengths:
        rows, units = model.weights_shape[-2:]
        by_row = TermPenalties.ridge_only(rows)
        for term, slots in zip(model.terms, model.term_slots, strict=True):
            for whole, of_term in zip(by_row, term.penalties(), strict=True):
                whole[slots] = of_term
        ridge = np.full((rows, units), RIDGE, np.float32)
        ridge[:, DIRECT_UNIT] = by_row.ridge
        ridge[BIAS_ROW] = _BIAS_RIDGE
        return cls(
            ridge,
            by_row.smoothing[:, None],
            by_row.proximal[:, None],
            by_row.step_proximal[:, None],
        )

    def times(self, share: float) -> Strengths:
        return self._replace(ridge=self.ridge * share, smoothing=self.smoothing * share)


class Penalty:
    """The equation above, inside a compiled step. Weights are stacked by site."""

    def __init__(
        self, strengths: Strengths, anchor: jax.Array, proximal_strength: jax.Array
    ) -> None:
        """`proximal_strength` is by site."""
        self._ridge, self._smoothing = strengths.ridge, strengths.smoothing
        self._anchor, self._anchor_steps = anchor, _steps(anchor)
        jnp = proximal_strength.__array_namespace__()
        by_site, rows = proximal_strength.reshape(-1, *[1] * (anchor.ndim - 1)), anchor.shape[-2]
        is_bias = (jnp.arange(rows) == rows + BIAS_ROW)[:, None]
        on_bias = jnp.minimum(by_site, _MOST_BIAS_PROXIMAL)
        self._proximal = jnp.where(is_bias, on_bias, by_site * strengths.proximal)
        self._step_proximal = by_site * strengths.step_proximal

    def add_gradient(self, gradient: jax.Array, weights: jax.Array) -> jax.Array:
        steps = _steps(weights)
        cauchy = self._smoothing * steps / (1 + (steps / _CAUCHY_SCALE) ** 2)
        by_step = cauchy + self._step_proximal * (steps - self._anchor_steps)
        total: jax.Array = (
            gradient
            + self._proximal * (weights - self._anchor)
            + self._ridge * weights
            # A weight is in two steps: to the next slot, and from the one before.
            + by_step
            - _from_slot_before(by_step)
        )
        return total

    def add_curvature(self, curvature: jax.Array) -> jax.Array:
        """With room to spare, so that momentum cannot overshoot along a penalty."""
        by_step = 8 * self._smoothing + 2 * self._step_proximal
        total: jax.Array = (
            curvature + 2 * (self._proximal + self._ridge) + by_step + _from_slot_before(by_step)
        )
        return total


def _steps(weights: jax.Array) -> jax.Array:
    return weights - _rolled(weights, -1)


def _from_slot_before(values: jax.Array) -> jax.Array:
    return _rolled(values, 1)


def _rolled(values: jax.Array, slots: int) -> jax.Array:
    rolled: jax.Array = values.__array_namespace__().roll(values, slots, axis=-2)
    return rolled
