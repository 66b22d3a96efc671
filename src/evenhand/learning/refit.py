"""A site's own estimate of its model with no constraints, from weights that constraints shaped.

Training on without constraints does not get there. The proximal term keeps what all the sites'
constraints put into the federation's weights, and without it a small site overfits. But constraints
move the weights mostly in one direction, and a site has the rows to tell how far to go back along
that one.
"""

import numpy as np

from evenhand.learning.finish import fine_tune, near
from evenhand.learning.learner import Learner, MitigationStates
from evenhand.models.losses import Loss
from evenhand.models.penalties import Regularisation

_ROUNDS = 6  # enough to show a direction, which is all that is taken from them
_LOOSE_PROXIMAL = 5.0  # a fifth of the usual, so that the two trainings can move apart
_RIDGE = 4.0  # A move is 0 ± 0.5 logits until the rows say otherwise.


def refit(
    mitigated: Learner, plain: Learner, anchor: np.ndarray, states: MitigationStates
) -> np.ndarray:
    """`mitigated` holds the sites under their mitigations, and `plain` the same sites with none."""
    loose = Regularisation(anchor, _LOOSE_PROXIMAL, share=0)
    unconstrained = fine_tune(plain, anchor, loose, {}, _ROUNDS)
    constrained = fine_tune(mitigated, anchor, loose, states, _ROUNDS)
    directions = [
        unconstrained - constrained,
        np.broadcast_to(plain.model.bias_direction(), anchor.shape),
    ]

    logits = plain.logits(anchor)
    effects = np.column_stack([plain.logits(anchor + each) - logits for each in directions])
    by_site = np.stack(directions, axis=-1)
    restored, weight = anchor.copy(), plain.problem.samples().weight
    for position, rows in enumerate(plain.sites.spans):
        label = plain.sites.label[rows]
        lengths = _best_lengths(plain.loss, logits[rows], effects[rows], label, weight[rows])
        restored[position] += by_site[position] @ lengths
    return fine_tune(plain, restored, near(restored), {}, _ROUNDS)


def _best_lengths(
    loss: Loss, logits: np.ndarray, effects: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Ridge-penalised regression on each direction's effect, with `logits` as an offset."""
    from scipy.optimize import minimize

    scale = np.sqrt(np.mean(effects**2, axis=0, dtype=np.float64)) + 1e-6
    effects = effects / scale

    def objective_and_gradient(lengths: np.ndarray) -> tuple[float, np.ndarray]:
        moved = logits + effects @ lengths
        objective = (weight * loss.value(moved, label)).sum() + _RIDGE / 2 * lengths @ lengths
        return objective, weight * loss.gradient(moved, label) @ effects + _RIDGE * lengths

    best: np.ndarray = minimize(objective_and_gradient, np.zeros(len(scale)), jac=True).x / scale
    return best
