"""The report's tables of gaps: for constraints, pairs of groups, and other definitions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.evidence.gaps import ConstraintResults, Gap, gap_of, none_if_nan
from evenhand.evidence.results import FederationResults, SiteResults
from evenhand.fairness.definitions import (
    DEFINITIONS,
    RATES,
    Definition,
    Rate,
    accuracy_for,
    definitions_for,
)
from evenhand.fairness.verdicts import VERDICT_BY_ENDS_WITHIN, Estimate
from evenhand.report.charts import Axis
from evenhand.report.formatting import named, series
from evenhand.report.vocabulary import Vocabulary

# The pairs grow as the square of the groups. This many still make a table that can be read.
_PAIRS_SHOWN = 20


@dataclass(frozen=True)
class GapRow:
    """One interval in a table."""

    definition: str
    gap: Gap
    label: str = ""
    tolerance: float | None = None
    verdict: str = ""
    # Only a whole constraint has a gap on the training rows.
    is_constraint: bool = False
    train: float | None = None

    @property
    def is_ratio(self) -> bool:
        return DEFINITIONS[self.definition].is_ratio


class PairTable(NamedTuple):
    rows: list[GapRow]
    verdicts: Counter[str]  # of all pairs, shown or not. With no tolerance, each is "".

    @property
    def is_partial(self) -> bool:
        return len(self.rows) < self.verdicts.total()


class _Pairs(NamedTuple):
    """Every pair of groups in an estimate, with one place in each array."""

    comparison: np.ndarray  # position in `Estimate.comparisons`
    first: np.ndarray  # positions among that comparison's members
    second: np.ndarray
    gap: np.ndarray
    low: np.ndarray
    high: np.ndarray


def gap_axis(rows: Sequence[GapRow]) -> Axis:
    """From equal rates to the least fair figure. The rows are all ratios, or all differences."""
    drawn = [end for row in rows for end in (row.gap.low, row.gap.high, row.train, row.tolerance)]
    return Axis.around([1 if rows[0].is_ratio else 0, *drawn])


def constraint_row(definition: str, constraint: ConstraintResults) -> GapRow:
    return GapRow(
        definition,
        constraint.gap,
        tolerance=constraint.tolerance,
        verdict=constraint.verdict,
        is_constraint=True,
        train=constraint.train,
    )


def constraint_rows(site: SiteResults, words: Vocabulary) -> list[GapRow]:
    """Each constraint, and under it each sensitive column's part."""
    rows = []
    for name, constraint in site.fairness.items():
        rows.append(constraint_row(name, constraint))
        for column, part in (constraint.columns or {}).items():
            label = f"… by {words.column(column)}"
            rows.append(GapRow(name, part, label, constraint.tolerance, part.verdict))
    return rows


def other_rows(site: SiteResults, estimates: Mapping[str, Estimate]) -> list[GapRow]:
    """The definitions that the site did not choose."""
    return [
        GapRow(name, gap_of(estimate), _undefined_for(estimate))
        for name, estimate in estimates.items()
        if name not in site.fairness
    ]


def _undefined_for(estimate: Estimate) -> str:
    groups = dict.fromkeys(named(left_out.group) for left_out in estimate.left_out)
    return f"undefined for {series(groups)}" if groups else ""


def bound_rows(bounds: Mapping[str, ConstraintResults]) -> list[GapRow]:
    return [constraint_row(name, bound) for name, bound in bounds.items()]


def pooled_rows(federation: FederationResults) -> list[GapRow]:
    """Those that have no bound."""
    gaps = federation.fairness.items()
    return [GapRow(name, gap) for name, gap in gaps if isinstance(gap, Gap)]


def rate_tables(site: SiteResults) -> list[Sequence[Rate]]:
    """The columns of each table of groups. Classes have too many rates for one."""
    if not site.classes:
        return [RATES]
    every = definitions_for(site.classes, None)
    recalls = (*every["equal_opportunity"].rates, accuracy_for(site.classes))
    return [every["demographic_parity"].rates, recalls]


def pair_table(estimate: Estimate, tolerance: float | None, words: Vocabulary) -> PairTable:
    if not estimate.comparisons:
        return PairTable([], Counter())
    definition, pairs = estimate.definition, _all_pairs(estimate)
    verdicts = _verdicts(definition, pairs, tolerance)
    rows = []
    for pair in _pairs_to_show(definition, pairs):
        gap = Gap(*map(none_if_nan, (pairs.gap[pair], pairs.low[pair], pairs.high[pair])))
        label = _pair_label(estimate, pairs, pair, words)
        rows.append(GapRow(definition.name, gap, label, tolerance, verdicts[pair]))
    return PairTable(rows, Counter(verdicts))


def _all_pairs(estimate: Estimate) -> _Pairs:
    by_comparison = []
    for position, compared in enumerate(estimate.comparisons):
        first, second = np.triu_indices(len(compared.members), 1)
        by_comparison.append(
            _Pairs(
                np.full(len(first), position),
                first,
                second,
                compared.gap[first, second],
                compared.low[first, second],
                compared.high[first, second],
            )
        )
    return _Pairs._make(np.concatenate(field) for field in zip(*by_comparison, strict=True))


def _verdicts(definition: Definition, pairs: _Pairs, tolerance: float | None) -> list[str]:
    if tolerance is None:
        return [""] * len(pairs.gap)
    ends = np.stack([pairs.low, pairs.high])
    is_within = ends >= tolerance if definition.is_ratio else ends <= tolerance
    return [VERDICT_BY_ENDS_WITHIN[count] for count in is_within.sum(axis=0).tolist()]


def _pairs_to_show(definition: Definition, pairs: _Pairs) -> Sequence[int]:
    """Of many pairs: those most clearly apart, then those with the narrowest intervals."""
    if len(pairs.gap) <= _PAIRS_SHOWN:
        return range(len(pairs.gap))
    half = _PAIRS_SHOWN // 2
    # By the interval's fair end, and then by the gap. `lexsort` takes its main key last.
    keys = (pairs.gap, pairs.high) if definition.is_ratio else (-pairs.gap, -pairs.low)
    most_apart_first = np.lexsort(keys)
    apart, rest = most_apart_first[:half], most_apart_first[half:]
    widths = pairs.high[rest] - pairs.low[rest]
    narrowest = rest[widths.argsort(kind="stable")[:half]]
    return [*apart.tolist(), *narrowest.tolist()]


def _pair_label(estimate: Estimate, pairs: _Pairs, pair: int, words: Vocabulary) -> str:
    """The two groups, with their column and their rate where the estimate has several."""
    compared = estimate.comparisons[int(pairs.comparison[pair])]
    first, second = compared.group(pairs.first[pair]), compared.group(pairs.second[pair])
    label = f"{named(first)} and {named(second)}"
    if any(other.tally.name != compared.tally.name for other in estimate.comparisons):
        label = f"{words.title(compared.tally.name)} = {label}"
    if len(estimate.definition.rates) > 1:
        label += f", {words.rate(compared.rate.name)}"
    return label
