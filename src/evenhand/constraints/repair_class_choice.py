"""Chooses the rows whose change of class would meet the constraints, before any weight moves.

A row that leaves one class joins another, so families cannot be mended one at a time, as they are
in `repair_choice`. This is an integer programme, with a yes or no for each move of a row, and a
floor for each family: all its rates must lie between the floor and the tolerance above it.
"""

import numpy as np
from scipy import sparse

from evenhand.constraints.excess import Constraints

_MOST_NODES = 200  # bounds the solver's work, and unlike a time limit is the same on any machine
_NEAR_ENOUGH = 0.2  # of the least effort
_ROUNDING = 1e-5  # more than the solver's own


def choose_classes(
    constraints: Constraints, decided: np.ndarray, effort: np.ndarray, of_a_kind: int
) -> np.ndarray | None:
    from scipy.optimize import Bounds, LinearConstraint, milp

    row, to = _cheapest_moves(constraints, decided, effort, of_a_kind)
    sizes, families = constraints.denominator.intercept, len(constraints.slack)
    stratum, rate, slope = constraints.numerator.nonzero_slopes()
    counts = sparse.csc_array((slope, (rate, stratum)), (len(sizes), constraints.strata))
    first = constraints.stratum[row]
    by_move = (counts[:, first + to] - counts[:, first + decided[row]]) * constraints.weighed(
        np.ones(len(row)), row
    )
    floors = sparse.csc_array((-sizes, (np.arange(len(sizes)), constraints.family)))
    hits = constraints.numerator.at(constraints.positives(decided))
    room = np.maximum(constraints.slack - _ROUNDING, 0)[constraints.family] * sizes
    once = sparse.csc_array(
        (np.ones(len(row)), (row, np.arange(len(row)))), (len(decided), len(row) + families)
    )
    cost = effort[row, to]
    found = milp(
        np.append(cost / np.median(cost), np.zeros(families)),
        integrality=np.append(np.ones(len(row)), np.zeros(families)),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(sparse.hstack([by_move, floors]), -hits, room - hits),
            LinearConstraint(once.tocsr()[np.unique(row)], ub=1),
        ],
        options={"node_limit": _MOST_NODES, "mip_rel_gap": _NEAR_ENOUGH},
    )
    if found.x is None:
        return None
    chosen, is_made = decided.copy(), found.x[: len(row)] > 0.5
    chosen[row[is_made]] = to[is_made]
    return None if constraints.excess(constraints.positives(chosen)).any() else chosen


def _cheapest_moves(constraints, decided, effort, of_a_kind):
    row, to = np.nonzero(decided[:, None] != np.arange(constraints.classes))
    kind = (constraints.stratum[row] + decided[row]) * constraints.classes + to
    order = np.lexsort((effort[row, to], kind))
    place = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    kept = order[place < of_a_kind]
    return row[kept], to[kept]
