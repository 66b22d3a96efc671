"""A site's own estimate of its model with no constraints, from weights that constraints shaped.

Training on without constraints does not get there. The pull toward the federation's weights keeps
what all sites' constraints put into them, and with no pull a small site learns its rows by heart.
But constraints move the weights mostly in one direction, and a site has the rows to tell how far
to go back along that one.
"""

import numpy as np
from scipy.special import expit

from evenhand.learning.finish import near, settle
from evenhand.learning.learner import Learner, Steering, log_loss
from evenhand.models.model import BIAS
from evenhand.solvers.momentum import Prior

_ROUNDS = 6
_LOOSE_PULL = 5.0
_RIDGE = 4.0  # on each move, in logits


def refit(steered: Learner, plain: Learner, anchor: np.ndarray, steering: Steering) -> np.ndarray:
    """`steered` holds the sites under their mitigations, and `plain` the same sites with none."""
    loose = Prior(anchor, np.full(len(anchor), _LOOSE_PULL), 0)
    freed = settle(plain, anchor, loose, None, _ROUNDS)
    held = settle(steered, anchor, loose, steering, _ROUNDS)
    bias = np.zeros_like(anchor)
    bias[:, BIAS, 0] = 1
    directions = np.stack([freed - held, bias], axis=-1)

    logits = plain.descent.logits(anchor)
    moved = [plain.descent.logits(anchor + one) for one in np.moveaxis(directions, -1, 0)]
    effects = np.column_stack(moved) - logits[:, None]
    restored = anchor.copy()
    for position, rows in enumerate(plain.cohort.spans):
        lengths = _best_lengths(logits[rows], effects[rows], plain.cohort.label[rows])
        restored[position] += directions[position] @ lengths
    return settle(plain, restored, near(restored), None, _ROUNDS)


def _best_lengths(logits: np.ndarray, effects: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Logistic regression on each direction's effect, with `logits` as an offset."""
    from scipy.optimize import minimize

    scale = np.sqrt(np.mean(effects**2, axis=0, dtype=np.float64)) + 1e-6
    effects = effects / scale

    def loss_and_gradient(lengths: np.ndarray) -> tuple[float, np.ndarray]:
        moved = logits + effects @ lengths
        loss = log_loss(moved, label).sum() + _RIDGE / 2 * lengths @ lengths
        return loss, (expit(moved) - label) @ effects + _RIDGE * lengths

    return minimize(loss_and_gradient, np.zeros(len(scale)), jac=True).x / scale
