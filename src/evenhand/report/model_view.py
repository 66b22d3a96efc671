"""The report's charts of a site's model: calibration, training, and each feature's effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.evidence.details import (
    CalibrationBins,
    CategoryEffect,
    CurveEffect,
    Effect,
    TrainingCurve,
)
from evenhand.report.charts import Axis, LineChart, line_chart
from evenhand.report.formatting import in_order

_UNIT = Axis(0, 1, (0, 0.25, 0.5, 0.75, 1))
# The style sheet has this many colours for lines.
_GROUPS_DRAWN = 6
# With fewer, a point would show mostly chance. With more, a small group would get few points.
_LEAST_ROWS_A_POINT = 20
# In log-odds. Without it, effects that are all tiny would be drawn as if they were large.
_LEAST_EFFECT_SPAN = 0.1
# Likewise for rounds that start from a pretrained model, and so change it little.
_LEAST_TRAINING_SPAN = 0.02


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
    chart: LineChart | None


@dataclass(frozen=True)
class EffectCharts:
    """The numbers' curves share one vertical scale, and the categories' bars share `bar_axis`."""

    curves: list[tuple[CurveEffect, LineChart | None]]
    bars: list[CategoryEffect]
    bar_axis: Axis


def calibration(grouping: str, bins_by_group: Mapping[str, CalibrationBins]) -> Calibration:
    groups, lines = [], {}
    for name, stored_bins in in_order(bins_by_group):
        bins = [_Band._make(stored) for stored in stored_bins]
        rows, score_sum, positives = _total(bins)
        if not rows:
            continue
        bands = _merged(bins)
        error = sum(abs(band.score_sum - band.positives) for band in bands) / rows
        groups.append(GroupCalibration(name, int(rows), score_sum / rows, positives / rows, error))
        lines[name] = [(band.score_sum / band.rows, band.positives / band.rows) for band in bands]
    largest = sorted(groups, key=lambda group: -group.rows)[:_GROUPS_DRAWN]
    drawn = [group.group for group in groups if group in largest]
    chart = line_chart([lines[name] for name in drawn], _UNIT, _UNIT, guide=[(0, 0), (1, 1)])
    return Calibration(grouping, groups, drawn, chart)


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


def training_charts(curve: TrainingCurve) -> dict[str, LineChart]:
    """By title, those that have anything to draw."""
    measures = {
        "Loss": curve.loss,
        "Accuracy": curve.accuracy,
        "Gap past its tolerance": curve.excess,
    }
    charts = {}
    for title, values in measures.items():
        y_axis = Axis.around(values, _LEAST_TRAINING_SPAN)
        if chart := line_chart([list(zip(curve.rounds, values, strict=True))], y_axis=y_axis):
            charts[title] = chart
    return charts


def effect_charts(effects: Sequence[Effect], points: Mapping[str, list[float]]) -> EffectCharts:
    curves = [effect for effect in effects if isinstance(effect, CurveEffect)]
    bars = [effect for effect in effects if isinstance(effect, CategoryEffect)]
    heights = [value for effect in curves for value in effect.curve]
    y_axis = Axis.around([0, *heights], _LEAST_EFFECT_SPAN)
    lengths = [abs(value) for effect in bars for _, value in effect.categories]
    longest = max(lengths, default=0) or 1
    return EffectCharts(
        [(effect, _curve_chart(effect, points[effect.feature], y_axis)) for effect in curves],
        bars,
        Axis(-longest, longest, ()),
    )


def _curve_chart(effect: CurveEffect, points: list[float], y_axis: Axis) -> LineChart | None:
    x_axis = Axis.around(points)
    no_effect = [(x_axis.low, 0.0), (x_axis.high, 0.0)]
    return line_chart([list(zip(points, effect.curve, strict=True))], x_axis, y_axis, no_effect)
