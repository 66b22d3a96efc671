"""Training each method under several seeds, and the comparison that results."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.evidence.build_results import build_results
from evenhand.evidence.results import Results
from evenhand.federation.local import simulate
from evenhand.methods import refusal
from evenhand.report import comparison_view
from evenhand.report.study_tables import NOT_PRIVATE, Table
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies import method_summaries, validation
from evenhand.studies.arguments import sites_to_show
from evenhand.studies.candidates import ALONE, Candidate
from evenhand.studies.grid_search import grid_search
from evenhand.studies.result_rows import result_rows


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns, in Polars frames. A `gain` is accuracy minus that of training alone.

    Attributes:
        methods: A row for each method. One that was skipped has only the reason.
        sites: A row for each method, site and constraint, over the seeds.
        runs: The same for each seed.
        grid: Each combination's validation figures. It is empty with no grid.
        shown: The sites in the tables and charts.
    """

    methods: pl.DataFrame
    sites: pl.DataFrame
    runs: pl.DataFrame
    grid: pl.DataFrame
    shown: tuple[str, ...]
    _epsilon: float | None = field(default=None, repr=False)

    def tables(self) -> list[Table]:
        """The tables that the command prints, each with a `title`, `header`, `rows` and `note`."""
        *others, last = comparison_view.tables(self.methods, self.sites, self.grid, self.shown)
        if self._epsilon:
            note = f"{last.note} Each run is at epsilon {self._epsilon:g}. {NOT_PRIVATE}"
            last = last._replace(note=note)
        return [*others, last]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the CSV files and charts.

        Args:
            folder: Where to write them.
        """
        folder = Path(folder)
        frames = {
            "methods": self.methods,
            "sites": self.sites,
            "runs": self.runs,
            "grid": self.grid,
        }
        for name, frame in frames.items():
            if frame.height:
                write_csv(folder / f"{name}.csv", frame)
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)  # It would be an earlier one's.
        write_file(folder / "methods.png", comparison_view.methods_chart(self.methods))
        write_file(folder / "sites.png", comparison_view.sites_chart(self.sites, self.shown))


class _Trial(NamedTuple):
    """The figures of one method under one seed."""

    method: str
    sites: pl.DataFrame
    totals: dict[str, Any]
    grid: list[dict[str, Any]]


def compare_methods(
    federation: Federation,
    candidates: Mapping[str, Sequence[Candidate]],
    seeds: int,
    wanted_sites: Sequence[str] | None,
    progress: Progress | None,
) -> Comparison:
    """Every method has as many `candidates`: one, or one for each combination of a grid."""
    holdings = prepare(federation, seed=0)
    shown = sites_to_show([site.name for site in holdings.sites], wanted_sites)
    skipped = _refusals(candidates, holdings)
    methods = [method for method in candidates if method not in skipped]
    combinations = max(len(of_method) for of_method in candidates.values())
    has_grid = combinations > 1
    runs_in_a_trial = combinations + 1 if has_grid else 1
    counter = StepCounter(seeds * len(methods) * runs_in_a_trial, progress)

    trials = []
    for seed in range(seeds):
        if seed > 0:
            holdings = prepare(federation, seed)
        times = validation.training_times(federation, holdings) if has_grid else {}
        for method in methods:
            done_after_trial = counter.done + runs_in_a_trial
            try:
                if method not in skipped:
                    trials.append(_trial(candidates[method], seed, holdings, times, counter))
            except EvenhandError as error:
                # One method's failure must not cost the others their results.
                skipped[method] = str(error)
            counter.advance(done_after_trial - counter.done)
    return replace(_summarised(trials, skipped, shown), _epsilon=federation.privacy.epsilon)


def _refusals(candidates: Mapping[str, Sequence[Candidate]], holdings: Holdings) -> dict[str, str]:
    """The first reason why a method cannot honour a site's settings, for those that cannot."""
    refusals = {}
    for method, of_method in candidates.items():
        for site in holdings.sites:
            if reason := refusal(of_method[0].plan, site.settings):
                refusals[method] = reason
                break
    return refusals


def _trial(
    candidates: Sequence[Candidate],
    seed: int,
    holdings: Holdings,
    times: validation.Times,
    counter: StepCounter,
) -> _Trial:
    plans: list[Plan] = [each.plan.model_copy(update={"seed": seed}) for each in candidates]
    plan = plans[0]
    key: dict[str, Any] = {"method": plan.method, "seed": seed}
    grid = []
    if len(plans) > 1:
        # Searched for each seed, since one seed's validation rows are another's test rows.
        plan, figures = grid_search(plans, validation.split(holdings, times, seed), counter)
        for candidate, row in zip(candidates, figures, strict=True):
            grid.append(key | candidate.combination | row)
    start = time.perf_counter()
    trained, _ = simulate(plan, holdings, baselines=False)
    seconds = time.perf_counter() - start
    evidence = build_results(plan, holdings, trained)
    totals = key | {"seconds": seconds} | _pooled_figures(evidence)
    return _Trial(plan.method, result_rows(evidence, **key), totals, grid)


def _pooled_figures(evidence: Results) -> dict[str, float | None]:
    """Accuracy over all sites' rows, and the gap there of each definition in use."""
    pooled = evidence.federation
    of_sites = (name for site in evidence.sites.values() for name in site.fairness)
    in_use = sorted({*of_sites, *pooled.bounds})
    gaps = {f"pooled_{name}": pooled.fairness[name].test for name in in_use}
    return {"pooled_accuracy": pooled.accuracy} | gaps


def _summarised(
    trials: Sequence[_Trial], skipped: Mapping[str, str], shown: Sequence[str]
) -> Comparison:
    # A method that failed under any seed is left out whole, so that all means share their seeds.
    trials = [trial for trial in trials if trial.method not in skipped]
    if not trials:
        # Training alone asks the least, so its reason is the one to mend.
        raise EvenhandError(f"None of the methods can run. {skipped[ALONE]}")
    runs = method_summaries.with_gain(pl.concat(trial.sites for trial in trials))
    totals = pl.DataFrame([trial.totals for trial in trials], infer_schema_length=None)
    grid_rows = [row for trial in trials for row in trial.grid]
    return Comparison(
        methods=method_summaries.by_method(runs, totals, skipped),
        sites=method_summaries.by_site(runs),
        runs=runs,
        grid=pl.DataFrame(grid_rows, infer_schema_length=None),
        shown=tuple(shown),
    )
