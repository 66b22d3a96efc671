"""Moves a model the least that makes its hard decisions meet the constraints exactly.

Gradient steps get close, but a gap is a step function of the weights. So the last stretch is
searched exactly: pick a direction that carries the right rows across the threshold, list the points
along it at which each decision flips, and stop at the first where every constraint holds.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.constraints.bounds import Constraints
from evenhand.constraints.operating_point import error_costs, share_leeway
from evenhand.encoding.design import Design
from evenhand.models.fitted import FittedModel

_ATTEMPTS = 400
_PATIENCE = 60
_RESTARTS = 3
_CHEAP = 0.5  # of the budget; a dearer repair is worth another try
_SOLVER_STEPS = 6
_CLEARANCE = 2e-5  # Logits stay this far from the threshold, so rounding flips no decision.
_MOST_FLIPS = 4096
_HELD_ROWS = 256
_TOLL = 0.02
# A constant meets most constraints. To stay useful, a model may lose only this share of its lead
# over the best constant, or this share of its rows if that is more.
_SPARE_LEAD, _SPARE_ROWS = 2 / 3, 0.03


@dataclass(frozen=True)
class Problem:
    design: Design
    label: np.ndarray
    group: np.ndarray
    constraints: Constraints
    share: float | None

    def logits(self, model: FittedModel) -> np.ndarray:
        return model.logits(self.design, self.group)

    def holds(self, model: FittedModel) -> bool:
        positives = self.constraints.positives(self.logits(model) > model.threshold)
        return not self.constraints.excess(positives).any()

    def cost(self, model: FittedModel) -> float:
        """Of the model's errors, less that of deciding every row negative."""
        flagged = self.logits(model) > model.threshold
        return float(error_costs(self.label, model.threshold) @ flagged)


def repair(model: FittedModel, problem: Problem, random: np.random.Generator) -> FittedModel:
    """The closest useful model that the search finds; `problem.holds` tells if it got there."""
    search = _Search(model, problem).run(random, 0)
    for _ in range(_RESTARTS):
        if search.distance == 0 and search.spent < _CHEAP * search.budget:
            break
        search = min(search, _Search(model, problem).run(random, 1), key=_Search.standing)
    table = model.table.copy()
    table[:, 0] += search.change[:-1]
    bias = model.bias.copy()
    bias[0] += search.change[-1]
    return replace(model, table=table, bias=bias)


