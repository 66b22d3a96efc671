"""The local steps of the FHN paper: gradient descent–ascent on the Lagrangian, batch by batch.

    weights ← an Adam step down   loss + Σ λ · violation
    λ       ← λ + ascent · violation, kept to λ ≥ 0 and Σ λ ≤ 1/ε

The constraint is on mean scores, as published, so it does not bind hard decisions exactly. A
batch's rates are scaled by the site's full counts, so a group that a batch misses is not read as
having a rate of 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evenhand.learning.learner import Learner
from evenhand.models import network
from evenhand.models.losses import Loss
from evenhand.runtime.compiling import compiled_for_each, on_device, pick
from evenhand.solvers.adam import Moments, adam_step


class SoftConstraints(NamedTuple):
    """Each field is stacked by site, and padded to the most strata and rates at any."""

    first_row: jax.Array
    rows: jax.Array
    threshold: jax.Array
    slope: jax.Array  # (strata, rates): what a mean score of 1 in the stratum adds to the rate
    intercept: jax.Array  # (rates,), like the next two
    scale: jax.Array
    slack: jax.Array
    is_pair: jax.Array  # (rates, rates)
    most_multipliers: jax.Array  # 1/ε


class SoftProblem(NamedTuple):
    inputs: network.Inputs
    label: jax.Array
    weight: jax.Array
    stratum: jax.Array
    by_site: SoftConstraints


class StepSettings(NamedTuple):
    steps: int
    batch_size: int
    rate: float
    ascent: float
    weight_decay: float
    loss: Loss


class _Batch(NamedTuple):
    slot: jax.Array
    value: jax.Array
    label: jax.Array
    weight: jax.Array
    slope: jax.Array  # (rows, rates): what a score of 1 for the row adds to the rate


class _Iterate(NamedTuple):
    weights: jax.Array
    moments: Moments
    multipliers: jax.Array  # (higher rate, lower rate)
    number: jax.Array  # of the next step, from 1


def soft_problem(learner: Learner) -> SoftProblem:
    sites = learner.sites
    enforced = {
        position: constraints
        for position, constraints in enumerate(learner.problem.constraints)
        if constraints and learner.mitigation_at(position).meets_tolerance
    }
    strata = max((constraints.strata for constraints in enforced.values()), default=1)
    rates = max((len(constraints.family) for constraints in enforced.values()), default=1)
    stratum = np.zeros(len(sites.site), np.int32)
    slope, is_pair = np.zeros((len(sites), strata, rates)), np.zeros((len(sites), rates, rates))
    intercept, scale, slack = np.zeros((3, len(sites), rates))
    most_multipliers = np.ones(len(sites))

    for at, constraints in enforced.items():
        rows, family = constraints.denominator.intercept, constraints.family
        stratum[sites.spans[at]] = constraints.stratum
        nonzero = constraints.numerator.nonzero_slopes()
        per_row = nonzero.slope / rows[nonzero.rate]
        slope[at, nonzero.stratum, nonzero.rate] = per_row * sites.sizes[at]
        intercept[at, : len(family)] = constraints.numerator.intercept / rows
        scale[at, : len(family)] = constraints.scale[family]
        slack[at, : len(family)] = constraints.slack[family]
        is_pair[at][constraints.pairs()] = 1
        tightest = (constraints.slack + 1 - constraints.scale).min()
        most_multipliers[at] = 1 / max(tightest, 1e-6)

    thresholds = learner.problem.fixed_thresholds
    tables = [slope, intercept, scale, slack, is_pair, most_multipliers]
    by_site = SoftConstraints._make([sites.starts, sites.sizes, thresholds, *tables])
    inputs = learner.steps.inputs
    label = np.resize(sites.label.astype(np.float32), len(inputs.site))
    weight = np.ones(len(label)) if sites.weight is None else np.resize(sites.weight, len(label))
    stratum = np.resize(stratum, len(inputs.site))
    return on_device(
        SoftProblem._make([inputs, label, weight.astype(np.float32), stratum, by_site])
    )


@compiled_for_each("settings")
def descend_and_ascend(
    problem: SoftProblem,
    position: int,
    offset: int,
    weights: jax.Array,
    multipliers: jax.Array,
    settings: StepSettings,
) -> tuple[jax.Array, jax.Array]:
    """One site's next weights and multipliers. Its batches begin at row `offset`."""
    site = SoftConstraints._make(table[position] for table in problem.by_site)
    loss, size = settings.loss, settings.batch_size
    cycle = jax.lax.rem(offset + jnp.arange(settings.steps * size), site.rows)
    rows = site.first_row + cycle.reshape(settings.steps, size)
    weight = pick(problem.weight, rows)
    batches = _Batch(
        slot=pick(problem.inputs.slot, rows) - position * len(weights),
        value=pick(problem.inputs.value, rows),
        label=pick(problem.label, rows),
        weight=weight,
        slope=pick(site.slope, pick(problem.stratum, rows)) * weight[..., None] / size,
    )

    def step(last: _Iterate, batch: _Batch) -> tuple[_Iterate, None]:
        logits, to_weights = jax.vjp(
            lambda weights: network.logits_at_one_site(weights, batch.slot, batch.value),
            last.weights,
        )
        soft_decision = jax.nn.sigmoid(logits - site.threshold)

        by_rate = last.multipliers.sum(axis=1) * site.scale - last.multipliers.sum(axis=0)
        price = (batch.slope * by_rate).sum(axis=1) * soft_decision * (1 - soft_decision)
        (gradient,) = to_weights(batch.weight * loss.gradient(logits, batch.label) / size + price)
        gradient = gradient + settings.weight_decay * last.weights
        move, moments = adam_step(gradient, last.moments, last.number)

        rates = (batch.slope * soft_decision[:, None]).sum(axis=0) + site.intercept
        violation = (site.scale * rates - site.slack)[:, None] - rates
        ascended = jnp.maximum(last.multipliers + settings.ascent * violation, 0) * site.is_pair
        ascended *= site.most_multipliers / jnp.maximum(ascended.sum(), site.most_multipliers)
        moved = last.weights - settings.rate * move
        return _Iterate(moved, moments, ascended, last.number + 1), None

    zeros = jnp.zeros_like(weights)
    first = _Iterate(weights, Moments(zeros, zeros), multipliers, jnp.ones(()))
    final, _ = jax.lax.scan(step, first, batches)
    return final.weights, final.multipliers
