"""Training at one tolerance after another, and the frontier of accuracy that results."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

import polars as pl

from evenhand.config import Federation
from evenhand.config.names import quoted
from evenhand.config.plan import MitigationName, Plan
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.methods import mitigation_of, refusal
from evenhand.mitigations import mitigation_class
from evenhand.report import frontier_view
from evenhand.report.study_tables import Table
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies import validation
from evenhand.studies.arguments import sites_to_show

# No gap exceeds 1, so the unconstrained point is listed under this tolerance.
_UNCONSTRAINED = 1.0


@dataclass(frozen=True)
class Frontier:
    """What `frontier` returns.

    Attributes:
        points: A Polars frame with a row for each site, constraint and tolerance. `point` is
            `tried`, `own` (the federation's tolerance) or `unconstrained`, and `cost` is the
            accuracy lost against that last.
        shown: The sites in the tables and the chart.
        left_out: The sites whose training depends on no tolerance.
        guaranteed: The sites whose costs include a guarantee's.
    """

    points: pl.DataFrame
    shown: tuple[str, ...]
    left_out: tuple[str, ...]
    guaranteed: tuple[str, ...] = ()

    def tables(self) -> list[Table]:
        """The tables that the command prints."""
        return frontier_view.tables(self.points, self.shown, self.left_out, self.guaranteed)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the CSV file and the chart.

        Args:
            folder: Where to write them.
        """
        write_csv(Path(folder, "frontier.csv"), self.points)
        chart = frontier_view.frontier_chart(self.points, self.shown, self.guaranteed)
        write_file(Path(folder, "frontier.png"), chart)


class _Point(NamedTuple):
    kind: str  # the value in the column `point`
    tolerance: float | None  # None keeps each site's own


def sweep_tolerances(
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
    points = [
        _Point("own", None),
        *(_Point("tried", tolerance) for tolerance in tolerances),
        _Point("unconstrained", _UNCONSTRAINED),
    ]
    counter = StepCounter(repeats * len(points), progress)
    times = validation.training_times(federation, holdings)
    guaranteed = {site.name for site in holdings.sites if site.reserved is not None}
    rows = []
    for repeat in range(repeats):
        split = validation.split(holdings, times, plan.seed, repeat)
        split = _with_reserved_rows(split, guaranteed, plan.seed, repeat)
        for point in points:
            rows.append(_judge_point(plan, split, point, repeat))
            counter.advance()
    return Frontier(
        points=_over_repeats(pl.concat(rows).filter(pl.col("site").is_in(swept))),
        shown=tuple(shown),
        left_out=tuple(sorted({site.name for site in holdings.sites} - set(swept))),
        guaranteed=tuple(sorted(guaranteed)),
    )


def _sites_with_a_frontier(plan: Plan, holdings: Holdings) -> list[str]:
    for site in holdings.sites:
        if reason := refusal(plan, site.settings):
            raise EvenhandError(f"Site {quoted(site.name)}: {reason}")
    with_tolerance = [
        name for name in get_args(MitigationName) if mitigation_class(name).meets_tolerance
    ]
    swept = [
        site.name
        for site in holdings.sites
        if site.settings.fairness and mitigation_of(plan, site.settings) in with_tolerance
    ]
    if not swept:
        raise EvenhandError(
            f"Under {plan.method}, no site's training depends on a tolerance. A frontier needs a "
            f"constraint and the mitigation {' or '.join(with_tolerance)}, as fhn has by "
            "default."
        )
    return swept


def _with_reserved_rows(split: Holdings, guaranteed: set[str], seed: int, repeat: int) -> Holdings:
    """Sets half of each guaranteed site's training rows aside, for the unconstrained point alone.

    With no constraint, a real run would train on its reserved rows too. Those must stay unseen
    here, so this half stands in for them.
    """

    def halved(site: SiteData) -> SiteData:
        rows = site.train
        generator = splits.site_generator(seed, f"{site.name} reserving {repeat}")
        aside = splits.reserved_rows(len(rows), rows.unit, generator)
        return replace(site, train=rows.take(~aside), reserved=rows.take(aside))

    sites = (halved(site) if site.name in guaranteed else site for site in split.sites)
    return replace(split, sites=tuple(sites))


def _judge_point(plan: Plan, split: Holdings, point: _Point, repeat: int) -> pl.DataFrame:
    if point.tolerance is not None:
        sites = tuple(_at_tolerance(site, point.tolerance) for site in split.sites)
        split = replace(split, sites=sites)
    constrained = point.kind != "unconstrained"
    return validation.judge(plan, split, constrained=constrained, point=point.kind, repeat=repeat)


def _at_tolerance(site: SiteData, tolerance: float) -> SiteData:
    floor = round(1 - tolerance, 12)  # Rounded, so that 1 - 0.07 is listed as 0.93.
    fairness = {
        name: floor if DEFINITIONS[name].is_ratio else tolerance for name in site.settings.fairness
    }
    return replace(site, settings=site.settings.model_copy(update={"fairness": fairness}))


def _over_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    accuracy = pl.col("accuracy")
    unconstrained = accuracy.filter(pl.col("point") == "unconstrained").first()
    return (
        rows.with_columns(cost=unconstrained.over("site", "repeat") - accuracy)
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
