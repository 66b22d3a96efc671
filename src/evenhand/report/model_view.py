"""The report's charts of a site's model: calibration, training, and each feature's effect."""

from dataclasses import dataclass

from evenhand.evidence.judging import Json
from evenhand.report.charts import Axis, LineChart, Point, line_chart
from evenhand.report.wording import in_order

_UNIT = Axis(0, 1, (0, 0.25, 0.5, 0.75, 1))
_GROUPS_DRAWN = 6
_LEAST_ROWS_A_POINT = 20


@dataclass(frozen=True)
class Calibration:
    grouping: str
    # Group, rows, mean score, share positive, and mean distance between the two over the bands.
    rows: list[tuple[str, int, float, float, float]]
    drawn: list[str]
    chart: LineChart | None


def calibration(grouping: str, groups: dict[str, list[list[float]]]) -> Calibration:
    rows, lines = [], {}
    for group, bins in in_order(groups):
        count, scores, positives = map(sum, zip(*bins, strict=True))
        if count:
            bands = _merged(bins)
            error = sum(abs(score - positive) for _, score, positive in bands) / count
            rows.append((group, int(count), scores / count, positives / count, error))
            lines[group] = [(score / size, positive / size) for size, score, positive in bands]
    largest = sorted(rows, key=lambda row: -row[1])[:_GROUPS_DRAWN]
    drawn = [row[0] for row in rows if row in largest]
    chart = line_chart([lines[group] for group in drawn], _UNIT, _UNIT, [(0, 0), (1, 1)])
    return Calibration(grouping, rows, drawn, chart)


def _merged(bins: list[list[float]]) -> list[list[float]]:
    """Joins neighbouring bins until each band has rows enough to be worth a point."""
    bands: list[list[float]] = []
    remaining = sum(one[0] for one in bins)
    for one in bins:
        if bands and min(bands[-1][0], remaining) < _LEAST_ROWS_A_POINT:
            bands[-1] = [a + b for a, b in zip(bands[-1], one, strict=True)]
        else:
            bands.append(one)
        remaining -= one[0]
    return bands


def training_charts(curve: Json) -> list[tuple[str, LineChart]]:
    titles = {"loss": "Loss", "accuracy": "Accuracy", "excess": "Gap past its tolerance"}
    charts = [
        (title, line_chart([list(zip(curve["rounds"], curve[key], strict=True))]))
        for key, title in titles.items()
    ]
    return [(title, chart) for title, chart in charts if chart]


def effect_charts(effects: list[Json], points: Json) -> list[Json]:
    """The numbers' curves share one vertical scale, and so do the categories' bars."""
    up = Axis.around([0, *(value for one in effects for value in one.get("curve", ()))], 0.1)
    reach = max((abs(v) for one in effects for _, v in one.get("categories", ())), default=0) or 1
    drawn = []
    for effect in effects:
        if "curve" in effect:
            line: list[Point] = list(zip(points[effect["feature"]], effect["curve"], strict=True))
            across = Axis.around(x for x, _ in line)
            level = [(across.low, 0.0), (across.high, 0.0)]
            drawn.append(effect | {"chart": line_chart([line], across, up, level)})
        else:
            drawn.append(effect | {"axis": Axis(-reach, reach, ())})
    return drawn
