"""Keeps the repair's moves among the weights that `monotone` allows."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.models.fitted import FittedModel


@dataclass(frozen=True)
class MonotoneMoves:
    """Changes of a monotone model, by slot with the bias last."""

    fitted: FittedModel

    def nearest(self, change: np.ndarray) -> np.ndarray:
        weights = self.fitted.parameters.direct
        return np.append(
            self.fitted.model.project_direct(weights + change[:-1]) - weights, change[-1]
        )

    def bent(self, change: np.ndarray, direction: np.ndarray, length: float) -> np.ndarray:
        """The direction from `change` to the monotone weights nearest to a step of this length.

        Monotone weights are a convex set, so every step along it up to that length stays in them.
        """
        toward: np.ndarray = (self.nearest(change + length * direction) - change) / length
        return toward


def without_rounding(moved: FittedModel) -> FittedModel:
    """Weights that should be level may have been rounded apart, in the last digit."""
    if not moved.model.has_monotone:
        return moved
    parameters = moved.parameters._replace(table=moved.parameters.table.copy())
    parameters.direct[:] = moved.model.project_direct(parameters.direct)
    return replace(moved, parameters=parameters)
