"""A comparison's tables and charts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.fairness.definitions import DEFINITIONS
from evenhand.report.figures import Panel, Series, chart, constant_marks
from evenhand.report.study_tables import (
    Table,
    by_site_and_constraint,
    fair_range,
    fairer_way,
    figure,
    listing,
)

_SPREAD = "mean and standard deviation over seeds"


def tables(
    methods: pl.DataFrame, sites: pl.DataFrame, grid: pl.DataFrame, shown: Sequence[str]
) -> list[Table]:
    all_tables = [_site_table(rows) for rows in by_site_and_constraint(sites, shown)]
    all_tables.append(_methods_table(_ran(methods), sites["site"].n_unique(), len(shown)))
    all_tables.append(_pooled_table(_ran(methods)))
    if grid.height:
        all_tables.append(_grid_table(grid))
    if (skipped := methods.drop_nulls("skipped")).height:
        reasons = skipped.select("method", "skipped").rows()
        all_tables.append(Table("Skipped", ("Method", "Why"), reasons))
    return [*all_tables, _choice_table(sites, shown)]


def methods_chart(methods: pl.DataFrame) -> bytes:
    ran = _ran(methods)
    panels = [_dots("Accuracy", ran, "accuracy", "mean over sites", _alone(ran), "training alone")]
    if not ran["excess"].is_null().all():
        panels.append(_dots("Gap beyond the tolerance", ran, "excess", "mean over sites"))
    panels.append(_dots("Time", ran, "seconds", "median seconds a run"))
    return chart(f"Methods on held-out rows: {_SPREAD}", panels, columns=3)


def sites_chart(sites: pl.DataFrame, shown: Sequence[str]) -> bytes:
    panels, guide = [], "training alone, or the tolerance"
    for rows in by_site_and_constraint(sites, shown):
        site, constraint, tolerance = rows.select("site", "constraint", "tolerance").row(0)
        panels.append(_dots(site, rows, "accuracy", "accuracy", _alone(rows), guide))
        if constraint is not None:
            label = f"{constraint} ({fairer_way(constraint)})"
            gaps = _dots(site, rows, "gap", label, [tolerance], guide)
            panels.append(replace(gaps, fair=fair_range(constraint, tolerance)))
    title = f"Each site on its held-out rows: {_SPREAD}"
    return chart(title, panels, columns=4, listing=listing("sites.csv", sites))


def _ran(methods: pl.DataFrame) -> pl.DataFrame:
    return methods.filter(pl.col("skipped").is_null())


def _alone(rows: pl.DataFrame) -> list[float]:
    """The accuracy of training alone, if that method was compared."""
    return rows.filter(method="local")["accuracy"].drop_nulls().to_list()


def _dots(
    title: str,
    rows: pl.DataFrame,
    column: str,
    label: str,
    guides: Sequence[float] = (),
    guide_label: str = "",
) -> Panel:
    """A dot for each method, with a bar of one standard deviation either way."""
    value = rows[column].to_numpy()
    spread = rows[f"{column}_sd"].to_numpy() if f"{column}_sd" in rows else 0
    series = Series(
        "", range(rows.height), value, np.maximum(value - spread, 0), value + spread, style="points"
    )
    return Panel(
        title,
        at_label="",
        value_label=label,
        series=[series, *constant_marks(range(rows.height), value, rows["constant"])],
        names=rows["method"].to_list(),
        sideways=True,
        guides=guides,
        guide_label=guide_label,
    )


def _accuracy_cells(row: dict[str, Any]) -> list[str]:
    has_gain = row["gain"] is not None and row["method"] != "local"
    return [
        row["method"] + ("*" if row["constant"] else ""),
        figure(row["accuracy"], row["accuracy_sd"]),
        figure(row["gain"], row["gain_sd"], signed=True) if has_gain else "",
    ]


def _or_blank(mean: float | None, deviation: float | None = None) -> str:
    return "" if mean is None else figure(mean, deviation)


def _site_table(rows: pl.DataFrame) -> Table:
    site, constraint, tolerance = rows.select("site", "constraint", "tolerance").row(0)
    header = ["Method", "Accuracy", "Against alone"]
    cells = [_accuracy_cells(row) for row in rows.iter_rows(named=True)]
    if constraint is None:
        return Table(f"{site}: no constraint", header, cells)
    for line, row in zip(cells, rows.iter_rows(named=True), strict=True):
        line += [figure(row["gap"], row["gap_sd"]), str(row["met"]), str(row["violated"])]
    header += ["Ratio" if DEFINITIONS[constraint].is_ratio else "Gap", "Met", "Violated"]
    return Table(f"{site}: {constraint} at {tolerance:g}", header, cells)


def _methods_table(ran: pl.DataFrame, sites: int, shown: int) -> Table:
    note = (
        f"Held-out rows; {_SPREAD}. Met and Violated count the seeds with that verdict. Excess is "
        "how far a site's worst gap is beyond its tolerance. Seconds is the median; a first run "
        "also compiles."
    )
    if ran["constant"].any():
        note += (
            " * marks a method that gave some site a constant decision, which is trivially fair."
        )
    if shown < sites:
        note += f" {shown} sites are shown: choose them with --site, or see sites.csv."
    rows = [
        [
            *_accuracy_cells(row),
            _or_blank(row["excess"], row["excess_sd"]),
            f"{row['seconds']:.1f}",
        ]
        for row in ran.iter_rows(named=True)
    ]
    header = ("Method", "Accuracy", "Against alone", "Excess", "Seconds")
    return Table(f"Mean over all {sites:,} sites", header, rows, note)


def _pooled_table(ran: pl.DataFrame) -> Table:
    pooled = ran.select("method", "^pooled_.*$")
    undefined = [column.name for column in pooled if column.is_null().all()]
    pooled = pooled.drop(undefined)
    header = [
        name.removeprefix("pooled_").replace("_", " ").capitalize() for name in pooled.columns
    ]
    rows = [[method, *map(figure, values)] for method, *values in pooled.rows()]
    note = (
        f"Undefined over the whole federation: {', '.join(undefined).replace('pooled_', '')}. "
        "A gap there needs the same groups and favourable label at every site, and two groups "
        "with a rate."
    )
    return Table("All sites' held-out rows together", header, rows, note if undefined else "")


def _choice_table(sites: pl.DataFrame, shown: Sequence[str]) -> Table:
    by_site = sites.group_by("site", "method", maintain_order=True).agg(
        pl.col("accuracy", "gain", "gain_sd", "constant").first(), pl.max("excess")
    )
    merit = pl.col("accuracy") - pl.col("excess").fill_null(0)
    rows = []
    for name in shown:
        methods = by_site.filter(site=name).drop_nulls("accuracy")
        if methods.is_empty():
            continue
        ranked = methods.sort("constant", merit, descending=[False, True], maintain_order=True)
        best = ranked.row(0, named=True)
        excess_alone = methods.filter(method="local").select(pl.first("excess")).item()
        method, _, gain = _accuracy_cells(best | {"accuracy_sd": None})
        rows.append([name, method, gain, _or_blank(best["excess"]), _or_blank(excess_alone)])
    note = (
        "Best is the most accuracy less excess, and not a constant decision if any method avoids "
        "one. It is picked on held-out rows, which flatters it: treat a lead within the spread as "
        "a tie."
    )
    header = ("Site", "Method", "Against alone", "Excess", "Excess alone")
    return Table("Best for each site", header, rows, note)


def _grid_table(grid: pl.DataFrame) -> Table:
    chosen = grid.filter("chosen").drop("accuracy", "excess", "failure", "chosen")
    chosen = chosen.sort("method", "seed")
    rows = [[str(cell) for cell in row] for row in chosen.rows()]
    return Table("Chosen on validation rows", ["Method", "Seed", *chosen.columns[2:]], rows)
