"""The tables and chart of what each tolerance costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from evenhand.config.names import listed, quoted
from evenhand.report.figures import Panel, Series, chart, constant_marks
from evenhand.report.study_tables import (
    NOT_PRIVATE,
    Table,
    by_site_and_constraint,
    fairer_way,
    figure,
    listing,
    measure_of,
)


def tables(
    points: pl.DataFrame,
    shown: Sequence[str],
    left_out: Sequence[str],
    guaranteed: Sequence[str],
    epsilon: float | None,
    failures: Mapping[str, str],
) -> list[Table]:
    """`epsilon` is that of the runs, if they were private. `failures` are by dropped column."""
    curves = [table for curve in by_site_and_constraint(points, shown) for table in _tables(curve)]
    note = (
        "Validation rows; mean and standard deviation over the splits. Cost is the accuracy lost "
        "against no constraint. Bad rate is the share with the unfavourable outcome, among those "
        "who get the favourable decision. A model beats the site's own if it is fairer on these "
        "rows, and no worse at the site's aim."
    )
    if epsilon:
        note += (
            f" All are at epsilon {epsilon:g}, and a split's tolerances share their noise. "
            f"{NOT_PRIVATE}"
        )
    note += marks_note(points, shown, "frontier.csv")
    if named := [site for site in shown if site in guaranteed]:
        note += (
            f" At {listed(named)} the cost includes that of the guarantee: a margin inside the "
            "tolerance, and any rows that it reserves."
        )
    if left_out:
        note += f" Left out, since their training depends on no tolerance: {listed(left_out)}."
    for column, reason in failures.items():
        note += f" No model could be trained without {quoted(column)}: {reason}"
    return [*curves[:-1], *(last._replace(note=note) for last in curves[-1:])]


def marks_note(points: pl.DataFrame, shown: Sequence[str], file: str) -> str:
    """What a star means, and where the sites are that are not shown."""
    note, sites = "", set(points["site"].drop_nulls())
    if points["constant"].any():
        note += " * marks a constant decision, which is trivially fair."
    if sites - {*shown}:
        count = len(sites & {*shown})
        note += f" This shows {count} of {len(sites):,} sites: choose with --site, or see {file}."
    return note


def frontier_chart(
    points: pl.DataFrame, shown: Sequence[str], guaranteed: Sequence[str], epsilon: float | None
) -> bytes | None:
    """None if no site that is shown has a tolerance."""
    panels = [
        panel
        for curve in by_site_and_constraint(points, shown)
        if (curve["point"] == "tried").any()
        for panel in _panels(curve, guaranteed)
    ]
    at_epsilon = f" at ε = {epsilon:g}" if epsilon else ""
    title = (
        f"What each tolerance costs{at_epsilon}. A band is the cost's standard deviation over the "
        "splits."
    )
    sites = listing("frontier.csv", points)
    return chart(title, panels, columns=4, listing=sites) if panels else None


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
        series += constant_marks(tolerances, tried[column], tried["constant"])
        return Panel(site, across, label, series, guides=unconstrained, guide_label="no constraint")

    return [
        panel("accuracy", "accuracy", accuracies),
        panel(f"{measure_of(constraint)} ({fairer_way(constraint)})", "validation_gap", gaps),
    ]


def _tables(curve: pl.DataFrame) -> list[Table]:
    """Two, since one would not fit a terminal."""
    site, constraint = curve.select("site", "constraint").row(0)
    measure, points = measure_of(constraint), curve.to_dicts()
    costs = ("Tolerance", "Accuracy", "Cost", f"Training {measure}", f"Validation {measure}")
    outcomes = ("Tolerance", "AUC", "Bad rate", "Recall", "Beats own")
    title = f"{site}: {constraint}"
    return [
        Table(title, costs, [_cost_row(point) for point in points]),
        Table(f"{title}, at the operating point", outcomes, [*map(_outcome_row, points)]),
    ]


def _name(point: dict[str, Any]) -> str:
    tolerance = f"{point['tolerance']:g}"
    others = {
        "own": f"{tolerance} (own)",
        "unconstrained": "none",
        "without": f"without {point['dropped']}",
    }
    return others.get(point["point"], tolerance) + ("*" if point["constant"] else "")


def _cost_row(point: dict[str, Any]) -> list[str]:
    return [
        _name(point),
        figure(point["accuracy"], point["accuracy_sd"]),
        "" if point["point"] == "unconstrained" else figure(point["cost"], point["cost_sd"]),
        figure(point["train_gap"]),
        figure(point["validation_gap"]),
    ]


def _outcome_row(point: dict[str, Any]) -> list[str]:
    auc = figure(point["auc"])
    if point["auc_low"] is not None:
        auc += f" ({figure(point['auc_low'])} to {figure(point['auc_high'])})"
    rates = (figure(point["bad_rate"]), figure(point["recall"]))
    return [_name(point), auc, *rates, "yes" if point["beats_chosen"] else ""]
