"""Training at one tolerance after another, and the frontier of accuracy that results."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, get_args

import polars as pl

from evenhand.config.plan import MitigationName, Plan
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.methods import mitigation_of
from evenhand.mitigations import mitigation_class
from evenhand.report import epsilon_view, frontier_view
from evenhand.report.study_tables import Table
from evenhand.runtime.progress import StepCounter
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies import validation
from evenhand.studies.arguments import EPSILON_FILES, TOLERANCE_FILES

# No gap exceeds 1, so the unconstrained point is listed under this tolerance.
_UNCONSTRAINED = 1.0


@dataclass(frozen=True)
class Frontier:
    """What `frontier` returns.

    Attributes:
        points: A Polars frame with a row for each site, constraint and tolerance. `point` is
            `tried`, `own` (the federation's tolerance) or `unconstrained`, and `cost` is the
            accuracy lost against that last. It is empty if only ε was swept.
        shown: The sites in the tables and charts.
        left_out: The sites that `points` lacks, since their training depends on no tolerance.
        guaranteed: The sites whose costs in `points` include a guarantee's.
        epsilon_points: The same for each ε, or empty. `point` is `tried`, `own`, `no_privacy` or
            `alone`, and `cost` and `gain` are against those last two. A row with no `site` is the
            mean over sites.
    """

    points: pl.DataFrame
    shown: tuple[str, ...]
    left_out: tuple[str, ...]
    guaranteed: tuple[str, ...] = ()
    epsilon_points: pl.DataFrame = field(default_factory=pl.DataFrame)
    _tolerances_at_epsilon: float | None = field(default=None, repr=False)

    def tables(self) -> list[Table]:
        """The tables that the command prints."""
        tables = []
        if self.points.height:
            tables += frontier_view.tables(
                self.points, self.shown, self.left_out, self.guaranteed, self._tolerances_at_epsilon
            )
        if self.epsilon_points.height:
            tables += epsilon_view.tables(self.epsilon_points, self.shown)
        return tables

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a CSV file and a chart for each sweep.

        Args:
            folder: Where to write them.
        """
        of_tolerances = of_epsilons = None
        if self.points.height:
            of_tolerances = frontier_view.frontier_chart(
                self.points, self.shown, self.guaranteed, self._tolerances_at_epsilon
            )
        if self.epsilon_points.height:
            of_epsilons = epsilon_view.epsilon_chart(self.epsilon_points, self.shown)
        _save(Path(folder), TOLERANCE_FILES, self.points, of_tolerances)
        _save(Path(folder), EPSILON_FILES, self.epsilon_points, of_epsilons)


def _save(folder: Path, names: Sequence[str], points: pl.DataFrame, chart: bytes | None) -> None:
    csv, png = (folder / name for name in names)
    if points.height:
        write_csv(csv, points)
    else:
        csv.unlink(missing_ok=True)  # It would be an earlier one's.
    if chart:
        write_file(png, chart)
    else:
        png.unlink(missing_ok=True)


class _Point(NamedTuple):
    kind: str  # the value in the column `point`
    tolerance: float | None  # None keeps each site's own


def sites_with_a_tolerance(plan: Plan, holdings: Holdings, *, required: bool) -> list[str]:
    """Those whose training depends on one. With `required`, it is a mistake if none does."""
    with_tolerance = [
        name for name in get_args(MitigationName) if mitigation_class(name).meets_tolerance
    ]
    swept = [
        site.name
        for site in holdings.sites
        if site.settings.fairness and mitigation_of(plan, site.settings) in with_tolerance
    ]
    if required and not swept:
        raise EvenhandError(
            f"Under {plan.method}, no site's training depends on a tolerance. A frontier needs a "
            f"constraint and the mitigation {' or '.join(with_tolerance)}, as fhn has by "
            "default."
        )
    return swept


def tolerance_points(tolerances: Sequence[float]) -> list[_Point]:
    return [
        _Point("own", None),
        *(_Point("tried", tolerance) for tolerance in tolerances),
        _Point("unconstrained", _UNCONSTRAINED),
    ]


def sweep_tolerances(
    plan: Plan,
    points: Sequence[_Point],
    validation_splits: Sequence[Holdings],
    guaranteed: set[str],
    counter: StepCounter,
) -> pl.DataFrame:
    rows = []
    for repeat, whole in enumerate(validation_splits):
        split, shared = _with_reserved_rows(whole, guaranteed, plan.seed, repeat), None
        for point in points:
            at_point, constrained = _at_point(split, point), point.kind != "unconstrained"
            trained, last = validation.train(plan, at_point, constrained=constrained, resume=shared)
            # No tolerance shapes a private run's shared model. Were it trained again for each
            # point, the difference between two draws of noise would pass for a tolerance's cost.
            shared = last if plan.is_private else None
            rows.append(
                validation.figures(plan, at_point, trained, point=point.kind, repeat=repeat)
            )
            counter.advance()
    return _over_repeats(pl.concat(rows))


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


def _at_point(split: Holdings, point: _Point) -> Holdings:
    if point.tolerance is None:
        return split
    return replace(split, sites=tuple(_at_tolerance(site, point.tolerance) for site in split.sites))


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
