"""Roughly how many more rows would turn an inconclusive verdict into a firm one."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Literal, NamedTuple

from evenhand.fairness.intervals import ways_to_differ
from evenhand.fairness.verdicts import TAIL, Comparison, Estimate

# Past this many rows, the gap is better described as sitting on its tolerance.
_PRACTICAL_ROWS = 10_000_000
_FAR_FEWER = 4


class MoreRows(NamedTuple):
    grouping: str
    group: str
    rows: int


class _Group(NamedTuple):
    key: tuple[str, str]  # grouping and group
    rate: float
    size: float  # the independent observations behind the rate
    rows: int


def way_to_settle(
    estimate: Estimate, tolerance: float
) -> tuple[list[MoreRows], Literal["measured", "equal"]]:
    """The rows to add, and which true rates that count assumes.

    A few rows can land next to the tolerance by luck, and then ask for millions. So where the
    interval allows that the groups' rates are equal, and that takes far fewer rows, it is assumed.
    """
    measured = rows_to_settle(estimate, tolerance)
    if estimate.low <= float(estimate.definition.is_ratio) <= estimate.high:
        equal = rows_to_settle(estimate, tolerance, if_equal=True)
        as_measured = sum(one.rows for one in measured) or math.inf
        if equal and _FAR_FEWER * sum(one.rows for one in equal) < as_measured:
            return equal, "equal"
    return measured, "measured"


def rows_to_settle(estimate: Estimate, tolerance: float, if_equal: bool = False) -> list[MoreRows]:
    """The rows to add, most first, if each group's rate stays as measured, or all are equal.

    A gap within its tolerance is settled when every pair is shown to be, and one past it when any
    pair is. The list is empty when no practical number of rows would do.
    """
    is_ratio = estimate.definition.is_ratio
    towards_met = if_equal or estimate.definition.excess(estimate.gap, tolerance) <= 0
    if towards_met and estimate.partial:
        return []
    pairs = sum(math.comb(len(one.members), 2) for one in estimate.comparisons)
    plans = []
    for comparison in estimate.comparisons:
        bounds = 1 if towards_met else pairs * ways_to_differ(comparison.sizes)
        z = -NormalDist().inv_cdf(TAIL / bounds)
        for low, high in _telling_pairs(_groups(comparison, if_equal)):
            weight = tolerance if is_ratio else 1.0
            excess = weight * high.rate - low.rate - (0 if is_ratio else tolerance)
            if towards_met or excess > 0:
                plans.append(_more_rows(low, high, weight, abs(excess), z))
    if not towards_met:
        plans = sorted(plans, key=lambda plan: sum(plan.values()))[:1]
    most: dict[tuple[str, str], float] = {}
    for plan in plans:
        for key, count in plan.items():
            most[key] = max(count, most.get(key, 0))
    if any(count > _PRACTICAL_ROWS for count in most.values()):
        return []
    found = [MoreRows(*key, round_up(count)) for key, count in most.items() if count > 0]
    return sorted(found, key=lambda one: -one.rows)


def _groups(comparison: Comparison, if_equal: bool) -> list[_Group]:
    tally, members = comparison.tally, comparison.members.tolist()
    keys = [(tally.name, tally.groups[member]) for member in members]
    rates = [comparison.mean_rate] * len(members) if if_equal else comparison.rates.tolist()
    rows = tally.counts.sum(axis=(1, 2))[members].tolist()
    return list(map(_Group, keys, rates, comparison.sizes.tolist(), rows))


def _telling_pairs(groups: list[_Group]) -> Iterator[tuple[_Group, _Group]]:
    """Each group beside those of extreme rate or size, which decide it. Lower rate first."""
    by_rate = sorted(groups, key=lambda group: group.rate)
    sizes = [group.size for group in by_rate]
    extremes = {0, len(groups) - 1, sizes.index(min(sizes)), sizes.index(max(sizes))}
    pairs = {(min(i, j), max(i, j)) for i in extremes for j in range(len(groups)) if i != j}
    return ((by_rate[low], by_rate[high]) for low, high in sorted(pairs))


def _more_rows(
    low: _Group, high: _Group, weight: float, room: float, z: float
) -> dict[tuple[str, str], float]:
    """The rows at which z errors of `weight · high − low` fit inside `room`.

    Both groups are raised to one size, unless either is past that size already.
    """
    room = max(room, 1e-9)
    allowed = (room / z) ** 2
    sides = [(low, _variance(low)), (high, weight**2 * _variance(high))]
    common = (sides[0][1] + sides[1][1]) / allowed
    more = {}
    for (group, variance), (other, its_variance) in (sides, sides[::-1]):
        needed = common
        if other.size > common:
            needed = variance / (allowed - its_variance / other.size)
        needed += 2 / room  # A correction for continuity.
        more[group.key] = group.rows * max(needed / group.size - 1, 0)
    return more


def _variance(group: _Group) -> float:
    """A rate of 0 or 1 in a few rows does not have a variance of 0."""
    smoothed = (group.rate * group.size + 1) / (group.size + 2)
    return smoothed * (1 - smoothed)


def round_up(rows: float) -> int:
    """To two significant figures."""
    step = 10 ** max(int(math.log10(rows)) - 1, 0)
    return math.ceil(rows / step) * step
