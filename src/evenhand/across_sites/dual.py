"""The coordinator's search for shared prices, by Newton's method on the dual of the bounds.

Each ordered pair of rates has a multiplier, and the multipliers put a price on each rate. Sites say
what rates those prices bring, and how the rates move with them. As in a site's own search, a miss
costs its squared standard errors, so a small group's luck is not paid for.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.rates import SharedRates
from evenhand.constraints.strata import SIZEABLE
from evenhand.fairness import aim

_MOST_PRICED = 128  # the largest rates. A reply grows with their square.
_STIFFNESS = 0.03
_MOST_STEPS = 10
_CLOSE_IN_ERRORS, _CLOSE_IN_RATE = 0.15, 0.0003  # A step that moves no rate further is not taken.
_OVERSHOOT = 0.5  # of the slope at a step's start; ending steeper than that, it is taken back
_DAMPING = 0.02  # A price is taken to move its rate by this much at least.

# From the prices of the priced rates to those rates, and how much each falls for each price.
Ask = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Pairs:
    """Among the priced rates, each with each other of its family. Arrays are by pair."""

    def __init__(self, rates: SharedRates, effective_rows: np.ndarray) -> None:
        largest = np.argsort(-effective_rows, kind="stable")[:_MOST_PRICED]
        # A smaller rate has no price, and only single decisions can mend it.
        self.priced = np.sort(largest[effective_rows[largest] >= SIZEABLE])
        self._rows = effective_rows[self.priced]
        pairs = []
        for at, family in enumerate(rates.families):
            members = np.flatnonzero(np.isin(self.priced, family.members)).tolist()
            pairs += [
                (at, high, low, len(members) - 1)
                for high in members
                for low in members
                if high != low
            ]
        family_of, self._higher, self._lower, self.others = np.array(pairs, int).reshape(-1, 4).T
        self._definition = np.array([each.definition for each in rates.families], str)[family_of]
        self._scale = np.array([each.bound.scale for each in rates.families])[family_of]
        self.slack = np.array([each.bound.slack for each in rates.families])[family_of]

    def __len__(self) -> int:
        return len(self.slack)

    def of(self, definitions: Collection[str]) -> np.ndarray:
        return np.isin(self._definition, list(definitions))

    def gaps(self, rates: np.ndarray) -> np.ndarray:
        gaps: np.ndarray = self._scale * rates[self._higher] - rates[self._lower]
        return gaps

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """By priced rate: the transpose of `gaps`."""
        count = len(self.priced)
        raised = np.bincount(self._higher, self._scale * multipliers, count)
        return raised - np.bincount(self._lower, multipliers, count)

    def smaller(self, by_rate: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.minimum(by_rate[self._higher], by_rate[self._lower])
        return values

    def along(self, matrix: np.ndarray) -> np.ndarray:
        """A quadratic form among the rates, at each pair's own direction."""
        high, low, scale = self._higher, self._lower, self._scale
        values: np.ndarray = (
            scale**2 * matrix[high, high] - 2 * scale * matrix[high, low] + matrix[low, low]
        )
        return values

    def rate_errors(self, rates: np.ndarray) -> np.ndarray:
        errors: np.ndarray = np.sqrt(aim.rate_variance(rates, self._rows))
        return errors

    def errors(self, rates: np.ndarray) -> np.ndarray:
        """The gaps' standard errors."""
        errors: np.ndarray = np.sqrt(self.along(np.diag(self.rate_errors(rates) ** 2)))
        return errors

    def aims(self, rates: np.ndarray, errors_inside: float) -> np.ndarray:
        """Inside the bounds by that many standard errors, but never past no gap at all."""
        margins = np.minimum(errors_inside * self.errors(rates), self._room(rates))
        aims: np.ndarray = self.slack - margins
        return aims

    def heeded(self, offsets: np.ndarray, rates: np.ndarray, errors_inside: float) -> np.ndarray:
        """What these offsets of the rates add to the gaps, as far as it calls for other prices.

        Sites fit their training rows better than new people, for whom the expected rates speak. So
        with a margin, a gap may be narrower than expected, until it would open on the other side.
        """
        added = self.gaps(offsets)
        if not errors_inside:
            return added
        width = 2 * (self._room(rates) - self.slack + self.aims(rates, errors_inside))
        heeded: np.ndarray = np.where(added > 0, added, np.minimum(added + width, 0))
        return heeded

    def _room(self, rates: np.ndarray) -> np.ndarray:
        """From no gap at all to the bound."""
        room: np.ndarray = self.slack + (1 - self._scale) * rates[self._higher]
        return room


