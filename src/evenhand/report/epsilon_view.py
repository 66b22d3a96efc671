"""The tables and chart of what each ε costs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.report.figures import Panel, Series, chart, constant_marks
from evenhand.report.frontier_view import marks_note
from evenhand.report.study_tables import (
    NOT_PRIVATE,
    Table,
    by_site_and_constraint,
    fair_range,
    figure,
    listing,
    measure_of,
)

_REFERENCES = {"alone": "alone", "no_privacy": "no privacy"}
# How far a reference's line reaches past the first and last ε, so that it shows beside just one.
_OVERHANG = 0.3


def tables(points: pl.DataFrame, shown: Sequence[str]) -> list[Table]:
    """The mean over sites comes last, where it stays on the screen."""
    mean = _mean(points)
    has_excess = mean["excess"].is_not_null().any()
    note = (
        "Validation rows; mean and standard deviation over the splits. Cost is the accuracy lost "
        "against no privacy. Training alone spends nothing, so an epsilon is worth spending only "
        "where it beats that."
    )
    if has_excess:
        note += " Excess is how far a site's worst gap is beyond its tolerance."
    note += f"{marks_note(points, shown, 'frontier-epsilon.csv')} {NOT_PRIVATE}"
    over_sites = _table(_mean_title(points), mean, {"Excess": "excess"} if has_excess else {})
    of_sites = map(_site_table, by_site_and_constraint(points, shown))
    return [*of_sites, over_sites._replace(note=note)]


def epsilon_chart(points: pl.DataFrame, shown: Sequence[str]) -> bytes:
    mean, title = _mean(points), _mean_title(points)
    panels = [_panel(title, mean, "accuracy", "accuracy")]
    if mean["excess"].is_not_null().any():
        panels.append(_panel(title, mean, "excess", "gap beyond the tolerance"))
    for curve in by_site_and_constraint(points, shown):
        site, constraint = curve.select("site", "constraint").row(0)
        panels.append(_panel(site, curve, "accuracy", "accuracy"))
        if constraint is not None:
            label = f"{measure_of(constraint)}: {constraint}"
            panels.append(_panel(site, curve, "validation_gap", label))
    title = (
        "What each ε costs, on validation rows. A bar is the standard deviation of the cost, or "
        "of the gap, over the splits."
    )
    return chart(title, panels, columns=4, listing=listing("frontier-epsilon.csv", points))


def _mean(points: pl.DataFrame) -> pl.DataFrame:
    return points.filter(pl.col("site").is_null())


def _mean_title(points: pl.DataFrame) -> str:
    return f"Mean over all {points['site'].drop_nulls().n_unique():,} sites"


def _panel(title: str, curve: pl.DataFrame, column: str, label: str) -> Panel:
    """The values of ε are evenly spaced, as the default ones would be on a logarithmic scale."""
    private = curve.filter(~pl.col("point").is_in(list(_REFERENCES)))
    at, value = np.arange(private.height), private[column].to_numpy()
    is_own = (private["point"] == "own").to_numpy()

    def level(name: str, height: float | None, colour: int) -> Series:
        ends = [-_OVERHANG, at[-1] + _OVERHANG]
        return Series(name, ends, np.full(2, height, float), style="level", colour=colour)

    # Splits differ in how hard their rows are, which the cost leaves out and accuracy does not.
    spread = private["cost_sd" if column == "accuracy" else f"{column}_sd"].to_numpy()
    bars = Series("", at, value, np.maximum(value - spread, 0), value + spread, style="points")
    series = [Series("private", at, value), bars, *constant_marks(at, value, private["constant"])]
    if is_own.any():
        series.append(
            Series("the file's own ε", at[is_own], value[is_own], style="rings", colour=1)
        )
    series.append(level("training alone", curve.filter(point="alone")[column].item(), 2))
    fair = None
    if column == "validation_gap":
        fair = fair_range(*curve.select("constraint", "tolerance").row(0))
        series.append(replace(level("the tolerance", curve["tolerance"][0], 6), style="dotted"))
    return Panel(
        title,
        at_label="ε (less is more private)",
        value_label=label,
        series=series,
        names=[f"{epsilon:g}" for epsilon in private["epsilon"]],
        guides=curve.filter(point="no_privacy")[column].drop_nulls().to_list(),
        guide_label="no privacy",
        fair=fair,
    )


def _site_table(curve: pl.DataFrame) -> Table:
    site, constraint, tolerance = curve.select("site", "constraint", "tolerance").row(0)
    if constraint is None:
        return _table(f"{site}: no constraint", curve, {})
    gap = {f"Validation {measure_of(constraint)}": "validation_gap"}
    return _table(f"{site}: {constraint} at {tolerance:g}", curve, gap)


def _table(title: str, curve: pl.DataFrame, last_columns: dict[str, str]) -> Table:
    """`last_columns` are by their heading."""
    rows = [
        [*_accuracy_cells(point), *(figure(point[column]) for column in last_columns.values())]
        for point in curve.iter_rows(named=True)
    ]
    return Table(title, ("Epsilon", "Accuracy", "Cost", "Against alone", *last_columns), rows)


def _accuracy_cells(point: dict[str, Any]) -> list[str]:
    kind = point["point"]
    name = _REFERENCES.get(kind) or f"{point['epsilon']:g}" + (" (own)" if kind == "own" else "")
    return [
        name + ("*" if point["constant"] else ""),
        figure(point["accuracy"], point["accuracy_sd"]),
        "" if kind == "no_privacy" else figure(point["cost"], point["cost_sd"]),
        "" if kind == "alone" else figure(point["gain"], point["gain_sd"], signed=True),
    ]
