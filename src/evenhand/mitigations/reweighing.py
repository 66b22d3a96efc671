"""Reweighing (Kamiran and Calders, 2012)."""

import numpy as np

from evenhand.fairness.counts import divide


def cell_weights(counts: np.ndarray) -> np.ndarray:
    """w(a, y) = n_a · n_y / (n · n(a, y)) for counts shaped (..., group, label).

    Weighted so, group and label are independent. An empty cell gets 1.
    """
    rows = counts.sum(axis=(-2, -1), keepdims=True)
    expected = counts.sum(axis=-1, keepdims=True) * counts.sum(axis=-2, keepdims=True)
    return np.divide(expected, rows * counts, out=np.ones(counts.shape), where=counts > 0)


def step(
    strength: np.ndarray, selected: np.ndarray, counts: np.ndarray, aims: np.ndarray, size: float
) -> np.ndarray:
    """Each site's next power for its weights, from 1 (as published) down to 0 (no weights).

    The weights aim at equal selection, and carry a gap in error rates past zero to the other side.
    So a site that compares error rates weakens them while the groups that they lift are ahead.
    `aims` are FairBatch's.
    """
    weights = cell_weights(counts)
    lift = np.log(weights[..., 1:] / weights[..., :1])
    rows = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    lifted = lift > (lift * counts).sum(axis=1, keepdims=True) / rows
    ahead, behind = (
        divide((selected * side).sum(axis=1), (counts * side).sum(axis=1))
        for side in (lifted, ~lifted)
    )
    compared = aims[:, 1:] & ~aims[:, :1]
    overshoot = (np.nan_to_num(ahead - behind) * compared).sum(axis=1)
    return np.clip(strength - size * overshoot, 0, 1)
