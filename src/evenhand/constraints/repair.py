"""Moves a model the least that makes its hard decisions meet the constraints exactly.

Prices get close, but a gap is a step function of the weights. Most often a few flips close it,
and `repair_rows` makes just those. Where that fails there is a local search with random restarts.
Each of its moves takes a direction from `repair_directions`, and an exact line search along it from
`repair_line`.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.operating_point import error_costs
from evenhand.constraints.repair_directions import propose
from evenhand.constraints.repair_line import SearchPoint
from evenhand.constraints.repair_monotone import MonotoneMoves, without_rounding
from evenhand.constraints.repair_rows import flip_chosen_rows
from evenhand.encoding.design import Design
from evenhand.models.fitted import FittedModel

# These three bound the time spent on constraints that cannot be met.
_MOST_MOVES = 400
_PATIENCE = 60  # tries in a row that gain nothing
_RESTARTS = 3
_CHEAP = 0.5  # of the budget; a dearer repair is worth another try


@dataclass(frozen=True)
class RepairProblem:
    """One site's training rows, and what its decisions on them must meet."""

    design: Design
    label: np.ndarray
    group: np.ndarray
    constraints: Constraints
    share: float | None  # of the rows to flag, if the site has set one
    weight: np.ndarray | None = None  # of each row's errors, which is 0 where it has no label

    def under(self, constraints: Constraints) -> "RepairProblem":
        return replace(self, constraints=constraints)

    def logits(self, fitted: FittedModel) -> np.ndarray:
        return fitted.logits(self.design, self.group)

    def holds(self, fitted: FittedModel) -> bool:
        positives = self.constraints.positives(self.logits(fitted) > fitted.threshold)
        return not self.constraints.excess(positives).any()

    def cost(self, fitted: FittedModel) -> float:
        """Of the model's errors, less that of deciding every row negative."""
        flagged = self.logits(fitted) > fitted.threshold
        return float(error_costs(self.label, fitted.threshold, self.weight) @ flagged)


def repair(fitted: FittedModel, problem: RepairProblem, random: np.random.Generator) -> FittedModel:
    """The closest useful model that the search finds; `problem.holds` tells if it got there.

    A monotone model stays monotone.
    """
    model = fitted.model
    design = model.design(problem.design)
    start = SearchPoint(
        design=design,
        slots=model.slots,
        margin=fitted.logits(design, problem.group) - fitted.threshold,
        cost=error_costs(problem.label, fitted.threshold, problem.weight),
        constraints=problem.constraints,
        share=problem.share,
        monotone=MonotoneMoves(fitted) if model.has_monotone else None,
    )
    if start.excess == 0:
        return fitted

    best = start.fork()
    flip_chosen_rows(best)
    if best.excess:
        best = _best_search(start, random)
    parameters = fitted.parameters.moved(best.change[:-1], bias_change=best.change[-1])
    return without_rounding(replace(fitted, parameters=parameters))


def _best_search(start: SearchPoint, random: np.random.Generator) -> SearchPoint:
    best = _search(start.fork(), random, is_restart=False)
    for _ in range(_RESTARTS):
        if best.excess == 0 and best.spent < _CHEAP * best.budget:
            break
        again = _search(start.fork(), random, is_restart=True)
        best = min(best, again, key=lambda point: (point.excess, point.spent))
    return best


def _search(point: SearchPoint, random: np.random.Generator, *, is_restart: bool) -> SearchPoint:
    failures = 0
    for _ in range(_MOST_MOVES):
        if point.excess == 0 or failures > _PATIENCE:
            break
        # The first direction is not random, so a restart must skip it to find anything new.
        direction, flips = propose(point, random, failures + is_restart)
        failures = 0 if point.move_along(direction, flips) else failures + 1
    return point
