"""Limited-memory BFGS (Nocedal, 1980), for objectives that are dear to evaluate.

It starts from a good preconditioner, and tries the whole step first. So where the preconditioner is
the inverse curvature, it is Newton's method, and one evaluation is often enough.
"""

from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # its value and gradient
Solve = Callable[[np.ndarray], np.ndarray]

_BACKTRACK = 0.3


def minimise(
    objective: Objective, start: np.ndarray, precondition: Solve, evaluations: int, tolerance: float
) -> np.ndarray:
    """Stops when the next step promises to gain less than `tolerance`."""
    point, (value, gradient) = start, objective(start)
    history: list[tuple[np.ndarray, np.ndarray]] = []  # changes of the point and of the gradient
    step = -precondition(gradient)
    for _ in range(evaluations):
        if -(step @ gradient) / 2 < tolerance:
            point = point + step
            break
        new_value, new_gradient = objective(point + step)
        if not new_value < value:
            step = step * _BACKTRACK
            continue
        if step @ (new_gradient - gradient) > 0:
            history.append((step, new_gradient - gradient))
        point, value, gradient = point + step, new_value, new_gradient
        step = -_two_loops(gradient, history, precondition)
    return point


def _two_loops(
    gradient: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]], precondition: Solve
) -> np.ndarray:
    shares = []
    for step, change in reversed(history):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    solution = precondition(gradient)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        solution = solution + (share - change @ solution / (step @ change)) * step
    return solution