class Point(NamedTuple):
    multipliers: np.ndarray
    rates: np.ndarray
    sensitivity: np.ndarray


class Goal(NamedTuple):
    errors_inside: float
    ceilings: np.ndarray  # by pair, like the next: no gap is to be wider, whatever its aim
    highest_prices: np.ndarray
    offsets: np.ndarray  # by priced rate: what hard decisions are known to add to it


def search(pairs: Pairs, goal: Goal, ask: Ask, start: Point | None = None) -> Point:
    def at(multipliers: np.ndarray) -> Point:
        return Point(multipliers, *ask(pairs.prices(multipliers)))

    point, steps = start or at(np.zeros(len(pairs))), 0
    while steps < _MOST_STEPS:
        dual = _Dual(pairs, goal, point)
        step = dual.best() - point.multipliers
        if steps and dual.is_slight(step):
            break
        tried, steps = at(point.multipliers + step), steps + 1
        rising = dual.slope(point) @ step
        while (falling := -dual.slope(tried) @ step) > _OVERSHOOT * rising > 0:
            shorter = max(rising / (rising + falling), 0.1)
            step, rising = shorter * step, shorter * rising
            if steps == _MOST_STEPS or dual.is_slight(step):
                return point
            tried, steps = at(point.multipliers + step), steps + 1
        point = tried
    return point


class _Dual:
    """Its quadratic model around one point."""

    def __init__(self, pairs: Pairs, goal: Goal, point: Point) -> None:
        self._pairs, self._point = pairs, point
        aims = np.minimum(pairs.aims(point.rates, goal.errors_inside), goal.ceilings)
        self._aims = aims - pairs.heeded(goal.offsets, point.rates, goal.errors_inside)
        # With many groups, many pairs push on each one at once.
        self._softness = pairs.errors(point.rates) ** 2 * pairs.others / _STIFFNESS
        self._highest = goal.highest_prices / pairs.others
        # It would be symmetric and positive if the sites' models of the groups were exact.
        values, vectors = np.linalg.eigh((point.sensitivity + point.sensitivity.T) / 2)
        self.sensitivity = (vectors * (np.abs(values) + _DAMPING)) @ vectors.T

    def slope(self, point: Point) -> np.ndarray:
        slope: np.ndarray = (
            self._pairs.gaps(point.rates) - self._aims - self._softness * point.multipliers
        )
        return slope

    def is_slight(self, step: np.ndarray) -> bool:
        moves = self.sensitivity @ self._pairs.prices(step)
        close = _CLOSE_IN_ERRORS * self._pairs.rate_errors(self._point.rates)
        return bool((np.abs(moves) <= np.maximum(close, _CLOSE_IN_RATE)).all())

    def best(self) -> np.ndarray:
        from scipy.optimize import Bounds, minimize

        pairs, start = self._pairs, self._point.multipliers
        slope = self.slope(self._point)
        # In these units every pair has a curvature of 1, and a gradient of about 1 is one error.
        size = np.median(pairs.errors(self._point.rates))
        unit = size / np.sqrt(pairs.along(self.sensitivity) + self._softness)

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            step = scaled * unit - start
            bend = pairs.gaps(self.sensitivity @ pairs.prices(step)) + self._softness * step
            return step @ (bend / 2 - slope) / size**2, (bend - slope) * unit / size**2

        limits = Bounds(0, self._highest / unit)
        first = np.minimum(start, self._highest) / unit
        best: np.ndarray = minimize(loss, first, jac=True, bounds=limits, method="L-BFGS-B").x
        best *= unit
        return best
