"""Multipliers for linear constraints, after Agarwal et al. (2018).

Every ordered pair of groups has a multiplier λ ≥ 0, which rises while the pair's **hard**
decisions break their bound. The multipliers put a price on deciding each row positive. Adding
that price to the row's cost of error gives a weighted classification problem whose best answer is
the best fair classifier, and which stays convex for the linear models.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.constraints.bounds import Constraints
from evenhand.learning.cohort import Cohort
from evenhand.solvers.momentum import Lesson

# How strongly one pair may reweigh a row. Past this the model would only be fitting noise.
_HIGHEST_PRICE = 6.0
_FASTER, _SLOWER = 1.25, 0.6
_GAINS = (0.05, 8.0)
_LONGEST_STEP = 0.3
_MARGIN = 0.25  # in standard errors
_GIVE, _SMALL_SITE = 0.25, 450  # gap allowed for each unit of price; rows at which that halves


class Multipliers(NamedTuple):
    value: np.ndarray
    gain: np.ndarray  # scales the step: how much a price moves a gap differs from site to site
    violation: np.ndarray  # at the last step


class Lagrangian:
    """The linear constraints of a cohort's sites, as flat arrays over cells, rates and pairs."""

    def __init__(self, cohort: Cohort, constraints: Sequence[Constraints | None]) -> None:
        self._cohort = cohort
        self._cell = np.zeros(len(cohort.site), np.intp)  # Cell 0 is the unconstrained rows.
        terms, by_rate, by_pair = [np.zeros((3, 0))], [np.zeros((3, 0))], [np.zeros((7, 0))]
        cells, rates = 1, 0
        for position, site in enumerate(constraints):
            if site is None or site.denominator.slope.any():
                continue
            self._cell[cohort.spans[position]] = site.cell + cells
            rows = site.denominator.intercept
            cell, rate, slope = site.numerator.terms()
            terms.append(np.array([cell + cells, rate + rates, slope / rows[rate]]))
            size = np.full(len(rows), cohort.sizes[position])
            by_rate.append(np.array([site.numerator.intercept / rows, rows, size]))
            higher, lower = site.pairs()
            family = site.family[higher]
            rivals = np.bincount(site.family)[family] - 1
            bounds = site.scale[family], site.slack[family], site.of_errors[family]
            owner = np.full(len(higher), position)
            by_pair.append(np.array([higher + rates, lower + rates, owner, rivals, *bounds]))
            cells, rates = cells + len(site.cell_size), rates + len(rows)
        self._cells = cells
        *places, self._slope = np.hstack(terms)
        self._term_cell, self._term_rate = np.array(places, np.intp)
        self._intercept, self._rows, size = np.hstack(by_rate)
        *places, self._scale, self._slack, self._of_errors = np.hstack(by_pair)
        self._higher, self._lower, self.site, rivals = np.array(places, np.intp)
        # A multiplier of `unit` moves the two groups' prices apart by 1.
        reach = size / self._rows
        self._unit = 1 / (reach[self._higher] + reach[self._lower])
        self._step = self._unit / np.sqrt(rivals)
        self._size = size[self._term_rate]

    def start(self) -> Multipliers:
        zeros = np.zeros(len(self.site))
        return Multipliers(zeros, zeros + 1, zeros)

    def violations(self, decisions: np.ndarray) -> np.ndarray:
        return self._violations(self._rates(decisions))

    def misses(self, decisions: np.ndarray, multipliers: Multipliers) -> np.ndarray:
        """How far each pair is from where its multiplier aims, which is not quite its bound.

        A gap in selection is met partly by learning the rows by heart, so it opens again on new
        rows: aim inside the bound. A small site's gap in error rates is mostly luck, which a high
        price would build into the model: give way as the price rises, and leave it to `repair`.
        """
        rates = self._rates(decisions)
        smoothed = (rates * self._rows + 1) / (self._rows + 2)
        variance = smoothed * (1 - smoothed) / self._rows
        error = np.sqrt(variance[self._higher] + variance[self._lower])
        room = self._slack + (1 - self._scale) * rates[self._higher]
        margin = np.minimum(_MARGIN * error, room)
        firmness = 1 + (self._cohort.sizes / _SMALL_SITE) ** 4
        give = multipliers.value / self._unit * _GIVE / firmness[self.site]
        return self._violations(rates) + np.where(self._of_errors, -give, margin)

    def ascend(self, multipliers: Multipliers, violation: np.ndarray, rate: float) -> Multipliers:
        violation = np.where((multipliers.value > 0) | (violation > 0), violation, 0)
        trend = violation * multipliers.violation
        change = np.select([trend > 0, trend < 0], [_FASTER, _SLOWER], 1)
        gain = np.clip(multipliers.gain * change, *_GAINS)
        step = np.clip(rate * gain * violation, -_LONGEST_STEP, _LONGEST_STEP)
        value = multipliers.value + self._step * step
        return Multipliers(np.clip(value, 0, _HIGHEST_PRICE * self._unit), gain, violation)

    def lesson(self, multipliers: Multipliers, cut: np.ndarray) -> Lesson:
        """`cut` is a site's threshold as a probability: a false alarm costs it, a miss the rest."""
        rates = len(self._rows)
        by_rate = np.bincount(self._higher, multipliers.value * self._scale, rates)
        by_rate -= np.bincount(self._lower, multipliers.value, rates)
        terms = by_rate[self._term_rate] * self._slope * self._size
        price = np.bincount(self._term_cell, terms, self._cells).astype(np.float32)[self._cell]
        cut = cut.astype(np.float32)[self._cohort.site]
        # Prices are in units that shift a logit alike at every operating point.
        cost = cut - self._cohort.label + price * 2 * cut * (1 - cut)
        return Lesson(cost < 0, np.abs(cost) / np.where(cost < 0, 1 - cut, cut))

    def _violations(self, rates: np.ndarray) -> np.ndarray:
        return self._scale * rates[self._higher] - rates[self._lower] - self._slack

    def _rates(self, decisions: np.ndarray) -> np.ndarray:
        positives = np.bincount(self._cell, decisions, self._cells)
        terms = positives[self._term_cell] * self._slope
        return np.bincount(self._term_rate, terms, len(self._rows)) + self._intercept
