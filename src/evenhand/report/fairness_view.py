"""The report's tables of gaps, groups and pairs, worked out from a site's held-out counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.judging import Json, interval, number
from evenhand.fairness.counts import part_and_whole, rates, rows_in
from evenhand.fairness.definitions import (
    ACCURACY,
    DEFINITIONS,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
    Rate,
)
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import VERDICT_BY_ENDS_WITHIN, Estimate
from evenhand.report.charts import Axis
from evenhand.report.wording import in_order, named, series

_PAIRS_SHOWN = 20
NOTICEABLE_CHANGE = 0.01
# The rates of which a group is better off with more.
BENEFITS = (SHARE_SELECTED, TRUE_POSITIVE_RATE, ACCURACY)


@dataclass(frozen=True)
class GapRow:
    """One interval in a table. `entry` has the keys of a constraint in results.json."""

    definition: str
    label: str
    entry: Json

    @property
    def is_ratio(self) -> bool:
        return DEFINITIONS[self.definition].is_ratio


def gap_axis(rows: Sequence[GapRow]) -> Axis:
    keys = ("high", "train", "tolerance")
    return Axis.around([0, *(row.entry.get(key) for row in rows for key in keys)])


def constraint_rows(site: Json) -> list[GapRow]:
    rows = []
    for name, entry in site.get("fairness", {}).items():
        rows.append(GapRow(name, "", entry))
        for column, part in entry.get("columns", {}).items():
            rows.append(GapRow(name, f"… by {column}", part | {"tolerance": entry["tolerance"]}))
    return rows


def pair_rows(found: Estimate, tolerance: float | None) -> tuple[list[GapRow], Counter[str]]:
    """Each pair of groups, and a count of verdicts. Of many: the least fair, and the best known."""
    if not found.comparisons:
        return [], Counter()
    definition = found.definition
    pairs = np.hstack(
        [
            (np.full(len(upper[0]), index), *upper, one.gap[upper], one.low[upper], one.high[upper])
            for index, one in enumerate(found.comparisons)
            for upper in [np.triu_indices(len(one.members), 1)]
        ]
    )
    gap, low, high = pairs[3:]
    verdicts = np.full(len(gap), "")
    if tolerance is not None:
        ends_within = sum(definition.excess(end, tolerance) <= 0 for end in (low, high))
        verdicts = np.array(VERDICT_BY_ENDS_WITHIN)[ends_within]
    shown = np.arange(len(gap))
    if len(shown) > _PAIRS_SHOWN:
        half = _PAIRS_SHOWN // 2
        apart, rest = np.split(
            np.lexsort((gap, high) if definition.is_ratio else (-gap, -low)), [half]
        )
        shown = np.append(apart, rest[(high - low)[rest].argsort(kind="stable")[:half]])
    several = len({one.tally.name for one in found.comparisons}) > 1
    rows = []
    for pair in shown:
        index, *members = pairs[:3, pair].astype(int)
        one = found.comparisons[index]
        label = " and ".join(named(one.tally.groups[group]) for group in one.members[members])
        label = f"{one.tally.name} {label}" if several else label
        label += f", {one.rate.name}" if len(definition.rates) > 1 else ""
        entry: Json = {"tolerance": tolerance, "verdict": str(verdicts[pair])}
        entry |= zip(("test", "low", "high"), map(number, pairs[3:, pair]), strict=True)
        rows.append(GapRow(definition.name, label, entry))
    return rows, Counter(verdicts.tolist())


def other_rows(site: Json, estimates: dict[str, Estimate]) -> list[GapRow]:
    return [
        GapRow(name, _left_out(found), interval(found))
        for name, found in estimates.items()
        if name not in site.get("fairness", {})
    ]


def pooled_rows(federation: Json) -> list[GapRow]:
    return [GapRow(name, "", entry) for name, entry in federation["fairness"].items()]


def fraction(rate: Rate, counts: list[list[int]]) -> str:
    part, whole = part_and_whole(rate, counts)
    return f"{part:,} of {whole:,}"


def _left_out(found: Estimate) -> str:
    groups = dict.fromkeys(named(one.group) for one in found.left_out)
    return f"undefined for {series(groups)}" if groups else ""


def changes(before: Tally, after: Tally) -> list[tuple[str, list[tuple[float, float]]]]:
    """For each group, each of `BENEFITS` without the constraints and with them."""
    table = [[rates(rate, tally.counts) for tally in (before, after)] for rate in BENEFITS]
    return in_order(dict(zip(after.groups, np.transpose(table, (2, 0, 1)).tolist(), strict=True)))


@dataclass(frozen=True)
class Move:
    """Who gained and who lost in one rate, by a point or more, against no constraint."""

    grouping: str
    rate: Rate
    fell: str
    rose: str

    @property
    def sentence(self) -> str:
        name = self.rate.name
        if self.fell and self.rose:
            return f"The {name} rose for {self.rose}, and fell for {self.fell}."
        if self.fell:
            return (
                f"The {name} fell for {self.fell} and rose by a point for no group of "
                f"{self.grouping}. That is levelling down, in this rate."
            )
        if self.rose:
            return f"The {name} rose for {self.rose}, and in this rate no group is worse off."
        return f"No group's {name} moved by as much as a point."


def moves(before: Tally, after: Tally) -> list[Move]:
    found = []
    for rate in BENEFITS:
        change = rates(rate, after.counts) - rates(rate, before.counts)
        people = rows_in(rate.numerator, after.counts - before.counts)
        fell, rose = (
            series(
                f"{named(after.groups[g])} ({people[g]:+,.0f})"
                for g in (-np.abs(people)).argsort(kind="stable")
                if moved[g] >= NOTICEABLE_CHANGE
            )
            for moved in (-change, change)
        )
        found.append(Move(after.name, rate, fell, rose))
    return found


def at_stake(found: Sequence[Move], constraints: Sequence[str]) -> list[Move]:
    """The moves in the share selected, and in the rates that the constraints compare."""
    constrained = {rate for name in constraints for rate in DEFINITIONS[name].rates}
    return [move for move in found if move.rate in {SHARE_SELECTED, *constrained}]


def levelling_down(every: Sequence[Move], constraints: Sequence[str]) -> str:
    """For the site's card. `every` holds all the moves that its section shows."""
    lowered = [move for move in at_stake(every, constraints) if move.fell and not move.rose]
    if not lowered:
        return ""
    if not any(move.rose for move in every):
        return "On these rows, the constraints left a group worse off, and none better off."
    where = series(f"the {move.rate.name} by {move.grouping}" for move in lowered)
    return (
        f"On these rows, the constraints levelled down {where}: it fell for a group, and rose by "
        "a point for none. A group did gain in another rate or column."
    )
