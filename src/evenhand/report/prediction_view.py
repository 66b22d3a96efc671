"""How well a site's model predicts, overall and by group: calibration and decision curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from evenhand.evidence.details import CalibrationBins, OperatingPoint
from evenhand.evidence.net_benefit import NetBenefit
from evenhand.evidence.results import SiteResults
from evenhand.report.charts import Axis, LineChart, Point, line_chart
from evenhand.report.formatting import in_order
from evenhand.report.pair_view import SHADES

# The style sheet has this many colours for lines.
_GROUPS_DRAWN = 6
# With fewer, a point would show mostly chance. With more, a small group would get few points.
_LEAST_ROWS_A_POINT = 20
# How far below 0 a decision curve is followed, as a share of its height.
_DEPTH_DRAWN = 0.1


class _Band(NamedTuple):
    """The rows whose scores lie in one range."""

    rows: float
    score_sum: float
    positives: float


class GroupCalibration(NamedTuple):
    group: str
    rows: int
    mean_score: float
    share_positive: float
    # The expected calibration error: Σ |sum of scores − positives| / rows, over the bands.
    error: float


@dataclass(frozen=True)
class Calibration:
    grouping: str
    groups: list[GroupCalibration]
    drawn: list[str]  # the groups that have a line, in the order of the lines
    left_out: list[str]
    chart: LineChart | None


class GroupCurves(NamedTuple):
    grouping: str
    charts: list[tuple[str, LineChart | None]]  # by group
    left_out: list[str]


@dataclass(frozen=True)
class DecisionCurves:
    """On one scale. Each chart's lines are the model's and that of treating all."""

    overall: LineChart | None
    by_grouping: list[GroupCurves]


def calibration(grouping: str, bins_by_group: Mapping[str, CalibrationBins]) -> Calibration:
    groups, lines = [], {}
    for name, stored_bins in in_order(bins_by_group):
        bins = [_Band._make(stored) for stored in stored_bins]
        rows, score_sum, positives = _total(bins)
        if not rows:
            continue
        bands = _merged(bins)
        error = sum(abs(band.score_sum - band.positives) for band in bands) / rows
        groups.append(
            GroupCalibration(name, round(rows), score_sum / rows, positives / rows, error)
        )
        lines[name] = [(band.score_sum / band.rows, band.positives / band.rows) for band in bands]
    drawn = _largest({one.group: one.rows for one in groups if one.rows >= _LEAST_ROWS_A_POINT})
    # With a rare outcome, an axis that ran to 1 would leave every point in its corner.
    axis = Axis.around([0, *(value for name in drawn for point in lines[name] for value in point)])
    axis = axis if axis.high <= 1 else Axis.around([0, 1])
    diagonal = [(0, 0), (axis.high, axis.high)]
    chart = line_chart([lines[name] for name in drawn], axis, axis, diagonal)
    return Calibration(grouping, groups, drawn, _others(bins_by_group, drawn), chart)


def _largest(sizes: Mapping[str, int]) -> list[str]:
    """The groups that there is room to draw, in the order of their names."""
    largest = sorted(sizes, key=lambda name: -sizes[name])[:_GROUPS_DRAWN]
    return [name for name, _ in in_order(sizes) if name in largest]


def _others(groups: Mapping[str, object], drawn: Sequence[str]) -> list[str]:
    return [name for name, _ in in_order(groups) if name not in drawn]


def _total(bands: Sequence[_Band]) -> _Band:
    return _Band(
        sum(band.rows for band in bands),
        sum(band.score_sum for band in bands),
        sum(band.positives for band in bands),
    )


def _merged(bins: Sequence[_Band]) -> list[_Band]:
    """Joins neighbouring bins until each band has rows enough to be worth a point."""
    bands: list[_Band] = []
    remaining = _total(bins).rows
    for next_bin in bins:
        if bands and min(bands[-1].rows, remaining) < _LEAST_ROWS_A_POINT:
            bands[-1] = _total([bands[-1], next_bin])
        else:
            bands.append(next_bin)
        remaining -= next_bin.rows
    return bands


def decision_curves(site: SiteResults) -> DecisionCurves | None:
    if not site.net_benefit:
        return None
    drawn = {}
    for grouping, groups in site.by_group.items():
        rows = {
            name: site.groups[grouping][name].rows for name in groups if groups[name].net_benefit
        }
        drawn[grouping] = {name: groups[name].net_benefit for name in _largest(rows)}
    points = [*site.net_benefit]
    points += [point for curves in drawn.values() for curve in curves.values() for point in curve]
    height = max(0, *(max(point.model, point.treat_all) for point in points))
    # Treating all falls without bound, and would flatten the rest.
    up = Axis.around([-_DEPTH_DRAWN * height, height, *(point.model for point in points)])
    across = Axis.around(point.threshold for point in points)

    def chart(curve: Sequence[NetBenefit]) -> LineChart | None:
        model = [(point.threshold, point.model) for point in curve]
        treat_all = _down_to([(point.threshold, point.treat_all) for point in curve], up.low)
        return line_chart([model, treat_all], across, up, [(across.low, 0), (across.high, 0)])

    by_grouping = [
        GroupCurves(
            grouping,
            [(name, chart(curve)) for name, curve in curves.items()],
            _others(site.by_group[grouping], list(curves)),
        )
        for grouping, curves in drawn.items()
    ]
    return DecisionCurves(chart(site.net_benefit), by_grouping)


def _down_to(falling: Sequence[Point], floor: float) -> list[Point]:
    kept = [point for point in falling if point[1] >= floor]
    for (left, above), (right, below) in pairwise(falling):
        if above > floor > below:
            kept.append((left + (right - left) * (above - floor) / (above - below), floor))
    return kept


def confusion(site: SiteResults) -> dict[str, list[tuple[int, str]]]:
    """By label, the rows given each class, and a shade of the style sheet for their share."""
    return {
        label: [
            (rows, f"{'toward' if at == place else 'away'}{round(SHADES * rows / max(of.rows, 1))}")
            for at, rows in enumerate(of.confusion)
        ]
        for place, (label, of) in enumerate((site.by_class or {}).items())
    }


def tabled_point(curve: Sequence[NetBenefit], decision: OperatingPoint | None) -> int:
    """Which point of every curve a table gives: the site's own cut, or else the middle one."""
    if not curve or decision is None or decision.cost_ratio is None:
        return len(curve) // 2
    own = 1 / (1 + decision.cost_ratio)
    return min(range(len(curve)), key=lambda place: abs(curve[place].threshold - own))
