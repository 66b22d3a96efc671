"""The charts of a comparison, a frontier or a reproduction, as PNG files."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Sizes in inches. A figure is wide enough for its legend, and has room for that and its title.
_PANEL_WIDTH, _PANEL_HEIGHT = 3.8, 2.9
_LEAST_WIDTH = 6.5
_TITLE_AND_LEGEND_HEIGHT = 0.9
# About how many characters fit in a line: of a panel's title, and in an inch of the figure's.
_TITLE_CHARACTERS = 38
_CHARACTERS_AN_INCH = 12
_LOOKS: dict[str, dict[str, Any]] = {
    "line": {"marker": "o", "markersize": 3},
    "level": {"linewidth": 1.2},
    "dotted": {"linestyle": ":", "linewidth": 1},
    "points": {"linestyle": "", "marker": "o", "markersize": 5},
    "rings": {"linestyle": "", "marker": "D", "markersize": 6, "fillstyle": "none"},
}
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
    style: Literal["line", "level", "dotted", "points", "rings"] = "line"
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


def chart(title: str, panels: Sequence[Panel], columns: int, *, same_scale: bool = False) -> bytes:
    """With `same_scale`, upright panels that show the same measure share their scale."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    width = max(_PANEL_WIDTH * columns, _LEAST_WIDTH)
    height = _PANEL_HEIGHT * rows + _TITLE_AND_LEGEND_HEIGHT
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # A name in a script that the font lacks is drawn as boxes. The CSV has it in full.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        figure.suptitle(textwrap.fill(title, int(_CHARACTERS_AN_INCH * width)), fontsize=11)
        legend: dict[str, Artist] = {}
        scales: dict[str, Axes] = {}
        for position, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, position, sharey=scales.get(panel.value_label))
            if same_scale:
                scales.setdefault(panel.value_label, axes)
            _draw(axes, panel)
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(
                [*legend.values()], [*legend], loc="outside lower center", ncols=4, frameon=False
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
    title = "".join(letter if letter.isprintable() else "?" for letter in panel.title)
    axes.set_title(textwrap.fill(title, _TITLE_CHARACTERS, max_lines=2, placeholder="…"))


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
