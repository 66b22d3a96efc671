"""The coordinates and words of one forest plot, which the page and its SVG file both draw."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from evenhand.config.names import counted
from evenhand.report.charts import Axis
from evenhand.report.validation_files import FORESTS

WIDTH = 320  # of the plot, whose axis leaves a margin at each end
_MARGIN = 12
# The side of a site's square. Its area follows the site's weight.
_SMALLEST_SQUARE, _LARGEST_SQUARE = 4, 12


class Measure(NamedTuple):
    title: str
    meaning: str
    guide: float  # chance, or perfect calibration
    limits: tuple[float, float]  # so that one small site cannot squeeze all the others
    digits: int


MEASURES = {
    "auc": Measure(
        "AUC",
        "The chance that a person with the event is ranked above one without. Guessing gives 0.5.",
        0.5,
        (0, 1),
        3,
    ),
    "calibration_slope": Measure(
        "Calibration slope",
        "1 is right. Below 1 the risks are too extreme, and above 1 too timid.",
        1,
        (-1, 3),
        2,
    ),
    "calibration_intercept": Measure(
        "Calibration intercept",
        "0 is right. Above 0 the risks are too low on the whole, and below 0 too high.",
        0,
        (-4, 4),
        2,
    ),
}


@dataclass(frozen=True)
class Line:
    """A place is None where its figure is undefined, and `at` also where it is off the axis."""

    name: str
    kind: str  # "site", "pooled" or "prediction"
    text: str
    at: float | None
    low: float | None
    high: float | None
    is_cut: tuple[bool, bool]  # the interval goes on past the axis, below and above
    counts: str = ""
    share: str = ""
    square: float = _SMALLEST_SQUARE


@dataclass(frozen=True)
class Forest:
    measure: Measure
    file: str
    lines: list[Line]
    ticks: list[tuple[float, str]]
    guide: float | None
    pooled: Mapping[str, Any]  # its row of pooled.csv
    heterogeneity: str
    width: int = WIDTH

    @property
    def longest_name(self) -> int:
        """In narrow letters."""
        return max(
            sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line.name)
            for line in self.lines
        )

    def shown(self, *keys: str) -> str:
        """One pooled figure, or the range between two."""
        return _range(self.measure.digits, *(self.pooled[key] for key in keys))


def with_interval(digits: int, value: float | None, low: float | None, high: float | None) -> str:
    ends = "" if low is None else f" ({_range(digits, low, high)})"
    return _range(digits, value) + ends


def _range(digits: int, *values: float | None) -> str:
    if None in values:
        return "–"
    return " to ".join(f"{value:z.{digits}f}" for value in values)


def forest(sites: pl.DataFrame, pooled: Mapping[str, Any], shares: Mapping[str, float]) -> Forest:
    name = pooled["measure"]
    measure = MEASURES[name]
    by_site = sites.select("site", "events", "rows", name, f"{name}_low", f"{name}_high").rows()
    summary = [pooled[key] for key in ("estimate", "low", "high")]
    predicted = [None, pooled["prediction_low"], pooled["prediction_high"]]
    values = [value for row in by_site for value in row[3:]] + summary + predicted
    lowest, highest = measure.limits
    shown = [min(max(value, lowest), highest) for value in values if value is not None]
    axis = Axis.around([*shown, measure.guide])

    def place(value: float | None) -> float | None:
        if value is None:
            return None
        return axis.at(min(max(value, axis.low), axis.high), _MARGIN, WIDTH - _MARGIN)

    def line(title: str, kind: str, figures: list[Any], **of_site: Any) -> Line:
        value, low, high = figures
        text = with_interval(measure.digits, value, low, high)
        if kind == "prediction":
            text = _range(measure.digits, low, high)
        at = place(value) if value is not None and axis.low <= value <= axis.high else None
        is_cut = (False, False) if low is None else (low < axis.low, high > axis.high)
        return Line(title, kind, text, at, place(low), place(high), is_cut, **of_site)

    lines, largest = [], max(shares.values(), default=1)
    for site, events, rows, *figures in by_site:
        share = shares.get(site, 0)
        side = max(round(_LARGEST_SQUARE * math.sqrt(share / largest), 1), _SMALLEST_SQUARE)
        of_site = {"counts": f"{events:,}/{rows:,}", "share": f"{share:.1%}" if share else "–"}
        lines.append(line(site, "site", figures, square=side, **of_site))
    if pooled["estimate"] is not None:
        lines.append(line("Pooled", "pooled", summary))
    if pooled["prediction_low"] is not None:
        lines.append(line("Prediction interval", "prediction", predicted))
    ticks = axis.labelled(_MARGIN, WIDTH - _MARGIN)
    note = _heterogeneity(pooled, sites.height)
    return Forest(measure, FORESTS[name], lines, ticks, place(measure.guide), pooled, note)


def _heterogeneity(pooled: Mapping[str, Any], all_sites: int) -> str:
    if pooled["estimate"] is None:
        return "Not pooled: that takes two sites with an interval."
    sites = counted(all_sites, "site")
    if pooled["sites"] < all_sites:
        sites = f"the {pooled['sites']:,} of {sites} that can be pooled"
    scale = " on the logit scale" if pooled["measure"] == "auc" else ""
    note = (
        f"Random effects over {sites}. Heterogeneity: I² = {pooled['i_squared']:.0%}, "
        f"τ = {pooled['tau']:.2f}{scale}."
    )
    return note + (" A prediction interval takes three sites." if pooled["sites"] < 3 else "")
