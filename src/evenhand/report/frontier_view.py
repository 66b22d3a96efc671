"""A frontier's tables and chart."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evenhand.config.names import listed
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, by_site_and_constraint, figure


def tables(
    points: pl.DataFrame, shown: Sequence[str], left_out: Sequence[str], guaranteed: Sequence[str]
) -> list[Table]:
    curves = [_table(curve) for curve in by_site_and_constraint(points, shown)]
    note = (
        "Validation rows; mean and standard deviation over the splits. Cost is the accuracy lost "
        "against no constraint."
    )
    if points["constant"].any():
        note += " * marks a constant decision, which is trivially fair."
    if len(shown) < points["site"].n_unique():
        note += f" {len(shown)} sites are shown: choose them with --site, or see frontier.csv."
    if named := [site for site in shown if site in guaranteed]:
        note += (
            f" At {listed(named)} the cost includes that of the guarantee: a margin inside the "
            "tolerance, and half of the rows."
        )
    if left_out:
        note += f" Left out, since their training depends on no tolerance: {listed(left_out)}."
    return [*curves[:-1], curves[-1]._replace(note=note)]


def frontier_chart(points: pl.DataFrame, shown: Sequence[str], guaranteed: Sequence[str]) -> bytes:
    panels = [
        panel
        for curve in by_site_and_constraint(points, shown)
        for panel in _panels(curve, guaranteed)
    ]
    title = "What each tolerance costs. A band is the cost's standard deviation over the splits."
    return chart(title, panels, columns=4)


def _panels(curve: pl.DataFrame, guaranteed: Sequence[str]) -> list[Panel]:
    """One site's accuracy and gap, against the tolerance of one constraint."""
    site, constraint = curve.select("site", "constraint").row(0)
    tried, chosen = curve.filter(point="tried"), curve.filter(point="own")
    tolerances = tried["tolerance"].to_numpy()
    accuracy, spread = tried["accuracy"].to_numpy(), tried["cost_sd"].to_numpy()
    accuracies = [
        Series("validation rows", tolerances, accuracy, accuracy - spread, accuracy + spread),
        Series(
            "the site's own tolerance",
            chosen["tolerance"],
            chosen["accuracy"],
            style="rings",
            colour=1,
        ),
    ]
    gaps = [
        Series("validation rows", tolerances, tried["validation_gap"]),
        Series("training rows", tolerances, tried["train_gap"], colour=2),
        Series("gap equal to the tolerance", tolerances, tolerances, style="dotted", colour=6),
    ]
    across = f"tolerance of {constraint}" + (", with guarantee" if site in guaranteed else "")

    def panel(label: str, column: str, series: list[Series]) -> Panel:
        unconstrained = curve.filter(point="unconstrained")[column].drop_nulls().to_list()
        return Panel(site, across, label, series, guides=unconstrained, guide_label="no constraint")

    return [
        panel("accuracy", "accuracy", accuracies),
        panel(_measure(constraint), "validation_gap", gaps),
    ]


def _measure(constraint: str) -> str:
    return "ratio" if DEFINITIONS[constraint].is_ratio else "gap"


def _table(curve: pl.DataFrame) -> Table:
    site, constraint = curve.select("site", "constraint").row(0)
    measure = _measure(constraint)
    header = ("Tolerance", "Accuracy", "Cost", f"Training {measure}", f"Validation {measure}")
    rows = [_row(point) for point in curve.iter_rows(named=True)]
    return Table(f"{site}: {constraint}", header, rows)


def _row(point: dict[str, Any]) -> list[str]:
    tolerance = f"{point['tolerance']:g}"
    name = {"own": f"{tolerance} (own)", "unconstrained": "none"}.get(point["point"], tolerance)
    return [
        name + ("*" if point["constant"] else ""),
        figure(point["accuracy"], point["accuracy_sd"]),
        "" if point["point"] == "unconstrained" else figure(point["cost"], point["cost_sd"]),
        figure(point["train_gap"]),
        figure(point["validation_gap"]),
    ]
