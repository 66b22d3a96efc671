"""Roughly how many more rows would turn an inconclusive verdict into a firm one."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from evenhand.fairness.verdicts import TAIL, Comparison, Estimate

# Past this many rows, the gap is better described as sitting on its tolerance.
_PRACTICAL_ROWS = 10_000_000


class MoreRows(NamedTuple):
    grouping: str
    group: str
    rows: int


def rows_to_settle(estimate: Estimate, tolerance: float) -> list[MoreRows]:
    """The rows to add, most first, if each group's rate stays as measured.

    A gap measured within its tolerance is settled when every pair is shown to be, and one measured
    past it when the worst pair is. The list is empty when no practical number of rows would do.
    """
    definition = estimate.definition
    comparisons = estimate.comparisons
    towards_met = definition.excess(estimate.gap, tolerance) <= 0
    if towards_met and estimate.partial:
        return []
    pairs = sum(math.comb(len(one.members), 2) for one in comparisons)
    z = -float(ndtri(TAIL if towards_met else TAIL / pairs))
    plans = []
    for one in comparisons:
        excess, needed = _sizes_needed(one, tolerance, definition.is_ratio, z)
        rows = one.tally.counts.sum(axis=(1, 2))[one.members, None]
        more = rows * (needed / one.sizes[:, None] - 1)  # [i, j]: of group i, to settle it with j
        if towards_met:
            plans.append(_named(one, more.max(axis=1)))
        elif (excess > 0).any():
            cost = np.where(excess > 0, more + more.T, np.inf)
            first, second = np.unravel_index(cost.argmin(), cost.shape)
            cheapest = np.zeros(len(more))
            cheapest[[first, second]] = more[first, second], more[second, first]
            plans.append(_named(one, cheapest))
    if not towards_met:
        plans = sorted(plans, key=lambda plan: sum(plan.values()))[:1]
    most: dict[tuple[str, str], float] = {}
    for plan in plans:
        for key, count in plan.items():
            most[key] = max(count, most.get(key, 0))
    if any(count > _PRACTICAL_ROWS for count in most.values()):
        return []
    found = [MoreRows(*key, _round_up(count)) for key, count in most.items()]
    return sorted(found, key=lambda one: -one.rows)


def _sizes_needed(
    comparison: Comparison, tolerance: float, is_ratio: bool, z: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's excess, and [i, j]: the size of group i at which z errors fit inside it.

    Both groups are raised to one size, unless either is past that size already.
    """
    rates, sizes = comparison.rates, comparison.sizes
    # A rate of 0 or 1 in a few rows does not have a variance of 0.
    smoothed = (rates * sizes + 1) / (sizes + 2)
    variance = (smoothed * (1 - smoothed))[:, None] * np.ones(len(rates))
    larger, smaller = np.maximum.outer(rates, rates), np.minimum.outer(rates, rates)
    if is_ratio:
        excess = tolerance * larger - smaller
        variance *= np.where(rates[:, None] > rates, tolerance**2, 1)
    else:
        excess = larger - smaller - tolerance
    room = np.maximum(np.abs(excess), 1e-9)
    allowed = (room / z) ** 2
    common = (variance + variance.T) / allowed
    remaining = np.maximum(allowed - variance.T / sizes, 1e-30)
    needed = np.where(sizes > common, variance / remaining, common)
    needed = np.maximum(needed + 2 / room, sizes[:, None])  # 2 / room corrects for continuity
    np.fill_diagonal(needed, sizes)
    np.fill_diagonal(excess, -np.inf)
    return excess, needed


def _named(comparison: Comparison, more: np.ndarray) -> dict[tuple[str, str], float]:
    tally = comparison.tally
    return {
        (tally.name, tally.groups[member]): count
        for member, count in zip(comparison.members.tolist(), more.tolist(), strict=True)
        if count > 0
    }


def _round_up(rows: float) -> int:
    """To two significant figures."""
    step = 10 ** max(int(math.log10(rows)) - 1, 0)
    return math.ceil(rows / step) * step
