"""A binary tally as numbers that add up over sites, for a secure sum.

Their sum gives the same verdicts as `tally.pool`, which needs each site's own counts.
"""

import numpy as np

from evenhand.fairness.counts import divide, rows_in
from evenhand.fairness.definitions import RATES
from evenhand.fairness.tally import Tally, no_incomplete_rows

_ROWS, _WEIGHTS, _SQUARES = slice(0, 4), slice(4, 8), slice(8, None)
WIDTH = 8 + len(RATES)
# A secure sum rounds its terms. Sums this close are taken to be equal.
_ROUNDING = 1e-3


def to_sums(tally: Tally) -> np.ndarray:
    """[group, WIDTH], with a last row for no group: rows, weights, and each rate's n² / size."""
    sums = np.zeros((len(tally.groups) + 1, WIDTH))
    for columns, counted in ((_ROWS, tally.unweighted), (_WEIGHTS, tally)):
        sums[:-1, columns] = counted.counts.reshape(-1, 4)
        if counted.incomplete is not None:
            sums[-1, columns] = counted.incomplete[-1, :2, :2].ravel()
    for rate, squares in zip(RATES, sums[:-1, _SQUARES].T, strict=True):
        whole = rows_in(rate.denominator, tally.counts)
        sizes = tally.sizes(rate) if tally.has_sizes(rate) else whole
        squares[:] = np.nan_to_num(divide(whole**2, sizes))
    return sums


def from_sums(name: str, groups: tuple[str, ...], sums: np.ndarray) -> Tally:
    """`sums` is the total of the sites' `to_sums`, each with its rows in the order of `groups`."""
    rows = sums[:, _ROWS].round().astype(np.int64).reshape(-1, 2, 2)
    weights = np.where(rows > 0, sums[:, _WEIGHTS].reshape(-1, 2, 2), 0)
    is_weighted = bool(np.abs(weights - rows).max() > _ROUNDING)
    counts = weights if is_weighted else rows
    wholes = np.array([rows_in(rate.denominator, counts[:-1]) for rate in RATES])
    squares, effective = sums[:-1, _SQUARES].T, None
    if is_weighted or np.abs(squares - wholes).max(initial=0) > _ROUNDING:
        sizes = np.nan_to_num(divide(wholes**2, squares))
        effective = {rate.name: own for rate, own in zip(RATES, sizes, strict=True)}
    counted = Tally(name, groups, rows[:-1], effective, _ungrouped(rows))
    return counted.weighted(weights[:-1], _ungrouped(weights)) if is_weighted else counted


def _ungrouped(tables: np.ndarray) -> np.ndarray | None:
    if not tables[-1].any():
        return None
    incomplete = no_incomplete_rows(len(tables) - 1).astype(tables.dtype)
    incomplete[-1, :2, :2] = tables[-1]
    return incomplete
