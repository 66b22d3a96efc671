"""Weighted isotonic regression, on many lines or tables at once."""

import numpy as np

# Enough for tables of the size of a pair's to settle far within the noise of their weights.
_DYKSTRA_PASSES = 30


def rising_lines(values: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The nearest values that never fall along the last axis. `importance` is positive."""
    falls = (values[..., 1:] < values[..., :-1]).any(axis=-1)
    fitted = values.astype(np.float64)
    if falls.any():
        weights = np.broadcast_to(importance, values.shape)[falls]
        fitted[falls] = _pool_adjacent_violators(fitted[falls], weights)
    return fitted


def rising_tables(values: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The nearest values that never fall along either of the last two axes."""
    fitted = values.astype(np.float64)
    falls = (np.diff(fitted, axis=-1) < 0).any(axis=(-2, -1))
    falls |= (np.diff(fitted, axis=-2) < 0).any(axis=(-2, -1))
    if falls.any():
        fitted[falls] = _dykstra(fitted[falls], np.broadcast_to(importance, values.shape)[falls])
    return fitted


def _pool_adjacent_violators(lines: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """All lines lie end to end. Each pass pools every run of falling means within a line."""
    means, mass = lines.ravel(), weights.ravel()
    starts = np.arange(lines.size)
    begins_line = starts % lines.shape[1] == 0
    while True:
        joins_the_last = ~begins_line
        joins_the_last[1:] &= means[1:] < means[:-1]
        if not joins_the_last.any():
            return np.repeat(means, np.diff(starts, append=lines.size)).reshape(lines.shape)
        kept, pool = np.flatnonzero(~joins_the_last), np.cumsum(~joins_the_last) - 1
        sums, mass = np.bincount(pool, means * mass), np.bincount(pool, mass)
        means, starts, begins_line = sums / mass, starts[kept], begins_line[kept]


def _dykstra(tables: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Dykstra's alternating projections, along the rows and down the columns."""
    taken_across, taken_down = np.zeros_like(tables), np.zeros_like(tables)
    for _ in range(_DYKSTRA_PASSES):
        across = rising_lines(tables + taken_across, weights)
        taken_across += tables - across
        tables = rising_lines((across + taken_down).mT, weights.mT).mT
        taken_down += across - tables
    # The columns rise exactly. A running maximum makes the rows do so, and keeps the columns.
    return np.maximum.accumulate(tables, axis=-1)
