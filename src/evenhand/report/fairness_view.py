"""The report's tables of gaps, groups and pairs, worked out from a site's held-out counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.judging import Json, interval, number
from evenhand.fairness.counts import rates
from evenhand.fairness.definitions import (
    ACCURACY,
    DEFINITIONS,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
    Rate,
)
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import Estimate, verdict
from evenhand.report.charts import Axis
from evenhand.report.wording import named, series

_PAIRS_SHOWN = 30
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
    definition = found.definition
    pairs = [
        (one, first, second, gap, low, high)
        for one in found.comparisons
        for upper in [np.triu_indices(len(one.members), 1)]
        for first, second, gap, low, high in zip(
            *(part.tolist() for part in (*upper, one.gap[upper], one.low[upper], one.high[upper])),
            strict=True,
        )
    ]

    def judged(low: float, high: float) -> str:
        return "" if tolerance is None else verdict(definition, tolerance, low, high)

    verdicts = Counter(judged(low, high) for *_, low, high in pairs)
    if len(pairs) > _PAIRS_SHOWN:
        half = _PAIRS_SHOWN // 2
        pairs.sort(key=lambda pair: pair[5] if definition.is_ratio else -pair[4])
        pairs[half:] = sorted(pairs[half:], key=lambda pair: pair[5] - pair[4])[:half]
    rows = []
    for one, first, second, gap, low, high in pairs:
        names = [named(one.tally.groups[one.members[member]]) for member in (first, second)]
        label = f"{names[0]} and {names[1]}"
        if len(definition.rates) > 1:
            label += f", {one.rate.name}"
        entry = {"test": number(gap), "low": low, "high": high, "tolerance": tolerance}
        rows.append(GapRow(definition.name, label, entry | {"verdict": judged(low, high)}))
    return rows, verdicts


def other_rows(site: Json, estimates: dict[str, Estimate]) -> list[GapRow]:
    return [
        GapRow(name, _left_out(found), interval(found))
        for name, found in estimates.items()
        if name not in site.get("fairness", {})
    ]


def pooled_rows(federation: Json) -> list[GapRow]:
    return [GapRow(name, "", entry) for name, entry in federation["fairness"].items()]


def fraction(rate: Rate, counts: list[list[int]]) -> str:
    part, whole = (
        sum(counts[label][selected] for label, selected in cells)
        for cells in (rate.numerator, rate.denominator)
    )
    return f"{part:,} of {whole:,}"


def _left_out(found: Estimate) -> str:
    groups = dict.fromkeys(named(one.group) for one in found.left_out)
    return f"undefined for {series(groups)}" if groups else ""


def changes(before: Tally, after: Tally) -> list[tuple[str, list[tuple[float, float]]]]:
    """For each group, each of `BENEFITS` without the constraints and with them."""
    table = [[rates(rate, tally.counts) for tally in (before, after)] for rate in BENEFITS]
    return list(zip(after.groups, np.transpose(table, (2, 0, 1)).tolist(), strict=True))


def who_paid(before: Tally, after: Tally, constraints: Sequence[str]) -> list[str]:
    """Whether fairness was reached by lifting groups, or by making some worse off."""
    constrained = {rate for name in constraints for rate in DEFINITIONS[name].rates}
    sentences = []
    for rate in BENEFITS:
        if rate is not SHARE_SELECTED and rate not in constrained:
            continue
        change = rates(rate, after.counts) - rates(rate, before.counts)
        fell, rose = (
            series(named(after.groups[g]) for g in np.flatnonzero(moved >= NOTICEABLE_CHANGE))
            for moved in (-change, change)
        )
        if fell and not rose:
            sentence = (
                f"The {rate.name} fell for {fell} and rose for no group. That is levelling down: "
                "a group is worse off, and none is better off."
            )
        elif fell:
            sentence = f"The {rate.name} rose for {rose}, and fell for {fell}, who are worse off."
        elif rose:
            sentence = f"The {rate.name} rose for {rose}, and no group is worse off."
        else:
            sentence = f"No group's {rate.name} moved by as much as one point in a hundred."
        sentences.append(sentence)
    return sentences
