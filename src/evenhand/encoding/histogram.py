"""The coordinator's histogram of one numeric column, and the knots and scale read from it.

The first grid covers every magnitude. Each later one cuts up the bins that hold many rows, so
years, tiny values and huge ones all end up well resolved, while an outlier stays in a wide bin.
"""

import math
from dataclasses import dataclass

import numpy as np

from evenhand.limits import PRIVACY_FLOOR

_POWERS = 2.0 ** np.r_[-320:-64:16, -64:64, 64:321:16]
# A bin holds its left edge, so zero has one to itself. The end bins take what lies beyond.
FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0.0], _POWERS])

_TAIL = 0.002
_FENCE = 10


def histogram(sorted_values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.diff(
        np.searchsorted(sorted_values, edges[1:-1]), prepend=0, append=len(sorted_values)
    )


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    counts: np.ndarray
    whole: bool  # every value is a whole number

    def refined(self, bins: int, least: float) -> np.ndarray:
        """Edges that share about `bins` new bins among those with at least `least` rows."""
        occupied = np.flatnonzero(self.counts)
        low, high, counts = self.edges[occupied], self.edges[occupied + 1], self.counts[occupied]
        weight = np.sqrt(counts) * (counts >= max(least, PRIVACY_FLOOR)) * (low != 0)
        parts = np.maximum(1, bins * weight / max(weight.sum(), 1)).astype(int)
        step = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
        cuts = np.repeat(low, parts) + step * np.repeat((high - low) / parts, parts)
        edges = np.concatenate([cuts, high])
        return np.unique(np.ceil(edges) + 0.0 if self.whole else edges)

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self.counts) > 1)

    def knots(self, most: int) -> tuple[float, ...]:
        """Round numbers at quantiles. A value that many rows share gets a knot of its own."""
        bins = self._inner_bins()
        if len(bins) > most:
            bins = bins[_spread(self.counts[bins].astype(float), most)]
        knots = [self._value(i) for i in bins]
        return tuple(knots) if len(knots) > 1 else (knots[0], knots[0] + max(1, abs(knots[0])))

    def centre_and_scale(self) -> tuple[float, float]:
        """The mean and standard deviation, with values far from the rest pulled in."""
        bins = np.flatnonzero(self.counts)
        counts = self.counts[bins]
        low, high = self.edges[bins], self.edges[bins + 1]
        values = (low + high - self.whole) / 2
        # Where most rows share one value, the quartiles of the others show the spread.
        others = np.where(counts > counts.sum() / 4, 0, counts)
        first, third = np.quantile(values, [0.25, 0.75], weights=counts, method="inverted_cdf")
        if first == third and others.any():
            lower, upper = np.quantile(values, [0.25, 0.75], weights=others, method="inverted_cdf")
            first, third = min(first, lower), max(third, upper)
        reach = _FENCE * (third - first)
        values = values.clip(first - reach, third + reach)
        centre = np.average(values, weights=counts)
        scale = math.sqrt(np.average((values - centre) ** 2, weights=counts))
        return float(centre), scale or max(1.0, abs(float(centre)))

    def _inner_bins(self) -> np.ndarray:
        """The occupied bins less the thin tails, so that no end knot is one person's value."""
        bins = np.flatnonzero(self.counts)
        below = np.cumsum(self.counts[bins])
        above = below[-1] - below + self.counts[bins]
        tail = max(PRIVACY_FLOOR, _TAIL * (below[-1] - self.counts.max()))
        inner = bins[(below >= tail) & (above >= tail)]
        return inner if len(inner) > 1 else bins

    def _value(self, index: int) -> float:
        """The number with the fewest digits in a bin."""
        low, high = float(self.edges[index]), float(self.edges[index + 1])
        if low <= 0 < high:
            return 0.0
        if self.whole and high - low <= 1:
            return low
        magnitude = math.floor(math.log10(max(abs(low), abs(high))))
        for digits in range(-magnitude, -magnitude + 17):
            if low <= (value := round((low + high - self.whole) / 2, digits)) < high:
                return value
        return low


def _spread(mass: np.ndarray, count: int) -> np.ndarray:
    """Positions of `count` bins, both ends among them, evenly spaced by mass.

    No bin may weigh more than one step, so a dominant value leaves the other knots to the rest.
    """
    inner = mass[1:-1]
    for _ in range(count):
        step = inner.sum() / max(count - 2, 1)
        if inner.max() <= step * (1 + 1e-9):
            break
        heavy = inner >= step
        inner = np.minimum(inner, inner[~heavy].sum() / max(count - 2 - heavy.sum(), 1) or step)
    targets = (np.arange(count - 2) + 0.5) * inner.sum() / max(count - 2, 1)
    return np.unique([0, *(1 + np.searchsorted(np.cumsum(inner), targets)), len(mass) - 1])
