"""The few prices that bring a site's gaps to their aim at the least cost.

    decision = sigmoid((margin + directions · prices) / bandwidth)
    minimise   Σ regret · decision  +  Σ penalty(scale · one rate − another − aim)

Smoothed decisions make the rates differentiable, and less noisy than hard ones. The penalty is a
squared number of standard errors, so a small group's luck is not paid for, and it turns linear at a
highest price, so an aim out of reach does not wreck the model. It is solved by Gauss–Newton steps,
for all the sites of one shape at once. With classes, a softmax takes the sigmoid's place.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.constraints.smoothing import smoothing_of
from evenhand.fairness.aim import HIGHEST_PRICE, margin_to_show, rate_variance

_STEPS = 8
_STIFFNESS = 0.03  # the cost of missing an aim by √2 standard errors
_GENTLE_PRICE = 0.7  # at one standard error from no gap, where the tolerance is too tight
_LONGEST_STEP = 6.0  # in bandwidths, as the root mean square over rows
_RIDGE = 1e-4  # keeps a price at 0 where no row is near the threshold
_STACKED_NUMBERS = 2**20  # keeps the stack in the processor's cache


class PriceProblem(NamedTuple):
    """One site's. Rates are linear in the decisions: intercept + slopes @ decisions.

    With classes, the first three fields are (classes, rows), and each class has its own prices.
    """

    margin: np.ndarray  # by row, like the next three: the logit less the threshold
    shift: np.ndarray  # what is added to it beside the prices
    regret: np.ndarray  # of a positive decision, over the number of rows
    directions: np.ndarray  # (prices, rows)
    slopes: np.ndarray  # (rates, rows)
    intercept: np.ndarray  # by rate, like the next eight
    rows: np.ndarray  # its denominator, as an effective size
    doubt: np.ndarray  # the share of its sampling variance that other evidence has left
    family: np.ndarray  # Rates are compared within a family.
    judged_with: np.ndarray  # the same for one group's rates under one definition
    scale: np.ndarray
    slack: np.ndarray
    errors_inside: np.ndarray  # how many standard errors inside its bound to aim
    judging_ratio: np.ndarray  # as in `margin_to_show`
    bandwidth: np.ndarray  # (1,)
    prices: np.ndarray  # where to start
    given: np.ndarray = np.zeros(0)  # by rate, with classes: the class that it counts


class Solution(NamedTuple):
    prices: np.ndarray
    is_too_tight: np.ndarray  # by rate: the margin that it needs is more than its tolerance
    curvature: np.ndarray  # among the prices, of the cost and of the penalties that bind


_BY_ROW = {"margin", "shift", "regret", "directions", "slopes"}


def solve(problems: Sequence[PriceProblem]) -> list[Solution]:
    by_shape = defaultdict(list)
    for place, problem in enumerate(problems):
        rates, rows = problem.slopes.shape
        coarse = 2 ** max(rows.bit_length() - 3, 0)  # Padding adds a quarter at most.
        by_shape[rates, len(problem.prices), rows + -rows % coarse].append(place)
    solutions: dict[int, Solution] = {}
    for (rates, prices, rows), places in by_shape.items():
        at_once = max(_STACKED_NUMBERS // (rows * (rates + prices)), 1)
        for start in range(0, len(places), at_once):
            some = places[start : start + at_once]
            solved = _Search(_stacked([problems[place] for place in some], rows)).run()
            solutions.update(zip(some, map(Solution, *solved), strict=True))
    return [solutions[place] for place in range(len(problems))]


def _stacked(problems: list[PriceProblem], rows: int) -> PriceProblem:
    """A row of zeros counts for nothing."""
    fields = []
    for name, arrays in zip(PriceProblem._fields, zip(*problems, strict=True), strict=True):
        longest = rows if name in _BY_ROW else max(array.shape[-1] for array in arrays)
        shape = (*arrays[0].shape[:-1], longest)
        stack = np.zeros((len(arrays), *shape))
        for place, array in enumerate(arrays):
            stack[place, ..., : array.shape[-1]] = array
        fields.append(stack)
    return PriceProblem._make(fields)


class _Search:
    """Every array has the sites on its first axis. A pair of rates is (the higher, the lower)."""

    def __init__(self, stacked: PriceProblem) -> None:
        self._problem = p = stacked
        self._smooth = smoothing_of(stacked)
        self._rows = np.count_nonzero(p.directions.any(axis=1), axis=1)[:, None]
        # Smoothing alone would move the threshold a little. This keeps the unpriced model optimal.
        self._tilt = self._smooth.of_regret(self._smooth.decisions(p.margin))

        rates = self._rates(self._decisions(p.prices))
        variance = p.doubt * rate_variance(rates, p.rows)
        of_pair = self._of_pairs(variance)
        wanted = p.errors_inside[:, :, None] * np.sqrt(of_pair)
        room = (p.slack + (1 - p.scale) * rates)[:, :, None]
        is_pair = (p.family[:, :, None] == p.family[:, None, :]) & ~np.eye(
            len(rates[0]), dtype=bool
        )
        self._is_too_tight = (is_pair & (wanted > room)).any(axis=2)
        if p.judging_ratio.any():
            error = np.sqrt(self._of_pairs(rate_variance(rates, p.rows)))
            wanted = np.maximum(wanted, margin_to_show(error, p.judging_ratio[:, :, None], room))
        self._aim = p.slack[:, :, None] - np.minimum(wanted, room)
        # With many groups, many pairs push on each one at once.
        self._share = is_pair / np.maximum(is_pair.sum(axis=2, keepdims=True), 1)
        # A definition's gap is that of its worst rate, so its noisiest sets what is worth closing.
        together = p.judged_with[:, :, None] == p.judged_with[:, None, :]
        noisiest = self._of_pairs((together * variance[:, None, :]).max(axis=2))
        firm, gentle = _STIFFNESS / of_pair, _GENTLE_PRICE / np.sqrt(noisiest)
        is_out_of_reach = p.errors_inside[:, :, None] * np.sqrt(noisiest) > room
        self._stiffness = np.where(is_out_of_reach, np.minimum(gentle, firm), firm)

    def run(self) -> Solution:
        prices = self._problem.prices
        decisions = self._decisions(prices)
        value, length = self._objective(prices, decisions), np.ones((len(prices), 1))
        for _ in range(_STEPS):
            step, curvature = self._step(prices, decisions)
            tried = prices + length * step
            tried_decisions = self._decisions(tried)
            tried_value = self._objective(tried, tried_decisions)
            is_better = (tried_value <= value)[:, None]
            prices = np.where(is_better, tried, prices)
            decisions[is_better[:, 0]] = tried_decisions[is_better[:, 0]]
            value = np.minimum(value, tried_value)
            length = np.where(is_better, np.minimum(2 * length, 1), length / 3)
        return Solution(prices, self._is_too_tight, curvature)

    def _of_pairs(self, variance: np.ndarray) -> np.ndarray:
        of_gaps: np.ndarray = (self._problem.scale**2 * variance)[:, :, None] + variance[:, None, :]
        return of_gaps

    def _decisions(self, prices: np.ndarray) -> np.ndarray:
        p = self._problem
        return self._smooth.decisions(p.margin + p.shift + self._smooth.moves(prices))

    def _rates(self, decisions: np.ndarray) -> np.ndarray:
        rates: np.ndarray = self._problem.intercept + self._smooth.counted(decisions)
        return rates

    def _misses(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each pair is past its aim, and the price of that."""
        rates = self._rates(decisions)
        gaps = (self._problem.scale * rates)[:, :, None] - rates[:, None, :]
        miss = np.maximum(gaps - self._aim, 0)
        return miss, np.minimum(self._stiffness * miss, HIGHEST_PRICE)

    def _objective(self, prices: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        miss, price = self._misses(decisions)
        penalty = self._share * price * (miss - price / self._stiffness / 2)  # Huber's
        cost = _by_site(self._problem.regret, decisions) - np.vecdot(self._tilt, prices)
        total: np.ndarray = cost + penalty.sum(axis=(1, 2)) + _RIDGE / 2 * np.vecdot(prices, prices)
        return total

    def _step(self, prices: np.ndarray, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = self._problem
        of_regret, of_rates, curvature = self._smooth.derivatives(decisions)
        miss, price = self._misses(decisions)
        price = self._share * price
        by_rate = p.scale * price.sum(axis=2) - price.sum(axis=1)
        gradient = of_regret - self._tilt + np.vecmat(by_rate, of_rates)

        firmness = price / (miss + 1e-300)
        across = p.scale[:, :, None] * firmness
        own = p.scale * across.sum(axis=2) + firmness.sum(axis=1)
        among_rates = own[:, :, None] * np.eye(own.shape[1]) - across - across.mT
        curvature /= self._rows[:, :, None]
        curvature += of_rates.mT @ among_rates @ of_rates + _RIDGE * np.eye(prices.shape[1])
        step = -np.linalg.solve(curvature, (gradient + _RIDGE * prices)[:, :, None])[:, :, 0]

        moved = self._smooth.moves(step)
        size = np.sqrt(_by_site(moved, moved)[:, None] / self._rows) / p.bandwidth
        return step / np.maximum(size / _LONGEST_STEP, 1), curvature


def _by_site(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of their products, over the rows and any classes."""
    total: np.ndarray = np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1))
    return total
