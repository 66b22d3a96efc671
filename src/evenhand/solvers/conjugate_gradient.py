"""The conjugate gradient method (Hestenes and Stiefel, 1952), cut short after a few steps."""

from collections.abc import Callable

import numpy as np

_SOLVED = 1e-12  # a squared residual


def solve(times: Callable[[np.ndarray], np.ndarray], target: np.ndarray, steps: int) -> np.ndarray:
    """About the x for which A x = target. `times` multiplies by the positive definite A."""
    solution, residual, direction = np.zeros(len(target)), target, target
    for _ in range(steps):
        squared_residual = residual @ residual
        if squared_residual < _SOLVED:
            break
        image = times(direction)
        length = squared_residual / (direction @ image)
        solution = solution + length * direction
        residual = residual - length * image
        direction = residual + direction * (residual @ residual) / squared_residual
    return solution
