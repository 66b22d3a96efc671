"""Runs a published experiment, saving each trial so that it can be resumed."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from evenhand.config.names import quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.experiments import fairfed_table, fhn_figure3, fhn_table2, fhn_table4
from evenhand.experiments.saved_trials import SavedTrials
from evenhand.experiments.trials import Experiment, Row
from evenhand.report.study_tables import Table
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.store.files import locked, write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies.arguments import check_seeds, output_folder

_EXPERIMENTS: dict[str, Experiment] = {
    "fhn-table2": fhn_table2,
    "fhn-table4": fhn_table4,
    "fhn-figure3": fhn_figure3,
    "fairfed": fairfed_table,
}
# What each name that a user may give runs.
_CHOICES = {name: [name] for name in _EXPERIMENTS} | {
    "fhn": ["fhn-table2", "fhn-table4", "fhn-figure3"]
}


def reproduce(
    experiment: str,
    out: str | os.PathLike[str],
    *,
    seeds: int | None = None,
    quick: bool = False,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Table]:
    """Returns the tables, and writes them to `out` with the figures and a CSV of every run.

    `seeds` replaces each experiment's own number of them, and may change on `resume`. `quick` runs
    a few short trials on Adult, to check the set-up.
    """
    if experiment not in _CHOICES:
        raise EvenhandError(
            f"There is no experiment {quoted(experiment)}. {suggestion(experiment, _CHOICES)}"
        )
    if resume and force:
        raise EvenhandError("--resume keeps the finished trials and --force drops them. Give one.")
    if seeds is not None:
        check_seeds(seeds)
    names = _CHOICES[experiment]
    files = [name + suffix for name in names for suffix in (".json", ".csv", ".md", ".png")]
    folder = output_folder(out, files, resume or force, remedy="Continue with --resume. ")
    with locked(folder):
        saved = {name: SavedTrials(folder / f"{name}.json", quick, resume) for name in names}
        trials = {name: _trials(_EXPERIMENTS[name], seeds, quick) for name in names}
        total = sum(len(trials[name]) for name in names)
        done = sum(trial in saved[name] for name in names for trial in trials[name])
        counter = StepCounter(total, progress, done)
        tables = []
        for name in names:
            rows = []
            for trial in trials[name]:
                if trial not in saved[name]:
                    saved[name].add(trial, _EXPERIMENTS[name].run(trial, quick))
                    counter.advance()
                rows += saved[name].rows(trial)
            tables += _present(name, rows, folder, quick)
    return tables


def _trials(experiment: Experiment, seeds: int | None, quick: bool) -> list[Row]:
    """Seed by seed, so that a stopped run can be shown at once with fewer `seeds`."""
    count = seeds or (1 if quick else experiment.SEEDS)
    return [case | {"seed": seed} for seed in range(count) for case in experiment.cases(quick)]


def _present(name: str, rows: Sequence[Row], folder: Path, quick: bool) -> list[Table]:
    # A measure that is undefined in every run is still a column of numbers.
    runs = pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
    write_csv(folder / f"{name}.csv", runs)
    tables, figures = _EXPERIMENTS[name].present(runs)
    if quick:
        caution = " (quick check, not a reproduction)"
        tables = [table._replace(title=table.title + caution) for table in tables]
    write_file(folder / f"{name}.md", "\n".join(table.markdown() for table in tables))
    for suffix, image in figures.items():
        write_file(folder / f"{name}{suffix}.png", image)
    return tables
