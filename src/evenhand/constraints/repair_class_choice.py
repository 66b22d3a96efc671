"""Chooses the few changes of class that would meet the constraints, before any weight moves.

A row that leaves one class joins another, so families cannot be mended one at a time, as they are
in `repair_choice`. This is an integer programme. It has a yes or no for each move of a row to a
class, and a floor for each family, whose rates must all lie within the tolerance above that floor.
"""

import numpy as np
from scipy import sparse

from evenhand.constraints.excess import Constraints

# Moves are of a kind if they take rows of one stratum from one class to one other.
_MOST_OF_A_KIND = 12
_MOST_MOVES, _FEWEST_MOVES = 1024, 256
_MOVES_TIMES_FAMILIES = 16_384  # Each family makes the programme harder.
_MOST_NODES = 10  # bounds the solver's work, and unlike a time limit is the same on any machine
_NEAR_ENOUGH = 0.2  # of the least effort
_ROUNDING = 1e-5  # more than the solver's own


def choose_classes(
    constraints: Constraints,
    decided: np.ndarray,
    effort: np.ndarray,
    leader: np.ndarray,
    errors: np.ndarray,
    budget: float,
) -> np.ndarray | None:
    """Classes near `decided` that meet the constraints, or None if none are found.

    `effort` (rows, classes) is what each move takes. The moves may add `budget` to the rows'
    `errors`. Rows that no model can tell apart have one of them as `leader`, and move together.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    row, to = _cheapest_moves(constraints, decided, effort, leader)
    if not len(row):
        return None
    sizes, family = constraints.denominator.intercept, constraints.family
    moves, families = len(row), len(constraints.slack)
    # A floor is counted in rows of its largest rate, so that the solver's rounding stays small.
    largest = np.maximum.reduceat(sizes, constraints.first_rate)
    floors = sparse.csc_array((-sizes / largest[family], (np.arange(len(sizes)), family)))
    added = sparse.hstack([_hits_added(constraints, decided, leader, row, to), floors])
    hits = constraints.numerator.at(constraints.positives(decided))
    room = np.maximum(constraints.slack - _ROUNDING, 0)[family] * sizes
    rows, place = np.unique(row, return_inverse=True)
    of_row = sparse.csc_array(
        (np.ones(moves), (place, np.arange(moves))), (len(rows), moves + families)
    )
    of_leader = np.zeros(errors.shape)
    np.add.at(of_leader, leader, errors)
    spent = np.append(of_leader[row, to] - of_leader[row, decided[row]], np.zeros(families))
    found = milp(
        np.append(effort[row, to] / np.median(effort[row, to]), np.zeros(families)),
        integrality=np.arange(moves + families) < moves,
        bounds=Bounds(0, np.append(np.ones(moves), largest)),
        constraints=[
            LinearConstraint(added, -hits, room - hits),
            LinearConstraint(of_row, ub=1),
            LinearConstraint(spent, ub=budget),
        ],
        # Presolving is slower here, and can make the solver print to the terminal.
        options={"presolve": False, "node_limit": _MOST_NODES, "mip_rel_gap": _NEAR_ENOUGH},
    )
    if found.x is None:
        return None
    chosen, is_made = decided.copy(), found.x[:moves] > 0.5
    chosen[row[is_made]] = to[is_made]
    return (
        None if constraints.excess(constraints.positives(chosen[leader])).any() else chosen[leader]
    )


def _cheapest_moves(
    constraints: Constraints, decided: np.ndarray, effort: np.ndarray, leader: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each one's leader and new class."""
    leads = leader == np.arange(len(leader))
    is_other = decided[:, None] != np.arange(constraints.classes)
    row, to = np.nonzero(leads[:, None] & is_other & np.isfinite(effort))
    cost = effort[row, to]
    kind = (constraints.stratum[row] + decided[row]) * constraints.classes + to
    order = np.lexsort((cost, kind))
    place = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    order, place = order[place < _MOST_OF_A_KIND], place[place < _MOST_OF_A_KIND]
    # A kind's later moves are of use only together with its earlier ones.
    most = np.clip(_MOVES_TIMES_FAMILIES // len(constraints.slack), _FEWEST_MOVES, _MOST_MOVES)
    kept = order[np.argsort(cost[order] * (place + 1), kind="stable")[:most]]
    return row[kept], to[kept]


def _hits_added(
    constraints: Constraints,
    decided: np.ndarray,
    leader: np.ndarray,
    row: np.ndarray,
    to: np.ndarray,
) -> sparse.csc_array:
    """(rates, moves): what each move adds to each numerator."""
    rows = len(leader)
    weight = constraints.weighed(np.ones(rows))
    followers = sparse.csr_array((weight, (leader, np.arange(rows))), (rows, rows))[row].tocoo()
    move, follower = followers.coords
    first, shape = constraints.stratum[follower], (constraints.strata, len(row))
    arriving = sparse.csc_array((followers.data, (first + to[move], move)), shape)
    leaving = sparse.csc_array((followers.data, (first + decided[follower], move)), shape)
    stratum, rate, slope = constraints.numerator.nonzero_slopes()
    counts = sparse.csc_array((slope, (rate, stratum)), (len(constraints.family), shape[0]))
    return counts @ (arriving - leaving)
