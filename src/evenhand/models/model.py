"""The three models as one array of weights, and what is believed of them before any row is seen.

A site's weights are shaped (slots, 1 + hidden). There is a row for each slot of the encoding, then
unused rows, then the bias, then the hidden units' output weights. Column 0 adds straight to the
logit, and the other columns feed the hidden units, which only `mlp` has.
"""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.encoding.features import CurveFeature, Encoding
from evenhand.errors import EvenhandError
from evenhand.models.fitted import FittedModel
from evenhand.runtime.randomness import generator

BIAS = -2
OUTPUT = -1

# Precisions of the Gaussian prior, in logits.
_RIDGE = 2.0
_CURVE_RIDGE = 0.1
_BIAS_RIDGE = 0.05
_SMOOTHNESS_PER_KNOT = 0.3
_GRIPPED_KNOTS, _RIGIDITY_PER_KNOT = 10, 0.04
_SLOT_MULTIPLE = 32  # Encodings of nearly the same width share compiled code.


@dataclass(frozen=True)
class Architecture:
    encoding: Encoding
    hidden: int

    @cached_property
    def shape(self) -> tuple[int, int]:
        return -(-(self.encoding.width + 2) // _SLOT_MULTIPLE) * _SLOT_MULTIPLE, 1 + self.hidden

    @cached_property
    def ridge(self) -> np.ndarray:
        """How firmly each weight is held to zero."""
        ridge = np.full(self.shape, _RIDGE, np.float32)
        for curve in self._curves():
            ridge[curve.start : curve.start + len(curve.knots), 0] = _CURVE_RIDGE
        ridge[BIAS] = _BIAS_RIDGE
        return ridge

    @cached_property
    def smoothness(self) -> np.ndarray:
        """How firmly each slot is held to the next. Only a curve's neighbouring knots are."""
        return _SMOOTHNESS_PER_KNOT * self._links()

    @cached_property
    def grip(self) -> np.ndarray:
        """The share of a site's pull that each slot bears. A fine curve's knots share it out."""
        grip = np.ones((self.shape[0], 1), np.float32)
        for curve in self._curves():
            knots = len(curve.knots)
            grip[curve.start : curve.start + knots] = min(1, _GRIPPED_KNOTS / knots)
        return grip

    @cached_property
    def rigidity(self) -> np.ndarray:
        """The share of that pull on each rise, so a site may bend a curve but not crumple it."""
        return _RIGIDITY_PER_KNOT * self._links()

    def initial_weights(self, seed: int) -> np.ndarray:
        weights = np.zeros(self.shape, np.float32)
        random = generator(seed, "initial weights")
        scale = 1 / np.sqrt(max(len(self.encoding.features), 1))
        width = self.encoding.width
        weights[:width, 1:] = random.normal(0, scale, (width, self.hidden))
        weights[OUTPUT, 1:] = np.resize([1, -1], self.hidden) / np.sqrt(max(self.hidden, 1))
        return weights

    def scorer(
        self, weights: np.ndarray, threshold: float, groups: tuple[str, ...], offsets: np.ndarray
    ) -> FittedModel:
        table = weights[: self.encoding.width]
        return FittedModel(
            table, weights[BIAS], weights[OUTPUT, 1:], float(threshold), groups, offsets
        )

    def _links(self) -> np.ndarray:
        """At each slot that has a next knot, the number of knots in its curve."""
        links = np.zeros((self.shape[0], 1), np.float32)
        for curve in self._curves():
            links[curve.start : curve.start + len(curve.knots) - 1] = len(curve.knots)
        return links

    def _curves(self) -> list[CurveFeature]:
        return [f for f in self.encoding.features if isinstance(f, CurveFeature)]


def check_finite(weights: np.ndarray) -> None:
    if not np.isfinite(weights).all():
        raise EvenhandError("Training diverged. Lower the rates under [training], or remove them.")


def pick(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]`, without the bounds checks that would double its cost."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def first_layer(weights: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """`index` counts slots through all the sites of `weights`, and includes the bias."""
    slots = weights.reshape(-1, weights.shape[-1])
    return (pick(slots, index) * value[..., None]).sum(axis=-2)


def logit(first: jax.Array, output: jax.Array) -> jax.Array:
    return first[:, 0] + (jnp.maximum(first[:, 1:], 0) * output[..., 1:]).sum(axis=1)
