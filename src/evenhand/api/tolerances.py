"""Sweeping the tolerance, and the frontier that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from evenhand.api import validation
from evenhand.api.result_rows import result_rows
from evenhand.api.studies import Progress, counter, sites_to_show
from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.data.holdings import Holdings
from evenhand.data.prepare import prepare
from evenhand.evidence.results import results
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.federation.local import simulate
from evenhand.report import frontier_view
from evenhand.report.study_tables import Table
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv

# No gap exceeds 1, so at this tolerance nothing is constrained.
_UNCONSTRAINED = 1.0


@dataclass(frozen=True)
class Frontier:
    # A row for each site, constraint and tolerance. `point` is `tried`, `own` for the tolerances
    # in the federation file, or `unconstrained`. `cost` is the accuracy lost against that last.
    points: pl.DataFrame
    shown: tuple[str, ...]  # the sites in the tables and the chart

    def tables(self) -> list[Table]:
        return frontier_view.tables(self.points, self.shown)

    def save(self, folder: Path) -> None:
        write_csv(folder / "frontier.csv", self.points)
        write_file(folder / "frontier.png", frontier_view.frontier_chart(self.points, self.shown))


def sweep(
    federation: Federation,
    plan: Plan,
    tolerances: Sequence[float],
    repeats: int,
    wanted_sites: Sequence[str] | None,
    progress: Progress | None,
) -> Frontier:
    holdings = prepare(federation, plan.seed)
    constrained = [site.name for site in holdings.sites if site.settings.fairness]
    shown = sites_to_show(constrained, wanted_sites)
    points = [("own", None), *(("tried", t) for t in tolerances), ("unconstrained", _UNCONSTRAINED)]
    advance = counter(repeats * len(points), progress)
    rows = []
    for repeat in range(repeats):
        split = validation.stand_in(holdings, plan.seed, repeat)
        for point, tolerance in points:
            varied = split if tolerance is None else _at_tolerance(split, tolerance)
            outcome, _ = simulate(plan, varied, baselines=False)
            rows.append(result_rows(results(plan, varied, outcome), point=point, repeat=repeat))
            advance()
    return Frontier(_over_repeats(pl.concat(rows)), tuple(shown))


def _at_tolerance(holdings: Holdings, tolerance: float) -> Holdings:
    sites = []
    for site in holdings.sites:
        fairness = {
            name: round(1 - tolerance, 12) if DEFINITIONS[name].is_ratio else tolerance
            for name in site.settings.fairness
        }
        sites.append(replace(site, settings=site.settings.model_copy(update={"fairness": fairness})))
    return replace(holdings, sites=tuple(sites))


def _over_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    accuracy = pl.col("accuracy")
    free = accuracy.filter(pl.col("point") == "unconstrained").first().over("site", "repeat")
    return (
        rows.drop_nulls("constraint")
        .with_columns(cost=free - accuracy)
        .group_by("site", "constraint", "point", "tolerance", maintain_order=True)
        .agg(
            accuracy.mean(),
            accuracy.std().alias("accuracy_sd"),
            pl.col("cost").mean(),
            pl.col("cost").std().alias("cost_sd"),
            pl.col("train_gap").mean(),
            pl.col("gap").mean().alias("validation_gap"),
            pl.col("constant").any(),
        )
        .sort("site", "constraint", maintain_order=True)
    )
