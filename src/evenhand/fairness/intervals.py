"""Confidence bounds on a rate, and on the gap between each pair of groups.

A rate gets Clopper and Pearson's exact bounds. Two rates' bounds are combined by recovering a
variance from each (MOVER: Newcombe 1998 for differences, Donner and Zou 2012 for ratios), which
holds up with tiny groups and with rates of 0 or 1, where the normal approximation does not.

Every function takes [..., group] arrays, and a `tail`, the chance that one bound may be wrong.
"""

import numpy as np
from scipy.special import betaincinv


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
    tails = np.array([best_tail, worst_tail]).reshape(2, *[1] * rates.ndim)
    hopeful, wary = _floors(rates, sizes, tails, is_ratio)
    higher = np.maximum(hopeful, hopeful.swapaxes(-1, -2))
    lower = np.minimum(wary, wary.swapaxes(-1, -2))
    return (1 / np.maximum(higher, 1), lower) if is_ratio else (np.maximum(higher, 0), -lower)


def _floors(rates: np.ndarray, sizes: np.ndarray, tail: np.ndarray, is_ratio: bool) -> np.ndarray:
    """[..., i, j]: a lower bound on rate i minus rate j, or on rate i over rate j."""
    low, high = rate_bounds(rates, sizes, tail)
    first, second = rates[..., :, None], rates[..., None, :]
    if is_ratio:
        # The smaller root of a·r² - 2b·r + c, in the form that stays finite when a is 0.
        a, c = (high * (2 * rates - high))[..., None, :], (low * (2 * rates - low))[..., :, None]
        b = first * second
        denominator = b + np.sqrt(np.maximum(b * b - a * c, 0))
        return c / np.where(denominator > 0, denominator, np.inf)
    # Where one bound presses against 0 and the other against 1, the two errors nearly add up, and
    # MOVER's sum of squares alone covers only 93%. The cross term vanishes as the counts grow.
    down, up = (rates - low)[..., :, None], (high - rates)[..., None, :]
    pressed = down * up / np.maximum(first * (1 - second), 1e-300)
    return first - second - np.sqrt(down**2 + up**2 + 2 * pressed**3 * down * up)
