"""The directions that the repair tries.

The usual one carries rows near the threshold across it, in the strata whose rates should move.
The longer a search has failed, the more of the following it tries: random target rates, fetching
one far row of a tiny group, and moving the threshold.
"""

from typing import NamedTuple

import numpy as np

from evenhand.constraints.repair_line import SearchPoint, smallest
from evenhand.solvers import conjugate_gradient

# A direction is fitted to the nearest rows: this many for each flip that is needed, and a few more.
_ROWS_PER_FLIP, _FEWEST_ROWS = 4, 8
_MOST_FLIPS = 4096  # bounds the time of one line search
_HELD_ROWS = 256  # the nearest rows, which stay where they are while a far one is fetched
_PUSH_IF_ALREADY_ACROSS = 0.3  # Such a row need only stay on its side.
# The direction need not be exact, since the line search is.
_RIDGE, _SOLVER_STEPS = 0.3, 6
# Of every four failures in a row, one is followed by a fetch and one by a move of the threshold.
_CYCLE, _FETCH, _MOVE_THRESHOLD = 4, 1, 3


class Proposal(NamedTuple):
    direction: np.ndarray
    most_flips: int  # how far to search along it


class _Aim(NamedTuple):
    push: np.ndarray  # by stratum, from −1 to 1: which way its rows' logits should move
    flips: float  # about how many decisions must change


def propose(point: SearchPoint, random: np.random.Generator, failures: int) -> Proposal:
    aim = _aim(point, random, at_random=failures > 0)
    stretch = 2 ** random.uniform(-1.5, 1.5) if failures else 1
    count = _FEWEST_ROWS + int(_ROWS_PER_FLIP * aim.flips * stretch)
    nearest = smallest(np.abs(point.margin), count)

    if failures % _CYCLE == _FETCH:
        far_rows = _far_rows(point, aim.push, nearest)
        if len(far_rows):
            return Proposal(_fetching(point, random.choice(far_rows, 1)), _MOST_FLIPS)

    push = aim.push[point.constraints.stratum[nearest]]
    must_cross = push * point.margin[nearest] < 0
    push = np.where(must_cross, push, _PUSH_IF_ALREADY_ACROSS * push)
    direction = _smallest_change(point, nearest, push)
    if failures % _CYCLE == _MOVE_THRESHOLD:
        # That keeps the ranking, and alone can match a tiny group's rate. Half the time it is all.
        direction *= random.integers(2)
        direction[-1] += random.choice([-1, 1])
    return Proposal(direction, min(2 * count, _MOST_FLIPS))


def _aim(point: SearchPoint, random: np.random.Generator, *, at_random: bool) -> _Aim:
    """In each broken family, rates head for a band as wide as the tolerance."""
    constraints = point.constraints
    rows, family = constraints.denominator.intercept, constraints.family
    rates = constraints.rates(point.positives)

    # The band is centred on a weighted mean. A fourth power gives one group nearly all the weight.
    weight = random.exponential(size=len(rows)) ** 4 if at_random else np.sqrt(rows)
    centre = (np.bincount(family, weight * rates) / np.bincount(family, weight))[family]
    half_width = (constraints.slack[family] + (1 - constraints.scale[family]) * centre) / 2
    needed = np.clip(rates, centre - half_width, centre + half_width) - rates
    needed *= constraints.excess_of(rates)[family] > 0

    numerator = constraints.numerator
    push = (numerator.slope * needed[numerator.rate]).sum(axis=1)
    if point.share:
        # All rows lean alike, to keep the number flagged as it was.
        too_few = point.flagged_at_start - point.positives.sum() - needed @ rows / 2
        push += too_few / len(point.margin)
    return _Aim(push / (np.abs(push).max() + 1e-30), flips=float(np.abs(needed) @ rows))


def _far_rows(point: SearchPoint, push: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """The nearest row that should flip, in each stratum that has none among the `nearest`."""
    stratum = point.constraints.stratum
    should_flip = push[stratum] * point.margin < 0
    within_reach = stratum[nearest[should_flip[nearest]]]
    rows = np.flatnonzero(should_flip & ~np.isin(stratum, within_reach))
    rows = rows[np.argsort(np.abs(point.margin[rows]))]
    _, first_of_stratum = np.unique(stratum[rows], return_index=True)
    return rows[first_of_stratum]


def _fetching(point: SearchPoint, far_row: np.ndarray) -> np.ndarray:
    held = smallest(np.abs(point.margin), _HELD_ROWS)
    push = np.append(np.zeros(len(held)), -point.margin[far_row])
    return _smallest_change(point, np.append(held, far_row), push)


def _smallest_change(point: SearchPoint, rows: np.ndarray, push: np.ndarray) -> np.ndarray:
    """The change of weights that moves these rows' logits by about `push`.

    It is ridge regression in its dual form, with X the rows and M the slots' mobility:

        change = M Xᵀ (X M Xᵀ + ridge · I)⁻¹ push
    """
    index, value, mobility = point.index[rows], point.value[rows], point.mobility
    ridge = _RIDGE * (mobility[index] * value**2).sum(axis=1).mean()

    def change(dual: np.ndarray) -> np.ndarray:
        return mobility * np.bincount(index.ravel(), (value * dual[:, None]).ravel(), len(mobility))

    def times_matrix(dual: np.ndarray) -> np.ndarray:
        by_slot: np.ndarray = (change(dual)[index] * value).sum(axis=1) + ridge * dual
        return by_slot

    return change(conjugate_gradient.solve(times_matrix, push, _SOLVER_STEPS))
