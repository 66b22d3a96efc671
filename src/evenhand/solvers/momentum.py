"""Local steps at every site of a cohort, as one compiled loop.

Each site minimises, over its own rows,

    Σ importance · logloss(target) + pull/2 · ‖weights − anchor‖² + prior share · prior(weights)

Every mitigation acts through the rows' importance and target, so this is the only loop they need.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.learning.cohort import Cohort
from evenhand.models.model import BIAS, OUTPUT, first_layer, logit, pick
from evenhand.runtime.compiling import compiled, on_device
from evenhand.runtime.randomness import draw

_MOMENTUM = 0.85
_BATCHES_PER_EPOCH = 12
_SMALLEST_BATCH = 16
_DAMPING = 0.25
_KINK = 0.3  # A curve that rises more than this between knots is let go: the step is real.
_BIAS_PULL = 1.0  # Sites differ most in their base rates.


class Lesson(NamedTuple):
    """What each row of a cohort teaches."""

    target: np.ndarray
    importance: np.ndarray


class Prior(NamedTuple):
    anchor: np.ndarray  # (sites, *weights)
    pull: np.ndarray  # (sites,)
    share: float  # of the architecture's prior, which the federation as a whole bears once


class EncodedRows(NamedTuple):
    slot: jax.Array
    value: jax.Array
    site: jax.Array
    # Only `fairrep` has these: each row's place in `shifts`, and what is taken off its features.
    group: jax.Array | None
    shifts: jax.Array | None  # (sites, groups + 1, slots)


class _Batches(NamedTuple):
    """One entry for each place in a batch, through all sites."""

    site: jax.Array
    rank: jax.Array
    start: jax.Array
    size: jax.Array
    batch: jax.Array
    scale: jax.Array  # rows that the place stands for; 0 for padding


class Descent:
    def __init__(
        self, cohort: Cohort, batch_size: int | None = None, shifts: np.ndarray | None = None
    ) -> None:
        self._cohort = cohort
        self._length = _rounded_up(len(cohort.site))
        group = None if shifts is None else self._padded(cohort.cell // 2, np.int32)
        site = self._padded(cohort.site, np.int32)
        self.rows = EncodedRows(*on_device((*cohort.entries(self._length), site, group, shifts)))
        sizes = cohort.sizes
        default = np.maximum(-(-sizes // _BATCHES_PER_EPOCH), _SMALLEST_BATCH)
        batch = np.minimum(batch_size or default, sizes)
        self._stands_for = (sizes / batch).astype(np.float32)
        self._batches = on_device(_lay_out(cohort, batch))

    def logits(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(_all_logits(weights, self.rows))[: len(self._cohort.site)]

    def run(
        self, weights: np.ndarray, lesson: Lesson, prior: Prior, steps: int, rate: float, turn: int
    ) -> np.ndarray:
        """Takes `steps` steps and returns the mean of the later half. `turn` picks the batches."""
        cohort, architecture = self._cohort, self._cohort.architecture
        offsets = (draw(cohort.keys, turn) % cohort.sizes.astype(np.uint64)).astype(np.int32)
        pull = prior.pull.astype(np.float32)
        target, importance = (self._padded(values, np.float32) for values in lesson)
        return np.asarray(
            _descend(
                weights,
                self.rows,
                self._batches,
                offsets,
                target,
                importance,
                prior.anchor,
                pull,
                architecture.ridge * prior.share,
                architecture.smoothness * prior.share,
                architecture.grip,
                architecture.rigidity,
                self._stands_for * _DAMPING,
                steps,
                rate,
            )
        )

    def _padded(self, values: np.ndarray, dtype: type) -> np.ndarray:
        padded: np.ndarray = np.zeros(self._length, dtype)
        padded[: len(values)] = values
        return padded


def _rounded_up(count: int) -> int:
    """By at most a quarter, so that runs of similar size share compiled code."""
    step = 1 << max(count.bit_length() - 3, 0)
    return -(-count // step) * step


def _lay_out(cohort: Cohort, batch: np.ndarray) -> _Batches:
    site = np.repeat(np.arange(len(cohort)), batch)
    rank = np.arange(len(site)) - (np.cumsum(batch) - batch)[site]
    padding = (0, _rounded_up(len(site)) - len(site))
    scale = np.pad((cohort.sizes / batch)[site], padding).astype(np.float32)
    site, rank = np.pad(site, padding), np.pad(rank, padding)
    columns = (site, rank, cohort.starts[site], cohort.sizes[site], batch[site])
    return _Batches._make([*(column.astype(np.int32) for column in columns), scale])


def _first(weights: jax.Array, rows: EncodedRows) -> jax.Array:
    first = first_layer(weights, rows.slot, rows.value)
    if rows.shifts is None or rows.group is None:
        return first
    removed = (rows.shifts @ weights).reshape(-1, weights.shape[-1])
    return first - pick(removed, rows.group)


def _logits(weights: jax.Array, rows: EncodedRows) -> jax.Array:
    return logit(_first(weights, rows), pick(weights[:, OUTPUT], rows.site))


_all_logits = compiled(_logits)


def _curvature(
    weights: jax.Array, rows: EncodedRows, target: jax.Array, importance: jax.Array
) -> jax.Array:
    """About the diagonal of the loss's Hessian. Dividing by it lets rare categories keep up."""
    sites, slots, columns = weights.shape
    first = _first(weights, rows)
    chance = jax.nn.sigmoid(logit(first, pick(weights[:, OUTPUT], rows.site)))
    # The squared error keeps steps short where the model is confident and wrong.
    bend = importance * ((chance * (1 - chance) + (chance - target) ** 2) / 2 + 0.01)
    linear = (
        jnp.zeros(sites * slots)
        .at[rows.slot]
        .add(bend[:, None] * rows.value**2, mode="promise_in_bounds", wrap_negative_indices=False)
        .reshape(sites, slots, 1)
    )
    if columns == 1:
        return linear
    reach = 0.5 + (weights[:, OUTPUT, 1:] ** 2).sum(axis=1) * 0.25
    activity = jax.ops.segment_sum(
        bend * (jnp.maximum(first[:, 1:], 0) ** 2).mean(axis=1), rows.site, sites
    )
    spread = max(1.0, columns / rows.slot.shape[1])
    curvature = linear * jnp.maximum(reach, 1)[:, None, None]
    return curvature.at[:, OUTPUT, 0].set(spread * activity + linear[:, BIAS, 0] * 0.1)


