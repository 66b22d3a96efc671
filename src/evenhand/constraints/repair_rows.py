"""The repair's first try: flip a few chosen rows, and leave every other decision as it is.

The gap that is left on the training rows is mostly their own luck. So the change should say as
little as it can about anyone else: it is the smallest that puts each row on its chosen side,

    min |change|²  such that  side · (margin + X change) > 0 for every row

which is a hard-margin support vector machine, solved here by an active-set method.
"""

import numpy as np

from evenhand.constraints.repair_choice import choose_decisions
from evenhand.constraints.repair_line import CLEARANCE, SearchPoint
from evenhand.constraints.repair_program import fewest_flips

_MOST_FLIPS = 64  # More than this is no luck, and is better moved as a group.
_MOST_ACTIVE_ROWS = 256
_MOST_STEPS = 12
_MOST_PROJECTIONS = 12
_PAST_THRESHOLD = 1e-3  # where a row that is pushed or held comes to rest
_RIDGE = 1e-6  # Rows may be alike, and then their equations are not independent.
_ROUNDING = 1e-12
_LEAST_EFFORT = 1e-12  # A row right at the threshold still has a side.


def flip_chosen_rows(point: SearchPoint) -> None:
    """Moves to a point where the constraints hold, if it finds one near."""
    constraints = point.constraints
    # `choose_decisions` counts whole rows, in rates whose denominators stay as they are.
    if not constraints.is_linear or not (constraints.has_quotas or constraints.weight is None):
        return
    choose = fewest_flips if constraints.has_quotas else choose_decisions
    # How far a change of unit size can move each row. Rare categories are the longest levers.
    leverage = np.einsum("ij,ij->i", point.mobility.take(point.index), point.value**2)
    decided, effort = point.margin > 0, point.margin**2 / leverage + _LEAST_EFFORT
    chosen = choose(constraints, decided, effort, _MOST_FLIPS)
    if chosen is None:
        return
    change = _allowed_change(point, chosen)
    if change is None:
        return
    # With few weights, picking out single rows takes a wilder change than shifting their groups.
    shift = point.speed(change)
    if np.abs(shift).mean() <= np.abs(point.margin[chosen != decided]).max() + _PAST_THRESHOLD:
        point.jump(change, shift)


def _allowed_change(point: SearchPoint, chosen: np.ndarray) -> np.ndarray | None:
    """Weights that break `monotone` are put in order and fixed, and the others make up for it."""
    change, mobility, margin = np.zeros_like(point.change), point.mobility, point.margin
    for _ in range(_MOST_PROJECTIONS):
        if (step := _smallest_change(point, margin, mobility, chosen)) is None:
            break
        if point.monotone is None:
            return step
        wanted = change + step
        change = point.monotone.nearest(wanted)
        margin = point.margin + point.speed(change)
        if (np.where(chosen, margin, -margin) >= CLEARANCE).all():
            return change
        mobility = np.where(np.abs(change - wanted) > _ROUNDING, 0, mobility)
    return None


def _smallest_change(
    point: SearchPoint, margin: np.ndarray, mobility: np.ndarray, chosen: np.ndarray
) -> np.ndarray | None:
    """Its size is Σ change² / mobility, plus rows · (the mean change of the logits)².

    The second part keeps the terms from all leaning one way, which would move everyone.
    """
    rows, slots = len(chosen), len(mobility)
    totals = np.bincount(point.index.ravel(), point.value.ravel(), slots)
    leaning = mobility * totals
    # By Sherman and Morrison, the inverse of that measure is diag(mobility) − common commonᵀ.
    common = leaning / np.sqrt(rows + leaning @ totals)

    side = np.where(chosen, 1.0, -1.0)
    (active,) = (side * margin < CLEARANCE).nonzero()
    for _ in range(_MOST_STEPS):
        places = point.index[active] + slots * np.arange(len(active))[:, None]
        dense = np.bincount(places.ravel(), point.value[active].ravel(), len(active) * slots)
        dense = dense.reshape(-1, slots)
        levers = dense * mobility - (dense @ common)[:, None] * common
        gram = levers @ dense.T
        gram.flat[:: len(active) + 1] *= 1 + _RIDGE
        force = np.linalg.solve(gram, side[active] * _PAST_THRESHOLD - margin[active])
        change: np.ndarray = force @ levers
        needs_force = side * (margin + point.speed(change)) < CLEARANCE
        if not needs_force.any():
            return change
        # A row that is being pulled back to the threshold is let go.
        needs_force[active[force * side[active] > 0]] = True
        (active,) = needs_force.nonzero()
        if len(active) > _MOST_ACTIVE_ROWS:
            break
    return None
