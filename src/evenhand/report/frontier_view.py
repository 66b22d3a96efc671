"""A frontier's tables and chart."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.config.names import listed
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.report.figures import Panel, Series, chart
from evenhand.report.study_tables import Table, figure


def tables(
    points: pl.DataFrame, shown: Sequence[str], left_out: Sequence[str], guaranteed: Sequence[str]
) -> list[Table]:
    made = [
        Table(f"{site}: {constraint}", _header(constraint), list(_cells(rows)))
        for site, constraint, rows in _curves(points, shown)
    ]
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
    return [*made[:-1], made[-1]._replace(note=note)]


def frontier_chart(points: pl.DataFrame, shown: Sequence[str], guaranteed: Sequence[str]) -> bytes:
    panels = []
    for site, constraint, rows in _curves(points, shown):
        tried, own, free = (rows.filter(point=name) for name in ("tried", "own", "unconstrained"))
        at, value, spread = (
            tried[name].to_numpy() for name in ("tolerance", "accuracy", "cost_sd")
        )
        accuracy = [
            Series("validation rows", at, value, value - spread, value + spread),
            Series(
                "the site's own tolerance",
                own["tolerance"],
                own["accuracy"],
                style="rings",
                colour=1,
            ),
        ]
        gaps = [
            Series("validation rows", at, tried["validation_gap"]),
            Series("training rows", at, tried["train_gap"], colour=2),
            Series("gap equal to the tolerance", at, at, style="dotted", colour=6),
        ]
        for label, column, series in (
            ("accuracy", "accuracy", accuracy),
            (_measure(constraint), "validation_gap", gaps),
        ):
            panels.append(
                Panel(
                    site,
                    f"tolerance of {constraint}"
                    + (", with guarantee" if site in guaranteed else ""),
                    label,
                    series,
                    guides=free[column].drop_nulls().to_list(),
                    guide_label="no constraint",
                )
            )
    title = "What each tolerance costs. A band is the cost's standard deviation over the splits."
    return chart(title, panels, columns=4)


def _measure(constraint: str) -> str:
    return "ratio" if DEFINITIONS[constraint].is_ratio else "gap"


def _header(constraint: str) -> tuple[str, ...]:
    measure = _measure(constraint)
    return "Tolerance", "Accuracy", "Cost", f"Training {measure}", f"Validation {measure}"


def _curves(points: pl.DataFrame, shown: Sequence[str]) -> Iterator[tuple[str, str, pl.DataFrame]]:
    for site in shown:
        for rows in points.filter(site=site).partition_by("constraint", maintain_order=True):
            yield site, rows["constraint"][0], rows


def _cells(rows: pl.DataFrame) -> Iterator[list[str]]:
    for row in rows.iter_rows(named=True):
        tolerance = f"{row['tolerance']:g}"
        name = {"own": f"{tolerance} (own)", "unconstrained": "none"}.get(row["point"], tolerance)
        yield [
            name + ("*" if row["constant"] else ""),
            figure(row["accuracy"], row["accuracy_sd"]),
            "" if row["point"] == "unconstrained" else figure(row["cost"], row["cost_sd"]),
            figure(row["train_gap"]),
            figure(row["validation_gap"]),
        ]