@compiled
def _descend(
    weights: jax.Array,
    rows: EncodedRows,
    batches: _Batches,
    offsets: jax.Array,
    target: jax.Array,
    importance: jax.Array,
    anchor: jax.Array,
    site_pull: jax.Array,
    ridge: jax.Array,
    smoothness: jax.Array,
    grip: jax.Array,
    rigidity: jax.Array,
    damping: jax.Array,
    steps: int,
    rate: float,
) -> jax.Array:
    is_bias = (jnp.arange(weights.shape[1]) == weights.shape[1] + BIAS)[:, None]
    site_pull = site_pull[:, None, None]
    pull = jnp.where(is_bias, jnp.minimum(site_pull, _BIAS_PULL), site_pull * grip)
    rigidity = site_pull * rigidity
    # A row's entries move its logit together, so each may take only its share of a full step.
    entries = rows.slot.shape[1]
    stiffness = entries * (_curvature(weights, rows, target, importance) + damping[:, None, None])
    links = 8 * smoothness + 2 * rigidity
    stride = rate / (stiffness + 2 * (pull + ridge) + links + jnp.roll(links, 1, axis=1))
    anchor_rise = anchor - jnp.roll(anchor, -1, axis=1)

    def batch_loss(weights: jax.Array, taken: jax.Array) -> jax.Array:
        group = None if rows.group is None else pick(rows.group, taken)
        index, value = pick(rows.slot, taken), pick(rows.value, taken)
        logits = _logits(weights, EncodedRows(index, value, batches.site, group, rows.shifts))
        error = jax.lax.stop_gradient(jax.nn.sigmoid(logits) - pick(target, taken))
        return (batches.scale * pick(importance, taken) * error * logits).sum()

    def step(count: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        weights, velocity, mean, place = state
        rise = weights - jnp.roll(weights, -1, axis=1)
        tension = smoothness * rise / (1 + (rise / _KINK) ** 2) + rigidity * (rise - anchor_rise)
        gradient = (
            jax.grad(batch_loss)(weights, batches.start + place)
            + pull * (weights - anchor)
            + ridge * weights
            + tension
            - jnp.roll(tension, 1, axis=1)
        )
        velocity = _MOMENTUM * velocity - stride * gradient
        weights = weights + velocity
        mean = mean + (weights - mean) / jnp.maximum(count - steps // 2 + 1, 1)
        return weights, velocity, mean, jax.lax.rem(place + batches.batch, batches.size)

    place = jax.lax.rem(pick(offsets, batches.site) + batches.rank, batches.size)
    return jax.lax.fori_loop(0, steps, step, (weights, jnp.zeros_like(weights), weights, place))[2]
