"""Running a comparison, and what it leaves."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.evidence.results import results
from evenhand.federation.local import simulate
from evenhand.methods import refusal
from evenhand.report import comparison_view
from evenhand.report.study_tables import Table
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies import validation
from evenhand.studies.options import ALONE, Counter, Progress, sites_to_show
from evenhand.studies.result_rows import result_rows

_VERDICTS = ("met", "inconclusive", "violated", "undefined")


@dataclass(frozen=True)
class Comparison:
    """Polars frames. A `gain` is accuracy minus that of training alone under the same seed."""

    methods: pl.DataFrame  # a row for each method; one that was skipped has only the reason
    sites: pl.DataFrame  # a row for each method, site and constraint, over the seeds
    runs: pl.DataFrame  # the same for each seed
    grid: pl.DataFrame  # each combination's validation figures; empty with no grid
    shown: tuple[str, ...]  # the sites in the tables and charts

    def tables(self) -> list[Table]:
        return comparison_view.tables(self.methods, self.sites, self.grid, self.shown)

    def save(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        for name in ("methods", "sites", "runs", "grid"):
            if (frame := getattr(self, name)).height:
                write_csv(folder / f"{name}.csv", frame)
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)
        write_file(folder / "methods.png", comparison_view.methods_chart(self.methods))
        write_file(folder / "sites.png", comparison_view.sites_chart(self.sites, self.shown))


def run_comparison(
    federation: Federation,
    candidates: Mapping[str, Sequence[Plan]],
    points: Sequence[Mapping[str, Any]],
    seeds: int,
    wanted_sites: Sequence[str] | None,
    progress: Progress | None,
) -> Comparison:
    """`candidates` holds each method's plan at each of the grid's `points`."""
    holdings = prepare(federation, 0)
    shown = sites_to_show([site.name for site in holdings.sites], wanted_sites)
    skipped = {
        method: reason
        for method, plans in candidates.items()
        if (reason := _reason_to_skip(plans[0], holdings))
    }
    methods = [method for method in candidates if method not in skipped]
    runs_a_trial = 1 + (len(points) if len(points) > 1 else 0)
    counter = Counter(seeds * len(methods) * runs_a_trial, progress)
    trials = []
    for seed in range(seeds):
        holdings = prepare(federation, seed) if seed else holdings
        times = validation.training_times(federation, holdings) if len(points) > 1 else {}
        for method in methods:
            plans = [plan.model_copy(update={"seed": seed}) for plan in candidates[method]]
            end = counter.done + runs_a_trial
            try:
                if method not in skipped:
                    trials.append(_trial(plans, points, holdings, times, counter))
            except EvenhandError as error:
                # One method's failure must not cost the others their results.
                skipped[method] = str(error)
            counter.advance(end - counter.done)
    if not (trials := [trial for trial in trials if trial.totals["method"] not in skipped]):
        raise EvenhandError(f"None of the methods can run. {next(iter(skipped.values()))}")
    runs = _with_gain(pl.concat(trial.sites for trial in trials))
    totals = pl.DataFrame([trial.totals for trial in trials], infer_schema_length=None)
    grid = pl.DataFrame([row for trial in trials for row in trial.grid], infer_schema_length=None)
    return Comparison(_by_method(runs, totals, skipped), _by_site(runs), runs, grid, tuple(shown))


def _reason_to_skip(plan: Plan, holdings: Holdings) -> str | None:
    return next(filter(None, (refusal(plan, site.settings) for site in holdings.sites)), None)


class _Trial(NamedTuple):
    """One method under one seed."""

    sites: pl.DataFrame
    totals: dict[str, Any]
    grid: list[dict[str, Any]]


def _trial(
    plans: Sequence[Plan],
    points: Sequence[Mapping[str, Any]],
    holdings: Holdings,
    times: validation.Times,
    counter: Counter,
) -> _Trial:
    plan, grid = plans[0], []
    key: dict[str, Any] = {"method": plan.method, "seed": plan.seed}
    if len(plans) > 1:
        # Once for each seed, since one seed's validation rows are another's test rows.
        plan, judged = validation.choose(plans, holdings, times, counter)
        grid = [key | dict(point) | row for point, row in zip(points, judged, strict=True)]
    start = time.perf_counter()
    outcome, _ = simulate(plan, holdings, baselines=False)
    seconds = time.perf_counter() - start
    found = results(plan, holdings, outcome)
    return _Trial(result_rows(found, **key), key | {"seconds": seconds} | _pooled(found), grid)


def _pooled(found: Mapping[str, Any]) -> dict[str, Any]:
    used = sorted({name for site in found["sites"].values() for name in site["fairness"]})
    gaps = {f"pooled_{name}": found["federation"]["fairness"][name]["test"] for name in used}
    return {"pooled_accuracy": found["federation"]["accuracy"]} | gaps


def _with_gain(runs: pl.DataFrame) -> pl.DataFrame:
    alone = pl.col("accuracy").filter(pl.col("method") == ALONE).first().over("seed", "site")
    return runs.insert_column(
        runs.columns.index("accuracy") + 1, (pl.col("accuracy") - alone).alias("gain")
    )


def _spread(*names: str) -> list[pl.Expr]:
    return [part for name in names for part in (pl.mean(name), pl.std(name).alias(f"{name}_sd"))]


def _by_site(runs: pl.DataFrame) -> pl.DataFrame:
    return runs.group_by("method", "site", "constraint", "tolerance", maintain_order=True).agg(
        *_spread("accuracy", "gain", "gap"),
        pl.mean("excess"),
        pl.mean("train_gap"),
        *((pl.col("verdict") == verdict).sum().alias(verdict) for verdict in _VERDICTS),
        pl.col("constant").any(),
    )


def _by_method(runs: pl.DataFrame, totals: pl.DataFrame, skipped: dict[str, str]) -> pl.DataFrame:
    by_seed = (
        runs.group_by("method", "seed", "site", maintain_order=True)
        .agg(pl.col("accuracy", "gain", "constant").first(), pl.col("excess").max())
        .group_by("method", "seed", maintain_order=True)
        .agg(pl.col("accuracy", "gain", "excess").mean(), pl.col("constant").any())
        .join(totals, on=["method", "seed"], maintain_order="left")
    )
    ran = by_seed.group_by("method", maintain_order=True).agg(
        *_spread("accuracy", "gain", "excess"),
        pl.col("^pooled_.*$").cast(pl.Float64).mean(),
        pl.col("constant").any(),
        pl.col("seconds").median(),
    )
    reasons = pl.DataFrame(
        list(skipped.items()), dict.fromkeys(("method", "skipped"), pl.String), orient="row"
    )
    return pl.concat([ran, reasons], how="diagonal")
