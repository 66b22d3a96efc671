"""A price problem's smoothed decisions, and how its prices move them.

Any axes in front of a problem's own are those of stacked sites.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit, softmax

if TYPE_CHECKING:
    from evenhand.constraints.price_search import PriceProblem


class Derivatives(NamedTuple):
    """With respect to the prices."""

    of_regret: np.ndarray
    of_rates: np.ndarray  # (rates, prices)
    curvature: np.ndarray  # of the regret, times the number of rows


class Sigmoid:
    """Of a yes or no decision."""

    def __init__(self, problem: PriceProblem) -> None:
        self._problem = problem

    def moves(self, prices: np.ndarray) -> np.ndarray:
        """What the prices add to the margins."""
        added: np.ndarray = np.vecmat(prices, self._problem.directions)
        return added

    def decisions(self, margin: np.ndarray) -> np.ndarray:
        soft: np.ndarray = expit(margin / self._problem.bandwidth)
        return soft

    def counted(self, decisions: np.ndarray) -> np.ndarray:
        """What the decisions add to each rate's intercept."""
        by_rate: np.ndarray = np.matvec(self._problem.slopes, decisions)
        return by_rate

    def of_regret(self, decisions: np.ndarray) -> np.ndarray:
        p = self._problem
        by_price: np.ndarray = np.matvec(p.directions, self._steepness(decisions) * p.regret)
        return by_price

    def derivatives(self, decisions: np.ndarray) -> Derivatives:
        p = self._problem
        moving = p.directions * self._steepness(decisions)[:, None, :]
        # Near the threshold, regret falls by a quarter for each logit.
        curvature = moving @ p.directions.mT / 4
        return Derivatives(np.matvec(moving, p.regret), p.slopes @ moving.mT, curvature)

    def _steepness(self, decisions: np.ndarray) -> np.ndarray:
        steepness: np.ndarray = decisions * (1 - decisions) / self._problem.bandwidth
        return steepness


class Softmax(Sigmoid):
    """Of a choice of class. Margins, regrets and decisions are (classes, rows).

    Each class has a price for each direction, and a class's prices lie together.
    """

    def moves(self, prices: np.ndarray) -> np.ndarray:
        directions = self._problem.directions
        added: np.ndarray = (
            prices.reshape(*prices.shape[:-1], -1, directions.shape[-2]) @ directions
        )
        return added

    def decisions(self, margin: np.ndarray) -> np.ndarray:
        soft: np.ndarray = softmax(margin / self._problem.bandwidth[..., None], axis=-2)
        return soft

    def counted(self, decisions: np.ndarray) -> np.ndarray:
        by_rate: np.ndarray = np.vecdot(self._problem.slopes, self._by_rate(decisions))
        return by_rate

    def of_regret(self, decisions: np.ndarray) -> np.ndarray:
        p = self._problem
        over_mean = p.regret - (p.regret * decisions).sum(axis=1, keepdims=True)
        by_class = (decisions * over_mean) @ p.directions.mT
        by_price: np.ndarray = by_class.reshape(len(decisions), -1) / p.bandwidth
        return by_price

    def derivatives(self, decisions: np.ndarray) -> Derivatives:
        """A class's share moves with another's margin by share · (is the same − the other's)."""
        p = self._problem
        sites, classes, rows = decisions.shape
        moving = (decisions[:, :, None] * p.directions[:, None]).reshape(sites, -1, rows)
        class_of_price = np.repeat(np.arange(classes), p.directions.shape[1])

        def against_prices(by_row: np.ndarray, own_class: np.ndarray) -> np.ndarray:
            own = np.tile(by_row @ p.directions.mT, classes)
            is_own = own_class[..., None] == class_of_price
            result: np.ndarray = (is_own * own - by_row @ moving.mT) / p.bandwidth[..., None]
            return result

        # At a border, the two classes' regrets part by half of the likelier's chance a logit.
        parting = softmax(p.margin, axis=1).max(axis=1, keepdims=True) / 2
        return Derivatives(
            self.of_regret(decisions),
            against_prices(p.slopes * self._by_rate(decisions), p.given),
            against_prices(moving * parting, class_of_price),
        )

    def _by_rate(self, decisions: np.ndarray) -> np.ndarray:
        given = self._problem.given.astype(np.intp)
        return np.take_along_axis(decisions, given[..., None], axis=-2)


def smoothing_of(problem: PriceProblem) -> Sigmoid:
    has_classes = problem.margin.ndim == problem.directions.ndim
    return Softmax(problem) if has_classes else Sigmoid(problem)
