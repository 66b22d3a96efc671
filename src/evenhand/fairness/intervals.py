"""Confidence bounds on a rate, and on the gap between each pair of groups.

A rate gets Clopper and Pearson's exact bounds. For a pair, MOVER (Newcombe 1998) takes the extreme
gap on an ellipse that is centred on the measured rates and passes through each rate's bound. Drawn
on the rates themselves, it ignores their skew, and errs too often in small groups. Here it is drawn
on normal scores, and each of its points is turned into two rates by the exact bounds at those
scores. That approximates the melded bound of Fay, Proschan and Brittain (2015) with no integral.

`python -m benchmarks coverage` checks the error by enumeration. Run it after any change here.

Every function takes [..., group] arrays, and a `tail`: the chance, at most 0.5, that one bound may
be wrong. Sizes and hits need not be whole.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

# A polygon with this many sides to a quarter lies within 0.7% of its circle.
_LEAST_SIDES = 7
_SMALL_GROUP = 30


def rate_bounds(
    rates: np.ndarray, sizes: np.ndarray, tail: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    hits, misses = rates * sizes, (1 - rates) * sizes
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1.0)
    return low, high


def pair_gaps(rates: np.ndarray, is_ratio: bool) -> np.ndarray:
    """[..., group, group]. The ratio of two rates of 0 is NaN."""
    first, second = rates[..., :, None], rates[..., None, :]
    if not is_ratio:
        return np.abs(first - second)
    larger = np.maximum(first, second)
    return np.minimum(first, second) / np.where(larger > 0, larger, np.nan)


def pair_bounds(
    rates: np.ndarray, sizes: np.ndarray, best_tail: float, worst_tail: float, is_ratio: bool
) -> tuple[np.ndarray, np.ndarray]:
    """[..., group, group]: each pair is no fairer than the first, nor less fair than the second."""
    best_tail /= ways_to_differ(sizes)
    hopeful = wary = pair_floors(rates, sizes, worst_tail, is_ratio)
    # Where no pair is shown to differ, a smaller tail would not show it either.
    any_differ = wary.max() > float(is_ratio)
    if best_tail > worst_tail or (best_tail < worst_tail and any_differ):
        hopeful = pair_floors(rates, sizes, best_tail, is_ratio)
    higher = np.maximum(hopeful, hopeful.swapaxes(-1, -2))
    lower = np.minimum(wary, wary.swapaxes(-1, -2))
    return (1 / np.maximum(higher, 1), lower) if is_ratio else (np.maximum(higher, 0), -lower)


def ways_to_differ(sizes: np.ndarray) -> int:
    """How many bounds share the tail of a pair's fair end.

    Either group can seem the higher by chance. With the true gap on a usual tolerance the second
    way is remote, unless a group is small.
    """
    return 2 if sizes.min() < _SMALL_GROUP else 1


def pair_floors(rates: np.ndarray, sizes: np.ndarray, tail: float, is_ratio: bool) -> np.ndarray:
    """[..., i, j]: a lower bound on rate i minus rate j, or on rate i over rate j."""
    score, reach = _corners(tail)
    # An exact bound at a score of 0 still lies a third of a hit or more from the measured rate.
    centre = -1 / (3 * np.sqrt(sizes * rates * (1 - rates) + 1))
    scores = centre + np.multiply.outer(reach, score - centre)
    lows, highs = rate_bounds(rates, sizes, ndtr(-scores))
    compare = np.divide if is_ratio else np.subtract
    # A corner at a time: with hundreds of groups, all at once would take far more memory.
    corners = zip(lows[..., :, None], highs[::-1, ..., None, :], strict=True)
    floors = compare(*next(corners))
    for low, high in corners:
        np.minimum(floors, compare(low, high), out=floors)
    return floors


@lru_cache(maxsize=256)
def _corners(tail: float) -> tuple[float, np.ndarray]:
    """The tail's normal score, and the corners of a polygon around a quarter of the unit circle.

    A corner is given by how far it reaches along one axis. The same list reversed is the other.
    """
    score = -float(ndtri(tail))
    # Far tails bend the bounds more, and need more sides. A part of a side at each end lets the
    # polygon change with the tail without a jump.
    sides = max(_LEAST_SIDES, score**2 / 2)
    each_way = math.ceil((sides + 1) / 2)
    turns = 0.5 + (np.arange(-each_way, each_way) + 0.5) / sides
    tangents = np.clip(turns, 0, 1) * np.pi / 2
    middles = (tangents[:-1] + tangents[1:]) / 2
    return score, np.cos(middles) / np.cos(np.diff(tangents) / 2)
