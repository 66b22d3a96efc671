"""FairBatch (Roh et al., 2021), for any number of groups.

`shares[..., group, label]` is the group's share of that label's rows in a batch. Rows are weighted
to those shares, which gives the gradient that sampling them would on average. Labels are ordered
(unfavourable, favourable).
"""

from collections.abc import Iterable

import numpy as np

from evenhand.fairness.counts import divide
from evenhand.fairness.definitions import (
    DEFINITIONS,
    FALSE_POSITIVE_RATE,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
)

_FULL_STEP_GAP = 0.1  # Steps shorten below this gap, so that the shares come to rest.
_ERROR_RATES = (FALSE_POSITIVE_RATE, TRUE_POSITIVE_RATE)


def aim(definitions: Iterable[str]) -> tuple[bool, bool, bool] | None:
    """(evens selection, may move the unfavourable label, the favourable); None with no rule."""
    rates = {rate for name in definitions for rate in DEFINITIONS[name].rates}
    if rates == {SHARE_SELECTED}:
        return True, True, True
    if rates <= set(_ERROR_RATES):
        return False, FALSE_POSITIVE_RATE in rates, TRUE_POSITIVE_RATE in rates
    return None


def true_shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=-2, keepdims=True), 1)


def cell_weights(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(shares, true_shares(counts), out=np.ones(counts.shape), where=counts > 0)


def losses(selected: np.ndarray, counts: np.ndarray, parity: np.ndarray) -> np.ndarray:
    """Wrong decisions by site, group and label. Parity wants every row selected.

    The paper takes the log loss, but groups with equal log loss can differ widely in decisions.
    """
    wanted = np.array([False, True]) | parity[:, None, None]
    return np.where(wanted, counts - selected, selected)


def step(
    shares: np.ndarray, losses: np.ndarray, counts: np.ndarray, aims: np.ndarray, size: float
) -> np.ndarray:
    """Moves `size` of one label's share to the group with the highest loss from the lowest.

    All are stacked by site, and `losses` are sums. The label whose losses differ most moves. Under
    parity the unfavourable label moves the other way, since fewer such rows raise selection.
    """
    if not counts.size:
        return shares
    parity, movable = aims[:, 0], aims[:, 1:]
    rows = np.where(parity[:, None, None], counts.sum(axis=-1, keepdims=True), counts)
    mean = divide(losses, np.where(counts > 0, rows, 0))
    high, low = np.nan_to_num(mean, nan=-np.inf), np.nan_to_num(mean, nan=np.inf)
    spread = np.where(movable, np.maximum(high.max(axis=1) - low.min(axis=1), 0), 0)
    site, label = np.arange(len(shares)), spread.argmax(axis=1)
    worst, best = high.argmax(axis=1)[site, label], low.argmin(axis=1)[site, label]
    reverse = parity & (label == 0)
    taker, giver = np.where(reverse, best, worst), np.where(reverse, worst, best)
    pace = np.minimum(spread[site, label] / _FULL_STEP_GAP, 1)
    moved = np.minimum(size * pace, shares[site, giver, label])
    shares = shares.copy()
    shares[site, giver, label] -= moved
    shares[site, taker, label] += moved
    return shares