class _Search:
    def __init__(self, model: FittedModel, problem: Problem) -> None:
        self._constraints = problem.constraints
        rows, width = len(problem.label), len(model.table)
        self._index = np.column_stack([problem.design.index, np.full(rows, width)])
        self._value = np.column_stack([problem.design.value, np.ones(rows, np.float32)])
        # Distance is measured on logits, so a rare category's weight may move further.
        usage = np.bincount(self._index.ravel(), self._value.ravel() ** 2, width + 1)
        self._freedom = 1 / (usage + 5)
        self._margin = problem.logits(model) - model.threshold
        self._cost = error_costs(problem.label, model.threshold)
        self._positives = self._constraints.positives(self._margin > 0)
        self._flagged = self._positives.sum()
        self._leeway = share_leeway(problem.share, rows) if problem.share else rows
        lead = min(0, self._cost.sum()) - self._cost @ (self._margin > 0)
        self.budget = max(_SPARE_LEAD * lead, _SPARE_ROWS * np.abs(self._cost).sum())
        self.spent = 0.0
        self.change = np.zeros(width + 1)
        excess = self._constraints.excess(self._positives)
        self.distance = float(self._distances(excess, self._flagged))

    def standing(self) -> tuple[float, float]:
        return self.distance, self.spent

    def run(self, random: np.random.Generator, wildness: int) -> "_Search":
        stalled = 0
        for _ in range(_ATTEMPTS):
            if self.distance == 0 or stalled > _PATIENCE:
                break
            stalled = 0 if self._advance(random, stalled + wildness) else stalled + 1
        return self

    def _advance(self, random: np.random.Generator, stalled: int) -> bool:
        """Tries one direction, a wilder one the longer the search has stalled."""
        wish, flips = self._wishes(random, stalled)
        reach = 8 + int(4 * flips * (2 ** random.uniform(-1.5, 1.5) if stalled else 1))
        near = _smallest(np.abs(self._margin), reach)
        pushes = wish[self._constraints.cell[near]]
        # A row already on the wished side need only stay where it is.
        pushes = np.where(pushes * self._margin[near] < 0, pushes, 0.3 * pushes)
        if stalled % 4 == 1 and len(far := self._stragglers(wish, near)):
            # A tiny group may have no row near the threshold. Fetch one, and hold the others.
            near = _smallest(np.abs(self._margin), _HELD_ROWS)
            fetched = random.choice(far, 1)
            near, pushes = np.append(near, fetched), np.append(0 * near, -self._margin[fetched])
            reach = _MOST_FLIPS
        direction = self._direction(near, pushes)
        if stalled % 4 == 3:
            # Moving the threshold keeps the ranking, and alone can match a tiny group's rate.
            direction *= random.integers(2)
            direction[-1] += random.choice([-1, 1])
        return self._slide(direction, min(2 * reach, _MOST_FLIPS))

    def _distances(self, excess: np.ndarray, flagged: np.ndarray) -> np.ndarray:
        drift = np.abs(flagged - self._flagged) - self._leeway
        return excess.sum(axis=-1) + 4 * np.maximum(drift, 0) / len(self._margin)

    def _wishes(self, random: np.random.Generator, stalled: int) -> tuple[np.ndarray, float]:
        """Which way each cell's rows should move, and about how many flips are needed."""
        constraints = self._constraints
        rows, family = constraints.denominator.intercept, constraints.family
        rates = constraints.rates(self._positives)
        # Rates head for a band around the family's mean, or around one group's when stalled.
        trust = random.exponential(size=len(rows)) ** 4 if stalled else np.sqrt(rows)
        centre = (np.bincount(family, trust * rates) / np.bincount(family, trust))[family]
        scale = constraints.scale[family]
        half = (constraints.slack[family] + (1 - scale) * centre) / 2
        needed = np.clip(rates, centre - half, centre + half) - rates
        needed *= constraints.excess_of(rates)[family] > 0
        wish = (constraints.numerator.slope * needed[constraints.numerator.rate]).sum(axis=1)
        if self._leeway < len(self._margin):
            wish += (self._flagged - self._positives.sum() - needed @ rows / 2) / len(self._margin)
        return wish / (np.abs(wish).max() + 1e-30), float(np.abs(needed) @ rows)

    def _stragglers(self, wish: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The nearest row that should flip, in each cell that has none among the `near` rows."""
        cell = self._constraints.cell
        should_flip = wish[cell] * self._margin < 0
        (rows,) = np.nonzero(should_flip & ~np.isin(cell, cell[near[should_flip[near]]]))
        rows = rows[np.argsort(np.abs(self._margin[rows]))]
        return rows[np.unique(cell[rows], return_index=True)[1]]

    def _direction(self, near: np.ndarray, wish: np.ndarray) -> np.ndarray:
        """The smallest change of weights that moves the near rows as wished: ridge regression."""
        index, value = self._index[near], self._value[near]

        def weights(pushes: np.ndarray) -> np.ndarray:
            terms = (value * pushes[:, None]).ravel()
            return self._freedom * np.bincount(index.ravel(), terms, len(self._freedom))

        ridge = 0.3 * (self._freedom[index] * value**2).sum(axis=1).mean()
        pushes, residual, heading = np.zeros(len(near)), wish, wish
        for _ in range(_SOLVER_STEPS):  # Conjugate gradients.
            if (size := residual @ residual) < 1e-12:
                break
            image = (weights(heading)[index] * value).sum(axis=1) + ridge * heading
            length = size / (heading @ image)
            pushes, residual = pushes + length * heading, residual - length * image
            heading = residual + heading * (residual @ residual) / size
        return weights(pushes)

    def _slide(self, direction: np.ndarray, flips: int) -> bool:
        speed = np.einsum("ij,ij->i", direction[self._index], self._value)
        (crossing,) = np.nonzero((speed * self._margin <= 0) & (np.abs(speed) > 1e-6))
        times = -self._margin[crossing] / speed[crossing]
        order = _smallest(times, flips + 1)
        order = order[np.argsort(times[order], kind="stable")]
        rows, times = crossing[order], times[order]
        if len(rows) <= flips:
            times = np.append(times, 1.1 * times[-1:] + 1e-3)
        rows = rows[:flips]
        if not len(rows):
            return False
        cells, signs = self._constraints.cell[rows], np.sign(speed[rows])
        excess = self._constraints.excess_along(self._positives, cells, signs)
        distances = self._distances(excess, self._positives.sum() + signs.cumsum())
        pace = np.abs(speed[rows])
        room = np.diff(times) * np.minimum(pace, np.append(pace[1:], np.inf))
        spent = self.spent + (signs * self._cost[rows]).cumsum()
        distances[(room < 2 * _CLEARANCE) | (spent > self.budget)] = np.inf
        # Each flip must earn its keep, or the search would wreck the model for a sliver of gap.
        toll = np.arange(len(rows)) * _TOLL / len(self._margin)
        feasible = distances == 0
        best = int(feasible.argmax() if feasible.any() else (distances + toll).argmin())
        if distances[best] >= self.distance - 1e-9:
            return False
        time = (times[best] + times[best + 1]) / 2
        self._margin = self._margin + time * speed
        self.change += time * direction
        self.spent = float(spent[best])
        self._positives += np.bincount(cells[: best + 1], signs[: best + 1], len(self._positives))
        self.distance = float(distances[best])
        return True


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, count)[:count]
