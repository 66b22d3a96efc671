"""The local steps of the FHN paper: descent on the weights and ascent on λ, batch by batch.

The constraint is on mean probabilities, as published, so it does not bind hard decisions exactly.
A batch's rates are scaled by the site's full counts, so a group that a batch misses is not read as
having a rate of 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.constraints.operating_point import fixed_threshold
from evenhand.learning.learner import Learner
from evenhand.models.model import OUTPUT, first_layer, logit, pick
from evenhand.runtime.compiling import compiled_for_each, on_device
from evenhand.solvers.adam import adam_step
from evenhand.solvers.momentum import EncodedRows


class SoftProblem(NamedTuple):
    """Rows end to end, then tables by site, padded to the most cells and rates at any."""

    rows: EncodedRows
    label: jax.Array
    cell: jax.Array
    start: jax.Array
    size: jax.Array
    threshold: jax.Array
    slope: jax.Array  # (sites, cells, rates)
    intercept: jax.Array
    scale: jax.Array
    slack: jax.Array
    paired: jax.Array  # (sites, rates, rates)
    budget: jax.Array  # the bound 1/ε on ‖λ‖₁


def soft_problem(learner: Learner) -> SoftProblem:
    cohort, sites = learner.cohort, len(learner.cohort)
    enforced = {
        i: own
        for i, own in enumerate(learner.constraints)
        if own and learner.mitigations[i] == "lagrangian"
    }
    cells = max((len(own.cell_size) for own in enforced.values()), default=1)
    rates = max((len(own.family) for own in enforced.values()), default=1)
    cell = np.zeros(len(cohort.site), np.int32)
    slope, paired = np.zeros((sites, cells, rates)), np.zeros((sites, rates, rates))
    intercept, scale, slack = np.zeros((3, sites, rates))
    budget = np.ones(sites)
    for i, own in enforced.items():
        rows, used = own.denominator.intercept, slice(len(own.family))
        cell[cohort.spans[i]] = own.cell
        term_cell, term_rate, term_slope = own.numerator.terms()
        slope[i, term_cell, term_rate] = term_slope / rows[term_rate] * cohort.sizes[i]
        intercept[i, used] = own.numerator.intercept / rows
        scale[i, used], slack[i, used] = own.scale[own.family], own.slack[own.family]
        paired[i][own.pairs()] = 1
        budget[i] = 1 / max((own.slack + 1 - own.scale).min(), 1e-6)
    encoded = learner.descent.rows
    by_row = [np.resize(a, len(encoded.site)) for a in (cohort.label.astype(np.float32), cell)]
    threshold = np.array([fixed_threshold(site) for site in cohort.sites])
    tables = cohort.starts, cohort.sizes, threshold, slope, intercept, scale, slack, paired, budget
    return SoftProblem(encoded, *on_device((*by_row, *tables)))


@compiled_for_each("steps", "batch", "rate", "ascent", "decay")
def descend_and_ascend(
    problem: SoftProblem,
    site: int,
    offset: int,
    weights: jax.Array,
    multipliers: jax.Array,
    *,
    steps: int,
    batch: int,
    rate: float,
    ascent: float,
    decay: float,
) -> tuple[jax.Array, jax.Array]:
    start, size, threshold, slope, intercept, scale, slack, paired, budget = (
        table[site] for table in problem[3:]
    )
    taken = start + jax.lax.rem(offset + jnp.arange(steps * batch), size).reshape(steps, batch)
    batches = (
        pick(problem.rows.slot, taken) - site * len(weights),
        pick(problem.rows.value, taken),
        pick(problem.label, taken),
        pick(slope, pick(problem.cell, taken)) / batch,
    )

    def step(state: tuple[jax.Array, ...], rows: tuple[jax.Array, ...]) -> tuple[tuple, None]:
        weights, first, second, multipliers, count = state
        slot, value, label, share = rows
        logits, backward = jax.vjp(lambda w: logit(first_layer(w, slot, value), w[OUTPUT]), weights)
        chance = jax.nn.sigmoid(logits - threshold)
        by_rate = multipliers.sum(axis=1) * scale - multipliers.sum(axis=0)
        price = (share * by_rate).sum(axis=1) * chance * (1 - chance)
        (gradient,) = backward((jax.nn.sigmoid(logits) - label) / batch + price)
        move, first, second = adam_step(gradient + decay * weights, first, second, count)

        rates = (share * chance[:, None]).sum(axis=0) + intercept
        violation = (scale * rates - slack)[:, None] - rates
        multipliers = jnp.maximum(multipliers + ascent * violation, 0) * paired
        multipliers *= budget / jnp.maximum(multipliers.sum(), budget)
        return (weights - rate * move, first, second, multipliers, count + 1), None

    zeros = jnp.zeros_like(weights)
    state, _ = jax.lax.scan(step, (weights, zeros, zeros, multipliers, jnp.ones(())), batches)
    return state[0], state[3]
