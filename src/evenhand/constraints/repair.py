"""Moves a model the least that makes its hard decisions meet the constraints exactly.

Prices get close, but a gap is a step function of the weights. Most often a few flips close it,
and `repair_rows` makes just those. Where that fails there is the local search of `repair_search`.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.operating_point import error_costs
from evenhand.constraints.repair_classes import ClassRepair
from evenhand.constraints.repair_line import SearchPoint
from evenhand.constraints.repair_monotone import MonotoneMoves, without_rounding
from evenhand.constraints.repair_rows import flip_chosen_rows
from evenhand.constraints.repair_search import best_search
from evenhand.encoding.design import Design
from evenhand.models.fitted import FittedModel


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
        positives = self.constraints.positives(fitted.decide(self.logits(fitted)))
        return not self.constraints.excess(positives).any()

    def cost(self, fitted: FittedModel) -> float:
        """Of the model's errors, less a part that is the same for every model."""
        decided = fitted.decide(self.logits(fitted))
        if self.constraints.classes:
            return float(self.errors()[np.arange(len(decided)), decided].sum())
        return float(error_costs(self.label, fitted.threshold, self.weight) @ decided)

    def errors(self) -> np.ndarray:
        """With classes, the cost of giving each row each one."""
        is_wrong = self.label[:, None] != np.arange(self.constraints.classes)
        costs: np.ndarray = is_wrong * (1.0 if self.weight is None else self.weight[:, None])
        return costs


def repair(fitted: FittedModel, problem: RepairProblem, random: np.random.Generator) -> FittedModel:
    """The closest useful model that the search finds; `problem.holds` tells if it got there.

    A monotone model stays monotone.
    """
    model = fitted.model
    design = model.design(problem.design)
    if model.classes:
        return _with_classes(fitted, replace(problem, design=design), random)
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
        best = best_search(start, random)
    parameters = fitted.parameters.moved(best.change[:-1], bias_change=best.change[-1])
    return without_rounding(replace(fitted, parameters=parameters))


def _with_classes(
    fitted: FittedModel, problem: RepairProblem, random: np.random.Generator
) -> FittedModel:
    if problem.holds(fitted):
        return fitted
    logits, slots = problem.logits(fitted), fitted.model.slots
    search = ClassRepair(problem.design, slots, logits, problem.errors(), problem.constraints)
    change = search.change(random)
    return replace(fitted, parameters=fitted.parameters.moved(change[:-1].T, change[-1]))
