"""Sweeping the tolerance, and the frontier that it leaves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from evenhand.config import Federation
from evenhand.config.names import quoted
from evenhand.config.plan import Plan
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.methods import mitigation_of, refusal
from evenhand.report import frontier_view
from evenhand.report.study_tables import Table
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies import validation
from evenhand.studies.options import Counter, Progress, sites_to_show

# No gap exceeds 1, so the unconstrained point is listed under this tolerance.
_UNCONSTRAINED = 1.0
_READ_THE_TOLERANCE = ("lagrangian", "thresholds")


@dataclass(frozen=True)
class Frontier:
    # A row for each site, constraint and tolerance. `point` is `tried`, `own` for the tolerances
    # in the federation file, or `unconstrained`. `cost` is the accuracy lost against that last.
    points: pl.DataFrame
    shown: tuple[str, ...]  # the sites in the tables and the chart
    left_out: tuple[str, ...]  # the sites whose training depends on no tolerance
    guaranteed: tuple[str, ...] = ()  # the sites whose costs include a guarantee's

    def tables(self) -> list[Table]:
        return frontier_view.tables(self.points, self.shown, self.left_out, self.guaranteed)

    def save(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        write_csv(folder / "frontier.csv", self.points)
        write_file(
            folder / "frontier.png",
            frontier_view.frontier_chart(self.points, self.shown, self.guaranteed),
        )


def sweep(
    federation: Federation,
    plan: Plan,
    tolerances: Sequence[float],
    repeats: int,
    wanted_sites: Sequence[str] | None,
    progress: Progress | None,
) -> Frontier:
    holdings = prepare(federation, plan.seed)
    swept = _sites_with_a_frontier(plan, holdings)
    shown = sites_to_show(swept, wanted_sites)
    points = [("own", None), *(("tried", t) for t in tolerances), ("unconstrained", _UNCONSTRAINED)]
    counter = Counter(repeats * len(points), progress)
    times = validation.training_times(federation, holdings)
    guaranteed = {site.name for site in holdings.sites if site.reserved is not None}
    rows = []
    for repeat in range(repeats):
        split = validation.stand_in(holdings, times, plan.seed, repeat)
        split = _reserving(split, guaranteed, plan.seed, repeat)
        for point, tolerance in points:
            varied = split if tolerance is None else _at_tolerance(split, tolerance)
            constrained = point != "unconstrained"
            rows.append(
                validation.judge(plan, varied, constrained=constrained, point=point, repeat=repeat)
            )
            counter.advance()
    found = pl.concat(rows).filter(pl.col("site").is_in(swept))
    flat = sorted({site.name for site in holdings.sites} - set(swept))
    return Frontier(_over_repeats(found), tuple(shown), tuple(flat), tuple(sorted(guaranteed)))


def _sites_with_a_frontier(plan: Plan, holdings: Holdings) -> list[str]:
    for site in holdings.sites:
        if reason := refusal(plan, site.settings):
            raise EvenhandError(f"Site {quoted(site.name)}: {reason}")
    swept = [
        site.name
        for site in holdings.sites
        if site.settings.fairness and mitigation_of(plan, site.settings) in _READ_THE_TOLERANCE
    ]
    if not swept:
        raise EvenhandError(
            f"Under {plan.method}, no site's training depends on a tolerance. A frontier needs a "
            f"constraint and the mitigation {' or '.join(_READ_THE_TOLERANCE)}, as fhn has by "
            "default."
        )
    return swept


def _reserving(split: Holdings, guaranteed: set[str], seed: int, repeat: int) -> Holdings:
    """Sets half of each guaranteed site's training rows aside, for the unconstrained point alone.

    In truth that point would train on the reserved rows too, and those must stay unseen.
    """

    def halved(site: SiteData) -> SiteData:
        rows = site.train
        generator = splits.site_generator(seed, f"{site.name} reserving {repeat}")
        aside = splits.reserved_rows(len(rows), rows.unit, generator)
        return replace(site, train=rows.take(~aside), reserved=rows.take(aside))

    sites = (halved(site) if site.name in guaranteed else site for site in split.sites)
    return replace(split, sites=tuple(sites))


def _at_tolerance(holdings: Holdings, tolerance: float) -> Holdings:
    sites = []
    for site in holdings.sites:
        fairness = {
            name: round(1 - tolerance, 12) if DEFINITIONS[name].is_ratio else tolerance
            for name in site.settings.fairness
        }
        sites.append(
            replace(site, settings=site.settings.model_copy(update={"fairness": fairness}))
        )
    return replace(holdings, sites=tuple(sites))


def _over_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    accuracy = pl.col("accuracy")
    free = accuracy.filter(pl.col("point") == "unconstrained").first().over("site", "repeat")
    return (
        rows.with_columns(cost=free - accuracy)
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
