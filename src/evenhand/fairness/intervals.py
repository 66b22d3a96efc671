"""Confidence bounds on a rate, and on the gap between each pair of groups.

A rate gets Clopper and Pearson's exact bounds. For a pair, the method of variance estimates
recovery (MOVER, Newcombe 1998) takes the extreme gap on an ellipse that is centred on the measured
rates and passes through each rate's bound. Drawn on the rates themselves, the ellipse ignores their
skew, and errs too often in small groups. Here it is drawn on normal scores (z), and each of its
points is turned into two rates by the exact bounds at those z. That approximates the melded bound
of Fay, Proschan and Brittain (2015) with no integral.

`python -m benchmarks coverage` checks the error by enumeration. Run it after any change here.

Every function takes [..., group] arrays, and a `tail`: the chance, at most 0.5, that one bound may
be wrong. A hit is a row in a rate's numerator. Sizes and hits need not be whole.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from evenhand.fairness.counts import divide

# A polygon with this many sides to a quarter lies within 0.7% of its circle.
_LEAST_SIDES = 7
# The customary size below which a rate is far from normally distributed.
SMALL_GROUP = 30


def rate_bounds(
    rates: np.ndarray, sizes: np.ndarray, tail: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Clopper-Pearson bounds, with B(q; a, b) the q-quantile of Beta(a, b):

    low = B(tail; hits, misses + 1), high = 1 − B(tail; misses, hits + 1)
    """
    hits, misses = rates * sizes, (1 - rates) * sizes
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1.0)
    return low, high


def pair_gaps(rates: np.ndarray, is_ratio: bool) -> np.ndarray:
    """[..., group, group]: each pair's measured gap. The ratio of two rates of 0 is NaN."""
    first, second = rates[..., :, None], rates[..., None, :]
    if is_ratio:
        return divide(np.minimum(first, second), np.maximum(first, second))
    differences: np.ndarray = np.abs(first - second)
    return differences


def pair_bounds(
    rates: np.ndarray, sizes: np.ndarray, best_tail: float, worst_tail: float, is_ratio: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Two [..., group, group] arrays: the fair end of each pair's interval, and the unfair end."""
    best_tail /= ways_to_differ(sizes)
    floors_for_worst = floors_for_best = pair_floors(rates, sizes, worst_tail, is_ratio)
    # Where no pair is shown to differ, a smaller tail would not show it either.
    any_differ = floors_for_worst.max() > (1 if is_ratio else 0)
    if best_tail > worst_tail or (best_tail < worst_tail and any_differ):
        floors_for_best = pair_floors(rates, sizes, best_tail, is_ratio)

    # A pair has two floors, one for each order of its groups. The higher says how far apart the
    # two must be, and the lower how far apart they may be.
    higher = np.maximum(floors_for_best, floors_for_best.swapaxes(-1, -2))
    lower = np.minimum(floors_for_worst, floors_for_worst.swapaxes(-1, -2))
    if is_ratio:
        return 1 / np.maximum(higher, 1), lower
    return np.maximum(higher, 0), -lower


def ways_to_differ(sizes: np.ndarray) -> int:
    """How many bounds share the tail of a pair's fair end.

    Either group can seem the higher by chance. With the true gap on a usual tolerance the second
    way is remote, unless a group is small.
    """
    return 2 if sizes.min() < SMALL_GROUP else 1


def pair_floors(rates: np.ndarray, sizes: np.ndarray, tail: float, is_ratio: bool) -> np.ndarray:
    """[..., i, j]: a lower bound on rate i minus rate j, or on rate i over rate j.

    It is the least, over angles θ from 0 to 90°, of low_i(z_i) − high_j(z_j), or of their ratio.
    `low` and `high` are the Clopper-Pearson bounds at a normal score, z is that of the tail, and

    z_i = c_i + (z − c_i) cos θ,  z_j = c_j + (z − c_j) sin θ,  c = −1 / (3 √(n p (1 − p) + 1))
    """
    z, cosines = _polygon(tail)
    # An exact bound at z = 0 still lies a third of a hit or more from the measured rate. So the
    # ellipse's centre, c, is that far below 0.
    centre = -1 / (3 * np.sqrt(sizes * rates * (1 - rates) + 1))
    z_at_corners = centre + np.multiply.outer(cosines, z - centre)
    lows, highs = rate_bounds(rates, sizes, ndtr(-z_at_corners))
    compare = np.divide if is_ratio else np.subtract
    # A corner at a time: with hundreds of groups, all at once would take far more memory.
    corners = zip(lows[..., :, None], highs[::-1, ..., None, :], strict=True)
    floors: np.ndarray = compare(*next(corners))
    for low, high in corners:
        np.minimum(floors, compare(low, high), out=floors)
    return floors


@lru_cache(maxsize=256)
def _polygon(tail: float) -> tuple[float, np.ndarray]:
    """The tail's z, and the corners of a polygon around a quarter of the unit circle.

    A corner is given by its first coordinate, the cosine. The same list reversed gives the sines.
    """
    z = -float(ndtri(tail))
    # Far tails bend the bounds more, and need more sides. A part of a side at each end lets the
    # polygon change with the tail without a jump.
    sides = max(_LEAST_SIDES, z**2 / 2)
    sides_each_way = math.ceil((sides + 1) / 2)
    shares_of_quarter = 0.5 + (np.arange(-sides_each_way, sides_each_way) + 0.5) / sides
    tangent_angles = np.clip(shares_of_quarter, 0, 1) * np.pi / 2
    corner_angles = (tangent_angles[:-1] + tangent_angles[1:]) / 2
    return z, np.cos(corner_angles) / np.cos(np.diff(tangent_angles) / 2)
