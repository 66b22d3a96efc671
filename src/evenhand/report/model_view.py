"""The report's charts of a site's model: its training, and each feature's effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.evidence.details import CategoryEffect, CurveEffect, Effect, Proxy, TrainingCurve
from evenhand.report.charts import Axis, LineChart, line_chart
from evenhand.report.vocabulary import Vocabulary

# In log-odds. Without it, effects that are all tiny would be drawn as if they were large.
_LEAST_EFFECT_SPAN = 0.1
# Likewise for rounds that start from a pretrained model, and so change it little.
_LEAST_TRAINING_SPAN = 0.02


@dataclass(frozen=True)
class EffectCharts:
    """The numbers' curves share one vertical scale, and the categories' bars share `bar_axis`."""

    curves: list[tuple[CurveEffect, LineChart | None]]
    bars: list[CategoryEffect]
    bar_axis: Axis

    def __len__(self) -> int:
        return len(self.curves) + len(self.bars)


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


def effect_charts(
    effects: Sequence[Effect], points: Mapping[str, list[float]], on_scale_of: Sequence[Effect]
) -> EffectCharts:
    """Classes are compared with each other, so the scales fit all of theirs."""
    curves = [effect for effect in effects if isinstance(effect, CurveEffect)]
    bars = [effect for effect in effects if isinstance(effect, CategoryEffect)]
    heights = [value for one in on_scale_of if isinstance(one, CurveEffect) for value in one.curve]
    y_axis = Axis.around([0, *heights], _LEAST_EFFECT_SPAN)
    every_bar = [one for one in on_scale_of if isinstance(one, CategoryEffect)]
    lengths = [abs(value) for effect in every_bar for _, value in effect.categories]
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


def titled(proxies: Sequence[Proxy], words: Vocabulary) -> list[tuple[str, float]]:
    return [(words.title(proxy.feature), proxy.strength) for proxy in proxies]
