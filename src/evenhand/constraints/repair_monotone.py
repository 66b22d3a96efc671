"""Keeps the repair's moves among the weights that `monotone` allows."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model


def ordered_slots(model: Model) -> np.ndarray:
    """Marks the slots whose weights must keep an order. The bias comes last, and need not."""
    is_ordered = np.zeros(model.slots + 1, bool)
    if model.has_monotone:
        for term, slots in zip(model.terms, model.term_slots, strict=True):
            is_ordered[slots][term.ordered_slots] = term.is_monotone
    return is_ordered


@dataclass(frozen=True)
class MonotoneMoves:
    """Changes of a monotone model, by slot with the bias last."""

    fitted: FittedModel

    def bent(self, change: np.ndarray, direction: np.ndarray, length: float) -> np.ndarray:
        """The direction from `change` to the monotone weights nearest to a step of this length.

        Monotone weights are a convex set, so every step along it up to that length stays in them.
        """
        here = self.fitted.parameters.direct + change[:-1]
        there = self.fitted.model.project_direct(here + length * direction[:-1])
        return np.append((there - here) / length, direction[-1])


def without_rounding(moved: FittedModel) -> FittedModel:
    """Weights that should be level may have been rounded apart, in the last digit."""
    if not moved.model.has_monotone:
        return moved
    parameters = moved.parameters._replace(table=moved.parameters.table.copy())
    parameters.direct[:] = moved.model.project_direct(parameters.direct)
    return replace(moved, parameters=parameters)
