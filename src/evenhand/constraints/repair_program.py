"""The cheapest decisions to change so that quotas and own constraints hold: an integer program.

`repair_choice` cannot choose them, since a quota's rates are not counts of whole rows.
"""

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.repair_line import smallest

_CANDIDATES = 256
_MOST_NODES = 50  # bounds the time, and does so alike on every machine
_INSIDE = 1e-6  # The solver meets a constraint only this nearly.


def fewest_flips(
    constraints: Constraints, decided: np.ndarray, effort: np.ndarray, most_flips: int
) -> np.ndarray | None:
    """As `choose_decisions`, for any linear constraints."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    rows, numerator = smallest(effort, _CANDIDATES), constraints.numerator
    strata, signs = constraints.stratum[rows], np.where(decided[rows], -1.0, 1.0)
    moves = np.zeros((len(rows), len(constraints.family)))
    changes = constraints.weighed(signs, rows)[:, None] * numerator.slope[strata]
    moves[np.arange(len(rows))[:, None], numerator.rate[strata]] = changes
    moves /= constraints.denominator.intercept

    rates, (higher, lower) = constraints.rates(constraints.positives(decided)), constraints.pairs()
    scale, slack = (
        each[constraints.family[higher]] for each in (constraints.scale, constraints.slack)
    )
    room = slack - (scale * rates[higher] - rates[lower]) - _INSIDE
    found = milp(
        effort[rows] / effort[rows].max(),
        integrality=np.ones(len(rows)),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint((scale * moves[:, higher] - moves[:, lower]).T, ub=room),
            LinearConstraint(np.ones(len(rows)), ub=most_flips),
        ],
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0.1},
    )
    if found.x is None:
        return None
    chosen = decided.copy()
    chosen[rows] ^= found.x > 0.5
    return chosen
