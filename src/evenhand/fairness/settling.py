"""Roughly how many more rows would turn an inconclusive verdict into a firm one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

from evenhand.fairness.intervals import ways_to_differ
from evenhand.fairness.verdicts import TAIL, Comparison, Estimate

# Past this many rows, the gap is better described as sitting on its tolerance.
_PRACTICAL_ROWS = 10_000_000
# Equal rates are the bolder assumption, so they must save this factor of rows to be made.
_FAR_FEWER = 4
# Keeps a gap that lies exactly on its tolerance from dividing by zero.
_LEAST_ROOM = 1e-9

# Which true rates a count of rows assumes.
AssumedRates = Literal["measured", "equal"]

# The rows to add, by grouping and group.
_Plan = dict[tuple[str, str], float]


@dataclass(frozen=True)
class MoreRows:
    grouping: str
    group: str
    rows: int


class _Group(NamedTuple):
    key: tuple[str, str]  # grouping and group
    rate: float
    size: float  # the independent observations behind the rate
    rows: int


def way_to_settle(estimate: Estimate, tolerance: float) -> tuple[list[MoreRows], AssumedRates]:
    """The rows to add, and which true rates that count assumes.

    A few rows can land next to the tolerance by luck, and then ask for millions. So where the
    interval allows that the groups' rates are equal, and that takes far fewer rows, it is assumed.
    """
    if estimate.disputed:
        return [], "measured"
    if estimate.unjudged_rows:
        return _rows_to_settle_despite_blanks(estimate, tolerance), "measured"
    measured = rows_to_settle(estimate, tolerance)
    if estimate.low <= estimate.definition.parity <= estimate.high:
        equal = rows_to_settle(estimate, tolerance, if_equal=True)
        if _FAR_FEWER * _total(equal) < _total(measured):
            return equal, "equal"
    return measured, "measured"


def rows_to_settle(estimate: Estimate, tolerance: float, if_equal: bool = False) -> list[MoreRows]:
    """The rows to add, most first, if each group's rate stays as measured, or all are equal.

    A gap within its tolerance is settled when every pair is shown to be, and one past it when any
    pair is. The list is empty when no practical number of rows would do.
    """
    towards_met = if_equal or estimate.definition.excess(estimate.gap, tolerance) <= 0
    if towards_met and estimate.partial:
        return []
    plans = list(_plans_by_pair(estimate, tolerance, towards_met, if_equal))
    if plans and not towards_met:
        plans = [min(plans, key=lambda plan: sum(plan.values()))]

    needed: _Plan = {}
    for plan in plans:
        for key, rows in plan.items():
            needed[key] = max(rows, needed.get(key, 0))
    if any(rows > _PRACTICAL_ROWS for rows in needed.values()):
        return []
    wanted = [
        MoreRows(grouping, group, round_up(rows))
        for (grouping, group), rows in needed.items()
        if rows > 0
    ]
    return sorted(wanted, key=lambda more: -more.rows)


def round_up(rows: float) -> int:
    """To two significant figures."""
    step: int = 10 ** max(int(math.log10(rows)) - 1, 0)
    return math.ceil(rows / step) * step


def _total(wanted: list[MoreRows]) -> float:
    """An empty list means that no number of rows would do."""
    return sum(more.rows for more in wanted) or math.inf


def _rows_to_settle_despite_blanks(estimate: Estimate, tolerance: float) -> list[MoreRows]:
    """More rows bring as many more blanks, so the room that those take stays taken."""
    if estimate.definition.excess(estimate.gap, tolerance) > 0:
        return rows_to_settle(estimate, tolerance)
    if estimate.definition.excess(estimate.worst_case, tolerance) >= 0:
        return []
    return rows_to_settle(estimate, tolerance - (estimate.worst_case - estimate.gap))


def _plans_by_pair(
    estimate: Estimate, tolerance: float, towards_met: bool, if_equal: bool
) -> Iterator[_Plan]:
    """What would settle each pair that bears on the verdict.

    A difference and a ratio take one form: factor × higher rate − lower rate ≤ allowance.
    """
    factor, allowance = (tolerance, 0.0) if estimate.definition.is_ratio else (1.0, tolerance)
    pairs = sum(math.comb(len(compared.members), 2) for compared in estimate.comparisons)
    for compared in estimate.comparisons:
        # As in the verdict, only the fair end has a Bonferroni correction.
        bounds = 1 if towards_met else pairs * ways_to_differ(compared.sizes)
        z = -NormalDist().inv_cdf(TAIL / bounds)
        for low, high in _deciding_pairs(_groups(compared, if_equal)):
            excess = factor * high.rate - low.rate - allowance
            if towards_met or excess > 0:
                yield _plan_for_pair(low, high, factor, abs(excess), z)


def _groups(compared: Comparison, if_equal: bool) -> list[_Group]:
    tally, members = compared.tally, compared.members.tolist()
    keys = [(tally.name, tally.groups[member]) for member in members]
    rates = [compared.mean_rate] * len(members) if if_equal else compared.rates.tolist()
    rows = tally.unweighted.counts.sum(axis=(1, 2))[members].tolist()
    return list(map(_Group, keys, rates, compared.sizes.tolist(), rows))


def _deciding_pairs(groups: list[_Group]) -> Iterator[tuple[_Group, _Group]]:
    """Each group beside those of extreme rate or size, which decide it. Lower rate first."""
    by_rate = sorted(groups, key=lambda group: group.rate)
    sizes = [group.size for group in by_rate]
    extremes = {0, len(groups) - 1, sizes.index(min(sizes)), sizes.index(max(sizes))}
    pairs = {(min(i, j), max(i, j)) for i in extremes for j in range(len(groups)) if i != j}
    return ((by_rate[low], by_rate[high]) for low, high in sorted(pairs))


def _plan_for_pair(low: _Group, high: _Group, factor: float, room: float, z: float) -> _Plan:
    """The usual sample size for comparing two rates, with a correction for continuity:

    n = z² (v_low + factor² v_high) / room² + 2 / room,  where v = p (1 − p)

    Both groups are raised to n, unless either is past it already. Then the other needs less.
    """
    room = max(room, _LEAST_ROOM)
    allowed_variance = (room / z) ** 2
    low_variance, high_variance = _variance(low), factor**2 * _variance(high)
    common_size = (low_variance + high_variance) / allowed_variance

    def more_rows(group: _Group, variance: float, other: _Group, other_variance: float) -> float:
        size = common_size
        if other.size > common_size:
            size = variance / (allowed_variance - other_variance / other.size)
        size += 2 / room
        return group.rows * max(size / group.size - 1, 0)

    return {
        low.key: more_rows(low, low_variance, high, high_variance),
        high.key: more_rows(high, high_variance, low, low_variance),
    }


def _variance(group: _Group) -> float:
    """With Laplace's smoothing, since a rate of 0 or 1 in a few rows does vary."""
    smoothed = (group.rate * group.size + 1) / (group.size + 2)
    return smoothed * (1 - smoothed)
