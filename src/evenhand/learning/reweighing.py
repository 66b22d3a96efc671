"""Reweighing (Kamiran and Calders, 2012)."""

import numpy as np


def cell_weights(counts: np.ndarray) -> np.ndarray:
    """w(a, y) = n_a · n_y / (n · n(a, y)) for counts shaped (..., group, label).

    Weighted so, group and label are independent. An empty cell gets 1.
    """
    rows = counts.sum(axis=(-2, -1), keepdims=True)
    expected = counts.sum(axis=-1, keepdims=True) * counts.sum(axis=-2, keepdims=True)
    return np.divide(expected, rows * counts, out=np.ones(counts.shape), where=counts > 0)
