"""The charts of a comparison, a frontier or a reproduction, as PNG files."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from evenhand.report.chart_titles import titles_of
from evenhand.report.study_tables import Listing

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Sizes in inches. A figure is wide enough for its legend, and has room for that and its title.
_PANEL_WIDTH, _PANEL_HEIGHT = 3.8, 2.9
_LEAST_WIDTH = 6.5
_TITLE_AND_LEGEND_HEIGHT = 0.9
# About how many characters of the figure's title fit in an inch.
_CHARACTERS_AN_INCH = 12
_LOOKS: dict[str, dict[str, Any]] = {
    "line": {"marker": "o", "markersize": 3},
    "level": {"linewidth": 1.2},
    "dotted": {"linestyle": ":", "linewidth": 1},
    "points": {"linestyle": "", "marker": "o", "markersize": 5},
    "rings": {"linestyle": "", "marker": "D", "markersize": 6, "fillstyle": "none"},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 9, "markeredgewidth": 2},
}
_FAIR_SIDE = "#d9eee1"
_STYLE = {
    "text.parse_math": False,  # A site named $x$ is text.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
}


@dataclass(frozen=True)
class Series:
    """A `value` at each place in `at`.

    `low` and `high` are drawn as a band around a line, or as a bar through a point.
    """

    label: str
    at: ArrayLike
    value: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    style: Literal["line", "level", "dotted", "points", "rings", "crosses"] = "line"
    colour: int = 0


@dataclass(frozen=True)
class Panel:
    """With `names`, a series' `at` indexes them. With `sideways`, they run down the left."""

    title: str
    at_label: str
    value_label: str
    series: Sequence[Series]
    names: Sequence[str] = ()
    sideways: bool = False
    # Values to compare with, as dashed lines, and what the legend calls them.
    guides: Sequence[float] = ()
    guide_label: str = ""
    # The values that are within a tolerance, from one to the other. They are shaded.
    fair: tuple[float, float] | None = None


def constant_marks(at: ArrayLike, value: ArrayLike, is_constant: ArrayLike) -> list[Series]:
    """A cross on each constant model, whose gap is small for no good reason."""
    marked = np.asarray(is_constant, bool)
    label = "constant decision: trivially fair"
    crosses = Series(label, np.asarray(at)[marked], np.asarray(value)[marked], style="crosses")
    return [replace(crosses, colour=1)] if marked.any() else []


def chart(
    title: str,
    panels: Sequence[Panel],
    columns: int,
    *,
    same_scale: bool = False,
    listing: Listing | None = None,
) -> bytes:
    """With `same_scale`, upright panels that show the same measure share their scale.

    `listing` is for panels whose titles are sites' names.
    """
    titles = titles_of({panel.title for panel in panels}, listing)
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width = max(_PANEL_WIDTH * columns, _LEAST_WIDTH)
    height = _PANEL_HEIGHT * rows + _TITLE_AND_LEGEND_HEIGHT
    lines = (textwrap.fill(text, int(_CHARACTERS_AN_INCH * width)) for text in (title, titles.note))
    with matplotlib.rc_context(_STYLE | {"font.family": titles.families}):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        figure.suptitle("\n".join(lines).strip(), fontsize=11)
        legend: dict[str, Artist] = {}
        scales: dict[str, Axes] = {}
        for position, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, position, sharey=scales.get(panel.value_label))
            if same_scale:
                scales.setdefault(panel.value_label, axes)
            _draw(axes, panel)
            axes.set_title(titles.by_name[panel.title])
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(
                [*legend.values()],
                [*legend],
                loc="outside lower center",
                ncols=min(4, 2 * columns),
                frameon=False,
            )
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _draw(axes: Axes, panel: Panel) -> None:
    for series in panel.series:
        _plot(axes, series, panel.sideways)
    guide: Callable[..., object] = axes.axvline if panel.sideways else axes.axhline
    for value in panel.guides:
        guide(value, color="#666666", linestyle="--", linewidth=1, label=panel.guide_label)
    at, values = (axes.yaxis, axes.xaxis) if panel.sideways else (axes.xaxis, axes.yaxis)
    at.set_label_text(panel.at_label)
    values.set_label_text(panel.value_label)
    values.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
    if panel.names:
        at.set_ticks(range(len(panel.names)), panel.names)
    if panel.sideways:
        axes.set_ylim(len(panel.names) - 0.5, -0.5)
    if panel.fair:
        _shade(axes, panel.fair, panel.sideways)


def _shade(axes: Axes, ends: tuple[float, float], sideways: bool) -> None:
    shade: Callable[..., object] = axes.axvspan if sideways else axes.axhspan
    axes.use_sticky_edges = False  # Else a point at a gap of 0 would lie on the axis.
    shade(*ends, color=_FAIR_SIDE, linewidth=0, zorder=0, label="within the tolerance")


def _plot(axes: Axes, series: Series, sideways: bool) -> None:
    colour = _COLOURS[series.colour % len(_COLOURS)]
    at, value = np.asarray(series.at, float), np.asarray(series.value, float)
    x, y = (value, at) if sideways else (at, value)
    axes.plot(x, y, color=colour, label=series.label, **_LOOKS[series.style])
    if series.low is not None and series.high is not None:
        low, high = np.asarray(series.low, float), np.asarray(series.high, float)
        if series.style == "line":
            axes.fill_between(at, low, high, color=colour, alpha=0.18, linewidth=0)
        else:
            draw_bars = axes.hlines if sideways else axes.vlines
            draw_bars(at, low, high, color=colour, linewidth=1.2)
