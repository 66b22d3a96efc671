"""One round of local steps at every stacked site, as one compiled loop.

This is where a model, a loss and a solver meet. Each site minimises, over its own rows,

    Σ sample weight · loss(logit, target) + penalty(weights)

Each weight's step is divided by its curvature (Jacobi preconditioning), which lets rare categories
keep up with common ones.
"""

from typing import NamedTuple

import jax
import numpy as np

from evenhand.mitigations.problem import Samples, TrainingProblem
from evenhand.models import network
from evenhand.models.losses import Loss
from evenhand.models.penalties import Penalty, Regularisation, Strengths
from evenhand.runtime.compiling import compiled, compiled_for_each, on_device, pick, shared_length
from evenhand.runtime.randomness import draw
from evenhand.solvers import momentum
from evenhand.solvers.batches import Batches, batch_sizes

# One row of a batch stands for many. This much of their number is added to each curvature, so that
# a rare slot does not leap whenever its row is drawn.
_DAMPING = 0.25


class _Objective(NamedTuple):
    inputs: network.Inputs
    target: jax.Array
    sample_weight: jax.Array
    strengths: Strengths
    anchor: jax.Array
    proximal_strength: jax.Array


class LocalSteps:
    """Holds the rows where the compiled loop can reach them. Weights are stacked by site."""

    def __init__(
        self,
        problem: TrainingProblem,
        loss: Loss,
        batch_size: int | None = None,
        shifts: np.ndarray | None = None,
    ) -> None:
        """`shifts` are taken off the features, by site and group."""
        sites, model = problem.sites, problem.model
        self._sites, self._loss, self._strengths = sites, loss, Strengths.of(model)
        self._length = shared_length(len(sites.site))
        slot, value = network.entries(model, sites.stacked_design(), sites.site, self._length)
        site = self._padded(sites.site, np.int32)
        group = None if shifts is None else self._padded(sites.site_and_group(), np.int32)
        self.inputs = on_device(network.Inputs._make([slot, value, site, group, shifts]))
        sizes = batch_sizes(sites.sizes, batch_size)
        self._batches = Batches.of(sites.sizes, sizes)
        self._damping = (sites.sizes / sizes).astype(np.float32) * _DAMPING

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Of every stacked row, under its own site's weights."""
        return np.asarray(_logits(weights, self.inputs))[: len(self._sites.site)]

    def run(
        self,
        weights: np.ndarray,
        samples: Samples,
        regularisation: Regularisation,
        *,
        steps: int,
        rate: float,
        round_: int,
    ) -> np.ndarray:
        """`round_` picks the row at which each site's batches begin."""
        sites = self._sites
        offsets = draw(sites.random_keys, round_) % sites.sizes.astype(np.uint64)
        objective = _Objective._make(
            [
                self.inputs,
                self._padded(samples.target, np.float32),
                self._padded(samples.weight, np.float32),
                self._strengths.times(regularisation.share),
                regularisation.anchor,
                np.full(len(sites), regularisation.proximal_strength, np.float32),
            ]
        )
        trained = _minimise(
            weights,
            objective,
            self._batches,
            offsets.astype(np.int32),
            self._damping,
            steps,
            rate,
            loss=self._loss,
        )
        return np.asarray(trained)

    def _padded(self, values: np.ndarray, dtype: type) -> np.ndarray:
        padded: np.ndarray = np.zeros((self._length, *values.shape[1:]), dtype)
        padded[: len(values)] = values
        return padded


_logits = compiled(network.logits)


@compiled_for_each("loss")
def _minimise(
    start: jax.Array,
    objective: _Objective,
    batches: Batches,
    offsets: jax.Array,
    damping: jax.Array,
    steps: int,
    rate: float,
    *,
    loss: Loss,
) -> jax.Array:
    inputs, target, sample_weight = objective.inputs, objective.target, objective.sample_weight
    penalty = Penalty(objective.strengths, objective.anchor, objective.proximal_strength)

    def gradient(weights: jax.Array, rows: jax.Array) -> jax.Array:
        batch = inputs.take(rows, batches.site)
        logits, to_weights = jax.vjp(lambda weights: network.logits(weights, batch), weights)
        counts_as = batches.scale * pick(sample_weight, rows)
        (of_loss,) = to_weights((counts_as * loss.gradient(logits, pick(target, rows)).T).T)
        return penalty.add_gradient(of_loss, weights)

    by_row = (sample_weight * loss.curvature(network.logits(start, inputs), target).T).T
    curvature = (network.curvature(start, inputs, by_row).T + damping).T
    # A row's entries move its logit together, so each may take only its share of a full step.
    entries = inputs.slot.shape[1]
    step_size = rate / penalty.add_curvature(entries * curvature)
    return momentum.descend(gradient, start, step_size, batches, offsets, steps)
