"""What the monitoring page shows: its summary, and the coordinates of its charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.config import Value
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import VERDICTS
from evenhand.monitoring.results import (
    Distribution,
    Drift,
    Figure,
    Interval,
    JudgedGap,
    Monitoring,
    Outcome,
)
from evenhand.report.charts import BOTTOM, LEFT, RIGHT, TOP, Axis, LineChart, Point, line_chart
from evenhand.report.formatting import shortened

# Lenders' customary marks of a moderate and of a large shift.
PSI_MARKS = (0.1, 0.25)
_LEAST_SPAN = 0.04
_LONGEST_TICK = 12


class Tile(NamedTuple):
    title: str
    section: str
    state: str
    tone: str


class Mark(NamedTuple):
    """One period's figure. The ends are None where it has no interval."""

    x: float
    y: float
    ends: tuple[float, float] | None
    alarm: bool
    period: str
    value: float


@dataclass(frozen=True)
class TimeChart:
    x_ticks: list[tuple[float, str, str]]  # place, text and its anchor
    y_ticks: list[tuple[float, str]]
    marks: list[Mark]
    band: list[Point]  # the outline of the interval to date
    guide: list[Point]
    allowed: tuple[float, float] | None  # top and bottom
    limit: float | None


def tiles(results: Monitoring) -> list[Tile]:
    def tile(title: str, section: str, alarms: Sequence[bool | None], bad: str) -> Tile:
        if any(alarms):
            return Tile(title, section, bad, "violated")
        if any(alarm is not None for alarm in alarms):
            return Tile(title, section, "no alarm", "met")
        return Tile(title, section, "not judged", "none")

    periods = results.periods
    moved = f"{len(results.drifted):,} of {len(results.columns):,} moved"
    verdicts = [one.verdict for one in results.fairness.values()]
    worst = min(verdicts, key=VERDICTS.index, default=None)
    return [
        Tile("Fairness", "fairness", worst or "no constraint", worst or "none"),
        tile("Columns", "columns", [one.alarm for one in results.columns.values()], moved),
        tile("Scores", "scores", [results.score.alarm], "moved"),
        tile("Performance", "outcomes", [one.performance.alarm for one in periods], "fallen"),
        tile("Calibration", "outcomes", [one.calibration.alarm for one in periods], "worse"),
    ]


def columns_by_shift(results: Monitoring) -> list[tuple[str, Distribution]]:
    """Those with an alarm first, and then by how far past chance each has moved."""
    return sorted(results.columns.items(), key=lambda item: (not item[1].alarm, -_excess(item[1])))


def shade(drift: Drift, min_psi: float) -> str:
    """Chance alone gives a small period a large PSI, so that part has no colour."""
    by_chance = 2 * (drift.psi_by_chance or 0)
    steps = sum((drift.psi or 0) - by_chance >= mark for mark in (min_psi, *PSI_MARKS))
    return f"away{steps}"


def figure_chart(
    results: Monitoring,
    figures: Sequence[Figure],
    alarms: Sequence[bool | None],
    guide: float | Sequence[float | None] | None,
) -> TimeChart | None:
    """`guide` is one value to compare with, or one for each period."""
    guides = guide if isinstance(guide, Sequence) else [guide] * len(figures)
    return _time_chart(results, figures, [one.to_date for one in figures], alarms, guides)


def gap_chart(results: Monitoring, name: str) -> TimeChart | None:
    def interval(judged: JudgedGap) -> Interval:
        return Interval(value=judged.gap, low=judged.low, high=judged.high)

    gaps, constraint = [one.fairness[name] for one in results.periods], results.fairness[name]
    return _time_chart(
        results,
        [interval(one) for one in gaps],
        [interval(one.to_date) for one in gaps],
        [one.alarm or one.verdict == "violated" for one in gaps],
        [constraint.held_out] * len(gaps),
        constraint.tolerance,
        DEFINITIONS[name].is_ratio,
    )


def outcomes(results: Monitoring) -> list[tuple[Value | None, Outcome | Monitoring]]:
    """What has a score, by its value of the label: each class, or else `positive`."""
    return [*results.by_class.items()] or [(results.positive, results)]


def falls(results: Monitoring, of: Outcome | Monitoring, name: str) -> list[bool | None]:
    """By period, the performance alarms of an outcome, if this figure is one that raised any."""
    of_class = next((key for key, one in results.by_class.items() if one is of), None)
    raised = {(one.kind, one.name, one.of_class) for one in results.alarms}
    has_fallen = ("performance", name, of_class) in raised
    return [has_fallen and period.performance.alarm for period in of.periods]


def reliability_chart(of: Outcome | Monitoring) -> LineChart | None:
    points = [(band.expected, band.observed) for band in of.risk_bands]
    axis = Axis.around([0, *(value for point in points for value in point)])
    return line_chart([points], axis, axis, guide=[(axis.low, axis.low), (axis.high, axis.high)])


def _excess(drift: Drift) -> float:
    return (drift.psi or 0) - (drift.psi_by_chance or 0)


def _time_chart(
    results: Monitoring,
    alone: Sequence[Interval],
    to_date: Sequence[Interval],
    alarms: Sequence[bool | None],
    guides: Sequence[float | None],
    tolerance: float | None = None,
    is_floor: bool = False,
) -> TimeChart | None:
    if all(one.value is None for one in alone):
        return None
    names = [period.period for period in results.periods]
    ends = [end for one in alone for end in (one.low, one.high)]
    up = Axis.around([*ends, *guides, tolerance], _LEAST_SPAN)
    step = (RIGHT - LEFT) / len(names)
    places = [round(LEFT + step * (position + 0.5), 1) for position in range(len(names))]

    def y(value: float) -> float:
        return up.at(min(max(value, up.low), up.high), BOTTOM, TOP)

    def span(one: Interval) -> tuple[float, float] | None:
        return None if one.low is None or one.high is None else (y(one.low), y(one.high))

    marks = [
        Mark(x, y(one.value), span(one), bool(alarm), name, one.value)
        for x, one, alarm, name in zip(places, alone, alarms, names, strict=True)
        if one.value is not None
    ]
    so_far = [
        (x, both)
        for x, one, own in zip(places, to_date, alone, strict=True)
        if own.value is not None and (both := span(one))
    ]
    band = [(x, low) for x, (low, _) in so_far] + [(x, high) for x, (_, high) in so_far[::-1]]
    guide = [(x, y(value)) for x, value in zip(places, guides, strict=True) if value is not None]
    if len(set(guides)) == 1 and guide:
        guide = [(LEFT, guide[0][1]), (RIGHT, guide[0][1])]
    limit = None if tolerance is None else y(tolerance)
    allowed = None if limit is None else (TOP, limit) if is_floor else (limit, BOTTOM)
    return TimeChart(
        _period_ticks(names), up.labelled(BOTTOM, TOP), marks, band, guide, allowed, limit
    )


def _period_ticks(names: Sequence[str]) -> list[tuple[float, str, str]]:
    first, last = shortened([names[0], names[-1]], _LONGEST_TICK)
    if len(names) == 1:
        return [((LEFT + RIGHT) / 2, first, "middle")]
    return [(LEFT, first, "start"), (RIGHT, last, "end")]
