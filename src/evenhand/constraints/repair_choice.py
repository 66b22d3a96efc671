"""Chooses the few decisions whose change would meet the constraints, before any weight moves.

A family holds when all its rates lie in one band as wide as the tolerance. A rate gets there most
cheaply by flipping its cheapest rows, so each band has a known cost, and the cheapest is taken.
"""

import numpy as np

from evenhand.constraints.excess import Constraints

# Families can share rows, so that mending one breaks another. Each gets about this many turns.
_TURNS = 3
_LARGEST_TABLE = 200_000  # of bands by rates; bounds the time with many groups
_ROUNDING = 1e-9


def choose_decisions(
    constraints: Constraints, decided: np.ndarray, effort: np.ndarray, most_flips: int
) -> np.ndarray | None:
    """Decisions near `decided` that meet linear constraints, or None if none are found.

    `effort` is the cost of flipping each row.
    """
    chosen = decided.copy()
    for _ in range(_TURNS * len(constraints.first_rate) + 1):
        hits = constraints.numerator.at(constraints.positives(chosen))
        excess = constraints.excess_of(hits / constraints.denominator.intercept)
        if not excess.any():
            return chosen if np.count_nonzero(chosen != decided) <= most_flips else None
        flips = _into_band(constraints, int(excess.argmax()), hits, chosen, effort, most_flips)
        if flips is None:
            break
        chosen[flips] = ~chosen[flips]
    return None


def _into_band(
    constraints: Constraints,
    family: int,
    hits_by_rate: np.ndarray,
    decided: np.ndarray,
    effort: np.ndarray,
    most_flips: int,
) -> np.ndarray | None:
    """The rows to flip so that one family holds. A hit is a row in its rate's numerator."""
    members = constraints.family == family
    hits, sizes = hits_by_rate[members], constraints.denominator.intercept[members]
    if len(sizes) ** 2 * (2 * most_flips + 1) > _LARGEST_TABLE:
        return None
    rows, to_be_hit = _surest_hits_first(constraints, family, decided, effort)
    # A rate with k hits has its first k rows as those. So running totals price every k.
    first_row = sizes.cumsum() - sizes
    total_effort = np.concatenate([[0], to_be_hit.cumsum()])

    # Each band starts at a value that some rate can reach.
    reachable = hits + np.arange(-most_flips, most_flips + 1)[:, None]
    lowest = (reachable / sizes)[(reachable >= 0) & (reachable <= sizes)][:, None]
    highest = (lowest + constraints.slack[family] - _ROUNDING) / constraints.scale[family]
    fewest = np.ceil(lowest * sizes - _ROUNDING)
    most = np.floor(np.maximum(highest * sizes, lowest * sizes + _ROUNDING))
    fits = (fewest <= most).all(axis=1)
    if not fits.any():
        return None
    ends = (first_row + np.minimum(np.maximum(hits, fewest), most)[fits]).astype(np.intp)
    cheapest = ends[total_effort[ends].sum(axis=1).argmin()]

    spans = zip((first_row + hits).astype(np.intp).tolist(), cheapest.tolist(), strict=True)
    return np.concatenate([rows[min(span) : max(span)] for span in spans])


def _surest_hits_first(
    constraints: Constraints, family: int, decided: np.ndarray, effort: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The family's rows, rate by rate, and the effort to make each a hit: negative if it is one."""
    slope = constraints.numerator.slope[:, family][constraints.stratum]
    (rows,) = slope.nonzero()
    to_be_hit = (slope * np.where(decided, -effort, effort))[rows]
    rate = constraints.numerator.rate[:, family][constraints.stratum[rows]]
    order = np.lexsort((to_be_hit, rate))
    return rows[order], to_be_hit[order]
