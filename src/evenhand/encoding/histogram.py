"""The coordinator's histogram of one numeric column, and the knots and scale read from it.

The first grid covers every magnitude. Each later one cuts up the bins that hold many rows, so
years, tiny values and huge ones all end up well resolved, while an outlier stays in a wide bin.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from evenhand.limits import PRIVACY_FLOOR

_Edge = TypeVar("_Edge", float, np.ndarray)

# Every power of two in the range of ordinary data, and every sixteenth far beyond it.
_EXPONENTS = np.concatenate([np.arange(-320, -64, 16), np.arange(-64, 64), np.arange(64, 321, 16)])
_POWERS = 2.0**_EXPONENTS
# A bin holds its left edge, so zero has one to itself. The end bins take what lies beyond.
FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0.0], _POWERS])

# Of the rows, beyond each end knot. A curve is flat there, so outliers cannot stretch it.
_TAIL_SHARE = 0.002
# In interquartile ranges. Far wider than Tukey's 1.5, so that a skewed column keeps its tail.
_FENCE = 10
# Enough to tell any two float64 numbers apart.
_FLOAT_DIGITS = 17


def histogram(sorted_values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The number of values in each bin."""
    below_inner_edges = np.searchsorted(sorted_values, edges[1:-1])
    return np.diff(below_inner_edges, prepend=0, append=len(sorted_values))


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    counts: np.ndarray  # one fewer than the edges
    whole: bool  # every value is a whole number
    floor: int = PRIVACY_FLOOR  # the fewest rows in a bin that is cut up, and beyond an end knot

    def finer_edges(self, bins: int, share_to_cut: float) -> np.ndarray:
        """Edges that share about `bins` new bins among those with at least this share of the rows.

        Each is cut into equal parts, in proportion to the square root of its count. The share
        leaves out the fullest bin, which may be one value that most rows have.
        """
        occupied = np.flatnonzero(self.counts)
        low, high, counts = self.edges[occupied], self.edges[occupied + 1], self.counts[occupied]
        fewest_rows = max(share_to_cut * (self.counts.sum() - self.counts.max()), self.floor)
        is_cut = (counts >= fewest_rows) & (low != 0)  # Zero's bin holds one value.
        claim = np.sqrt(counts) * is_cut
        parts = np.maximum(1, bins * claim / max(claim.sum(), 1)).astype(int)

        # From here on, arrays have an entry for each new bin.
        part_number = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
        left_edges = np.repeat(low, parts) + part_number * np.repeat((high - low) / parts, parts)
        edges = np.concatenate([left_edges, high])
        if self.whole:
            edges = np.ceil(edges) + 0.0  # Adding zero turns -0.0 into 0.0.
        return np.unique(edges)

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self.counts) > 1)

    def knots(self, most: int) -> tuple[float, ...]:
        """Round numbers at quantiles. A value that many rows share gets a knot of its own."""
        bins = self._inner_bins()
        if len(bins) > most:
            bins = bins[_evenly_by_mass(self.counts[bins].astype(float), most)]
        knots = [self._roundest_value(index) for index in bins]
        if len(knots) == 1:  # A curve needs two.
            knots.append(knots[0] + max(1, abs(knots[0])))
        return tuple(knots)

    def centre_and_scale(self) -> tuple[float, float]:
        """The winsorised mean and standard deviation: values far from the rest are pulled in."""
        bins = np.flatnonzero(self.counts)
        counts = self.counts[bins]
        values = self._middle(self.edges[bins], self.edges[bins + 1])
        lower, upper = _quartiles(values, counts)
        # Where most rows share one value, the quartiles of the others show the spread.
        other_counts = np.where(counts > counts.sum() / 4, 0, counts)
        if lower == upper and other_counts.any():
            other_lower, other_upper = _quartiles(values, other_counts)
            lower, upper = min(lower, other_lower), max(upper, other_upper)
        reach = _FENCE * (upper - lower)
        values = values.clip(lower - reach, upper + reach)
        centre = float(np.average(values, weights=counts))
        scale = math.sqrt(np.average((values - centre) ** 2, weights=counts))
        return centre, scale or max(1.0, abs(centre))

    def _inner_bins(self) -> np.ndarray:
        """The occupied bins less the thin tails, so that no end knot is one person's value."""
        bins = np.flatnonzero(self.counts)
        counts = self.counts[bins]
        at_or_below = np.cumsum(counts)
        at_or_above = counts.sum() - at_or_below + counts
        tail_rows = max(self.floor, _TAIL_SHARE * (counts.sum() - counts.max()))
        inner = bins[(at_or_below >= tail_rows) & (at_or_above >= tail_rows)]
        return inner if len(inner) > 1 else bins

    def _middle(self, low: _Edge, high: _Edge) -> _Edge:
        """The middle of a bin's values. The last whole number in it is one below its right edge."""
        middle: _Edge = (low + high - (1 if self.whole else 0)) / 2
        return middle

    def _roundest_value(self, index: int) -> float:
        """The number with the fewest digits in a bin."""
        low, high = float(self.edges[index]), float(self.edges[index + 1])
        if low <= 0 < high:
            return 0.0
        if self.whole and high - low <= 1:
            return low
        magnitude = math.floor(math.log10(max(abs(low), abs(high))))
        for decimals in range(-magnitude, -magnitude + _FLOAT_DIGITS):
            value = round(self._middle(low, high), decimals)
            if low <= value < high:
                return value
        return low


def _quartiles(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    lower, upper = np.quantile(values, [0.25, 0.75], weights=counts, method="inverted_cdf")
    return lower, upper


def _evenly_by_mass(mass: np.ndarray, count: int) -> np.ndarray:
    """Positions of `count` bins, both ends among them, evenly spaced by mass."""
    inner_count = count - 2
    inner_mass = _capped(mass[1:-1], inner_count)
    targets = (np.arange(inner_count) + 0.5) * inner_mass.sum() / max(inner_count, 1)
    inner_positions = 1 + np.searchsorted(np.cumsum(inner_mass), targets)
    return np.unique([0, *inner_positions, len(mass) - 1])


def _capped(mass: np.ndarray, steps: int) -> np.ndarray:
    """Lowers the heaviest bins until none is more than one of `steps` equal parts of the total.

    So a dominant value takes one knot, and leaves the others to the remaining rows.
    """
    for _ in range(steps + 2):  # Each pass caps a further bin, and at most `steps` can be heavy.
        step = mass.sum() / max(steps, 1)
        if mass.max() <= step * (1 + 1e-9):  # allowing for rounding
            break
        is_heavy = mass >= step
        step_of_others = mass[~is_heavy].sum() / max(steps - is_heavy.sum(), 1)
        mass = np.minimum(mass, step_of_others or step)
    return mass
