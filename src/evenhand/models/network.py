"""`Model.apply` in JAX, on packed weights and for many sites at once, so that it has gradients.

It reads only the shapes of its arrays. So all models of one size share their compiled code.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.encoding.design import Design
from evenhand.models.model import Model
from evenhand.models.parameters import BIAS_ROW, DIRECT_UNIT, HIDDEN_UNITS, OUTPUT_ROW
from evenhand.runtime.compiling import pick

_AXES_WITH_CLASSES = 4  # sites, classes, rows and units


class Inputs(NamedTuple):
    """Rows of any number of sites. Slots are counted through all the sites' weights."""

    slot: jax.Array  # (rows, entries); the last entry is the bias
    value: jax.Array
    site: jax.Array
    # Where features are shifted by group: each row's place among all the sites' groups,
    group: jax.Array | None = None
    shifts: jax.Array | None = None  # and (sites, groups, rows of the weights): what is taken off

    def take(self, rows: jax.Array, site: jax.Array) -> "Inputs":
        """`site` is that of each of the `rows`."""
        group = None if self.group is None else pick(self.group, rows)
        return Inputs(pick(self.slot, rows), pick(self.value, rows), site, group, self.shifts)


def entries(model: Model, encoded: Design, site: np.ndarray, length: int) -> Design:
    """The `slot` and `value` of `Inputs`: these rows, then empty ones up to `length`."""
    design, weight_rows = model.design(encoded), model.weights_shape[-2]
    rows, width = design.index.shape
    slot = np.zeros((length, width + 1), np.int32)
    value = np.zeros((length, width + 1), np.float32)
    slot[:rows, :-1], value[:rows, :-1] = design
    slot[:rows, -1], value[:rows, -1] = weight_rows + BIAS_ROW, 1
    slot[:rows] += site[:, None] * weight_rows
    return Design(slot, value)


def logits(weights: jax.Array, inputs: Inputs) -> jax.Array:
    """`weights` are stacked by site. With classes, the logits are (rows, classes)."""
    if weights.ndim == _AXES_WITH_CLASSES:
        return jax.vmap(logits, in_axes=(1, None), out_axes=1)(weights, inputs)
    return _combine(_units(weights, inputs), pick(weights[:, OUTPUT_ROW], inputs.site))


def logits_at_one_site(weights: jax.Array, slot: jax.Array, value: jax.Array) -> jax.Array:
    """`slot` counts from the start of this site's weights."""
    return _combine(_sum_entries(weights, slot, value), weights[OUTPUT_ROW])


def curvature(weights: jax.Array, inputs: Inputs, by_row: jax.Array) -> jax.Array:
    """About the diagonal of the Gauss–Newton matrix, Σ by_row · (∂ logit / ∂ weight)².

    It is exact for an additive model. With hidden units, one figure serves all the units of a slot.
    """
    if weights.ndim == _AXES_WITH_CLASSES:
        return jax.vmap(curvature, in_axes=(1, None, 1), out_axes=1)(weights, inputs, by_row)
    sites, weight_rows, units = weights.shape
    by_entry = by_row[:, None] * inputs.value**2
    direct = (
        jnp.zeros(sites * weight_rows)
        .at[inputs.slot]
        .add(by_entry, mode="promise_in_bounds", wrap_negative_indices=False)
        .reshape(sites, weight_rows, 1)
    )
    if units == 1:
        return direct

    # A slot also reaches the logit through each active hidden unit, times its output weight.
    gain = 0.5 + (weights[:, OUTPUT_ROW, HIDDEN_UNITS] ** 2).sum(axis=1) * 0.25
    of_slots = direct * jnp.maximum(gain, 1)[:, None, None]

    # The output weights move a logit together, by their units' activations.
    activations = jnp.maximum(_units(weights, inputs)[:, HIDDEN_UNITS], 0)
    activity = jax.ops.segment_sum(by_row * (activations**2).mean(axis=1), inputs.site, sites)
    units_for_each_entry = max(1.0, units / inputs.slot.shape[1])
    floor = direct[:, BIAS_ROW, 0] * 0.1  # for when no unit is active
    return of_slots.at[:, OUTPUT_ROW, 0].set(units_for_each_entry * activity + floor)


def _units(weights: jax.Array, inputs: Inputs) -> jax.Array:
    units = _sum_entries(weights, inputs.slot, inputs.value)
    if inputs.shifts is None or inputs.group is None:
        return units
    by_group = (inputs.shifts @ weights).reshape(-1, weights.shape[-1])
    return units - pick(by_group, inputs.group)


def _sum_entries(weights: jax.Array, slot: jax.Array, value: jax.Array) -> jax.Array:
    by_slot = weights.reshape(-1, weights.shape[-1])
    return (pick(by_slot, slot) * value[..., None]).sum(axis=-2)


def _combine(units: jax.Array, output: jax.Array) -> jax.Array:
    activations = jnp.maximum(units[:, HIDDEN_UNITS], 0)
    return units[:, DIRECT_UNIT] + (activations * output[..., HIDDEN_UNITS]).sum(axis=1)
