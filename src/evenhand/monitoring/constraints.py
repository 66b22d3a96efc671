"""The site's constraints on new rows.

A verdict says where the gap stands. An alarm says that it has changed: it is past its tolerance,
and wider than on the held-out rows. A model that always was past it gets the verdict, and no alarm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.config.names import listed, quoted
from evenhand.evidence.gaps import none_if_nan, worst_gap
from evenhand.fairness import counts
from evenhand.fairness.definitions import Definition
from evenhand.fairness.verdicts import Comparison, Estimate, estimate
from evenhand.monitoring.findings import FALSE_ALARMS, INTERVAL_ERROR, Watch
from evenhand.monitoring.groups import GroupReader, Groups
from evenhand.monitoring.results import Constraint, JudgedGap, PeriodGap
from evenhand.monitoring.sequential import joint_rows, log_evidence, mean_evidence, tail_at_any_time
from evenhand.monitoring.tallies import Tallies

_UNDEFINED = JudgedGap(gap=None, low=None, high=None, verdict="undefined")
_NO_PAIR: tuple[None, list[str], None] = None, [], None
# Agresti and Coull's: hits and misses added to each rate, so that a small group has a variance.
_ADDED_ROWS = 2


class JudgedConstraint(NamedTuple):
    overall: Constraint
    periods: list[PeriodGap]


def judge_constraints(watch: Watch, reader: GroupReader) -> dict[str, JudgedConstraint]:
    fairness = watch.subject.model.settings.fairness
    if reader.absent:
        what = "Fairness by, and drift in," if fairness else "Drift in"
        watch.unjudged.append(f"{what} {listed(reader.absent)}, which the table lacks.")
    tallies = Tallies(watch, reader, watch.rows.decided)
    return {one.name: _judge(watch, one, tallies) for one in _definitions(watch)}


def gaps_over_all_rows(
    watch: Watch, reader: GroupReader, decided: np.ndarray
) -> dict[str, float | None]:
    tallies, every_row = Tallies(watch, reader, decided), watch.windows.to_date[-1]
    return {one.name: worst_gap(one, tallies.of(every_row, one)) for one in _definitions(watch)}


def _definitions(watch: Watch) -> list[Definition]:
    subject = watch.subject
    return [subject.results.definitions[name] for name in subject.model.settings.fairness]


def _judge(watch: Watch, definition: Definition, tallies: Tallies) -> JudgedConstraint:
    windows, fairness = watch.windows, watch.subject.model.settings.fairness
    tolerance, held_out = fairness[definition.name], watch.subject.results.fairness[definition.name]
    estimates = _estimates(watch, definition, tolerance, tallies)
    violated = {at: one for at, one in estimates.items() if one.verdict(tolerance) == "violated"}

    evidence = np.full(len(windows), -np.inf)
    for window, shown in violated.items():
        evidence[window] = _widening(shown, tolerance, tallies.groupings)
    error = FALSE_ALARMS["constraint"] / len(fairness)
    shown_by = windows.alarms(evidence, error)

    def message(window: int) -> str:
        shown = estimates[window]
        grouping, (higher, lower), _ = _furthest_apart(shown)
        return (
            f"{'Ratio' if definition.is_ratio else 'Gap'} {shown.gap:.3f} between {quoted(higher)} "
            f"and {quoted(lower)} in {quoted(grouping)}, against {held_out.test:.3f} held out and "
            f"a tolerance of {tolerance:g}."
        )

    def judged(window: int) -> JudgedGap:
        if (one := estimates.get(window)) is None:
            return _UNDEFINED
        gap, low, high = map(none_if_nan, (one.gap, one.low, one.high))
        return JudgedGap(gap=gap, low=low, high=high, verdict=one.verdict(tolerance))

    can_alarm = held_out.test is not None
    if can_alarm:
        watch.raise_if_shown("constraint", definition.name, shown_by, message)
    periods = [
        PeriodGap(
            **vars(judged(alone)),
            to_date=judged(to_date),
            alarm=bool(shown >= 0) if can_alarm and judged(to_date).gap is not None else None,
        )
        for alone, to_date, shown in zip(windows.alone, windows.to_date, shown_by, strict=True)
    ]
    so_far = [window for window in windows.to_date.tolist() if judged(window).gap is not None]
    window = _clearest(watch, violated) if violated else so_far[-1] if so_far else -1
    since, through = watch.span(window) if window >= 0 else (None, None)
    grouping, between, rate = _furthest_apart(estimates[window]) if window >= 0 else _NO_PAIR
    overall = Constraint(
        **vars(judged(window)),
        tolerance=tolerance,
        held_out=held_out.test,
        since=since,
        through=through,
        between=between,
        grouping=grouping,
        rate=rate if watch.subject.classes else None,
    )
    return JudgedConstraint(overall, periods)


def _estimates(
    watch: Watch, definition: Definition, tolerance: float, tallies: Tallies
) -> dict[int, Estimate]:
    """For the windows that are reported, and any other that might show a violation."""
    windows, estimates = watch.windows, {}
    can_judge = tallies.has_outcomes | (not definition.needs_label)
    for window, (first, last) in enumerate(zip(windows.first, windows.last, strict=True)):
        if not tallies.groupings or not (can_judge[last] and (first == 0 or can_judge[first])):
            continue
        counted = tallies.of(window, definition)
        gap = worst_gap(definition, counted)
        if first in (0, last) or (gap is not None and definition.excess(gap, tolerance) > 0):
            rows = max(tally.unweighted.counts.sum() for tally in counted)
            tail = float(tail_at_any_time(rows, INTERVAL_ERROR * windows.share[window]))
            by_unit = tallies.of(window, definition, by_unit=True)
            estimates[window] = estimate(definition, by_unit, tail)
    return estimates


def _clearest(watch: Watch, violated: dict[int, Estimate]) -> int:
    """Of the latest windows that show a violation, the one whose fair end is the least fair."""

    def rank(window: int) -> tuple[int, float]:
        shown = violated[window]
        return watch.windows.last[window], -shown.high if shown.definition.is_ratio else shown.low

    return max(violated, key=rank)


def _furthest_apart(shown: Estimate) -> tuple[str, list[str], str]:
    """The grouping, its group with the higher rate and the one with the lower, and the rate."""
    spreads = [counts.spread(one.rates, shown.definition.is_ratio) for one in shown.comparisons]
    compared = shown.comparisons[int(np.abs(np.array(spreads) - shown.gap).argmin())]
    lowest, *_, highest = np.argsort(compared.rates, kind="stable").tolist()
    return (
        compared.tally.name,
        [compared.group(highest), compared.group(lowest)],
        compared.rate.name,
    )


def _widening(shown: Estimate, tolerance: float, groupings: Sequence[Groups]) -> float:
    """The log of the evidence that some violating pair is further apart than it was held out."""
    logs = []
    for compared in shown.comparisons:
        groups = next(one for one in groupings if one.rows.name == compared.tally.name)
        is_ratio = shown.definition.is_ratio
        rates_before, sizes_before = _held_out_rates(compared, groups)
        now, variance_now = _on_scale(compared.rates, compared.sizes, is_ratio)
        before, variance_before = _on_scale(rates_before, sizes_before, is_ratio)
        change, variance = now - before, variance_now + variance_before
        # [i, j]: how much further group i has moved above group j.
        widened = change[:, None] - change
        rows = joint_rows(compared.sizes, sizes_before)
        evidence = log_evidence(
            widened**2 / (variance[:, None] + variance), joint_rows(rows[:, None], rows)
        )
        is_past = compared.high < tolerance if is_ratio else compared.low > tolerance
        counted = is_past & (widened > 0) & (compared.rates[:, None] > compared.rates)
        either_order = np.where(counted, evidence, -np.inf)
        logs.append(np.maximum(either_order, either_order.T)[np.triu_indices(len(rows), 1)])
    return float(mean_evidence(np.concatenate(logs)))


def _held_out_rates(compared: Comparison, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """For each compared group, its rate and its size, which is 0 if the run lacks the group."""
    if groups.held_out is None:
        return np.zeros(len(compared.members)), np.zeros(len(compared.members))
    place = dict(zip(groups.rows.groups, groups.in_held_out, strict=True))
    places = [place[compared.tally.groups[member]] for member in compared.members]
    rates = np.nan_to_num(counts.rates(compared.rate, groups.held_out.counts))
    return np.append(rates, 0)[places], np.append(groups.held_out.sizes(compared.rate), 0)[places]


def _on_scale(
    rates: np.ndarray, sizes: np.ndarray, is_ratio: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rates, or for a ratio their logs, and the variance of each."""
    padded = sizes + 2 * _ADDED_ROWS
    rates = (rates * sizes + _ADDED_ROWS) / padded
    variance = rates * (1 - rates) / padded
    return (np.log(rates), variance / rates**2) if is_ratio else (rates, variance)
