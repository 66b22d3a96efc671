"""Gaps with their intervals, and each constraint's verdict. An undefined figure is None."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.fairness import counts
from evenhand.fairness.definitions import Definition
from evenhand.fairness.settling import AssumedRates, MoreRows, way_to_settle
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import Estimate, LeftOut, Verdict, worst_of


@dataclass(frozen=True)
class Gap:
    """A gap on the held-out rows, and the 95% interval for the population's."""

    test: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ColumnGap(Gap):
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class ConstraintResults:
    """One of a site's constraints, judged."""

    tolerance: float
    train: float | None  # the gap on the training rows
    test: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    # What would settle an inconclusive verdict. An empty tuple means that no number of rows would.
    more_rows: tuple[MoreRows, ...] | None = None
    assumed_rates: AssumedRates | None = None
    # What could not be measured, as in `Estimate`. `worst_case` comes with `unjudged_rows`.
    left_out: tuple[LeftOut, ...] = ()
    unjudged_columns: tuple[str, ...] = ()
    unjudged_rows: int = 0
    worst_case: float | None = None
    # Where several sensitive columns are judged apart, each one's part.
    columns: dict[str, ColumnGap] | None = None
    unlabelled_rows: int = 0  # that joined the held-out rows in this verdict
    # "labelled" or "unlabelled", if those rows alone show a violation. It is then not `met`.
    violated_on: tuple[str, ...] = ()

    @property
    def gap(self) -> Gap:
        return Gap(self.test, self.low, self.high)

    def ruled_out(self, definition: Definition) -> float | None:
        """The interval's unfair end: the rows rule out any gap past it. None if no gap is."""
        worst = self.low if definition.is_ratio else self.high
        return None if worst is None or abs(worst - definition.parity) >= 1 else worst


def none_if_nan(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def gap_of(estimate: Estimate) -> Gap:
    return Gap(none_if_nan(estimate.gap), none_if_nan(estimate.low), none_if_nan(estimate.high))


def worst_gap(definition: Definition, tallies: Sequence[Tally]) -> float | None:
    """The least fair of the groupings' gaps, with no interval."""
    gaps = [counts.gap(definition, tally.counts) for tally in tallies]
    return none_if_nan(worst_of(definition, gaps))


def judge(
    estimate: Estimate, tolerance: float, train: float | None = None, unlabelled_rows: int = 0
) -> ConstraintResults:
    verdict = estimate.verdict(tolerance)
    more_rows, assumed_rates = None, None
    if verdict == "inconclusive":
        more_rows, assumed_rates = way_to_settle(estimate, tolerance)
    unjudged_rows = estimate.unjudged_rows
    return ConstraintResults(
        tolerance=tolerance,
        train=train,
        test=none_if_nan(estimate.gap),
        low=none_if_nan(estimate.low),
        high=none_if_nan(estimate.high),
        verdict=verdict,
        more_rows=None if more_rows is None else tuple(more_rows),
        assumed_rates=assumed_rates,
        left_out=estimate.left_out,
        # An undefined verdict already says that no column could be judged.
        unjudged_columns=() if verdict == "undefined" else estimate.unjudged_columns,
        unjudged_rows=unjudged_rows,
        worst_case=estimate.worst_case if unjudged_rows else None,
        columns=_by_column(estimate, tolerance) if len(estimate.tallies) > 1 else None,
        unlabelled_rows=unlabelled_rows,
        violated_on=tuple(estimate.violated_on),
    )


def _by_column(estimate: Estimate, tolerance: float) -> dict[str, ColumnGap]:
    columns = {}
    for tally in estimate.tallies:
        part = estimate.within(tally.name)
        columns[tally.name] = ColumnGap(**vars(gap_of(part)), verdict=part.verdict(tolerance))
    return columns
