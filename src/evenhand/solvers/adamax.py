"""AdaMax (Kingma and Ba, 2015) with short memories, for a run of few steps.

m ← (m + g) / 2,    v ← max(0.9 v, g²),    x ← x − rate · m / (√v + ε)
"""

from collections.abc import Callable, Sequence

import numpy as np

Arrays = Sequence[np.ndarray]


def minimise_by_adamax(
    gradient: Callable[[Arrays], Arrays],
    start: Arrays,
    rates: Callable[[int], Sequence[float]],
    steps: int,
) -> Arrays:
    """`rates` gives each array's, from the steps done."""
    point = [array.copy() for array in start]
    first, second = ([np.zeros_like(array) for array in start] for _ in range(2))
    for done in range(steps):
        for at, (slope, rate) in enumerate(zip(gradient(point), rates(done), strict=True)):
            first[at] = (first[at] + slope) / 2
            second[at] = np.maximum(0.9 * second[at], slope * slope)
            point[at] -= rate * first[at] / (np.sqrt(second[at]) + 1e-6)
    return point
