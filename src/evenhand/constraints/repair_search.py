"""The repair's local search, with random restarts.

Each of its moves takes a direction from `repair_directions`, and an exact line search along it from
`repair_line`.
"""

import numpy as np

from evenhand.constraints.repair_directions import propose
from evenhand.constraints.repair_line import SearchPoint

# These three bound the time spent on constraints that cannot be met.
_MOST_MOVES = 400
_PATIENCE = 60  # tries in a row that gain nothing
_RESTARTS = 3
_CHEAP = 0.5  # of the budget; a dearer repair is worth another try


def best_search(start: SearchPoint, random: np.random.Generator) -> SearchPoint:
    best = search(start.fork(), random, is_restart=False)
    for _ in range(_RESTARTS):
        if best.excess == 0 and best.spent < _CHEAP * best.budget:
            break
        again = search(start.fork(), random, is_restart=True)
        best = min(best, again, key=lambda point: (point.excess, point.spent))
    return best


def search(
    point: SearchPoint,
    random: np.random.Generator,
    most_moves: int = _MOST_MOVES,
    *,
    is_restart: bool,
) -> SearchPoint:
    failures = 0
    for _ in range(most_moves):
        if point.excess == 0 or failures > _PATIENCE:
            break
        # The first direction is not random, so a restart must skip it to find anything new.
        direction, flips = propose(point, random, failures + is_restart)
        failures = 0 if point.move_along(direction, flips) else failures + 1
    return point
