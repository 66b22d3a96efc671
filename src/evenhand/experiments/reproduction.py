"""Runs a published experiment, saving each trial so that it can be resumed."""

import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import polars as pl

from evenhand.config.names import quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.experiments import fairfed_table, fhn_figure3, fhn_table2, fhn_table4
from evenhand.experiments.trials import Experiment, Record
from evenhand.report.study_tables import Table
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.store.files import locked, write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies.arguments import check_seeds, output_folder

_FORMAT = 1
_EXPERIMENTS: dict[str, Experiment] = {
    "fhn-table2": fhn_table2,
    "fhn-table4": fhn_table4,
    "fhn-figure3": fhn_figure3,
    "fairfed": fairfed_table,
}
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
        saved = {name: _Saved(folder / f"{name}.json", quick, resume) for name in names}
        trials = {name: _trials(_EXPERIMENTS[name], seeds, quick) for name in names}
        done = sum(str(trial) in saved[name].trials for name in names for trial in trials[name])
        counter = StepCounter(sum(map(len, trials.values())), progress, done)
        tables = []
        for name in names:
            records = []
            for trial in trials[name]:
                if str(trial) not in saved[name].trials:
                    saved[name].add(str(trial), _EXPERIMENTS[name].run(trial, quick))
                    counter.advance()
                records += [trial | record for record in saved[name].trials[str(trial)]]
            tables += _present(name, records, folder, quick)
    return tables


def _trials(experiment: Experiment, seeds: int | None, quick: bool) -> list[Record]:
    """Seed by seed, so that a stopped run can be shown at once with fewer `seeds`."""
    count = seeds or (1 if quick else experiment.SEEDS)
    return [case | {"seed": seed} for seed in range(count) for case in experiment.cases(quick)]


class _Saved:
    """The finished trials of one experiment."""

    def __init__(self, path: Path, quick: bool, resume: bool) -> None:
        self._path = path
        self._header = {"format": _FORMAT, "evenhand": version("evenhand"), "quick": quick}
        self.trials: dict[str, list[Record]] = self._read() if resume and path.exists() else {}

    def add(self, key: str, records: Sequence[Record]) -> None:
        # NaN is not JSON, and is not equal to itself.
        self.trials[key] = [
            {name: value if value == value else None for name, value in record.items()}
            for record in records
        ]
        write_file(self._path, json.dumps({"header": self._header, "trials": self.trials}))

    def _read(self) -> dict[str, list[Record]]:
        try:
            stored = json.loads(self._path.read_bytes())
            header, trials = stored["header"], dict(stored["trials"])
        except (ValueError, LookupError, TypeError):
            raise EvenhandError(f"{self._path} is damaged. Start again with --force.") from None
        if header != self._header:
            raise EvenhandError(
                f"{self._path} is from another version of Evenhand, or differs in --quick. Resume "
                "it as it was started, or start again with --force."
            )
        return trials


def _present(name: str, records: Sequence[Record], folder: Path, quick: bool) -> list[Table]:
    runs = pl.DataFrame(records, infer_schema_length=None).cast({pl.Null: pl.Float64})
    write_csv(folder / f"{name}.csv", runs)
    tables, figures = _EXPERIMENTS[name].present(runs)
    if quick:
        tables = [t._replace(title=f"{t.title} (quick check, not a reproduction)") for t in tables]
    write_file(folder / f"{name}.md", "\n".join(table.markdown() for table in tables))
    for suffix, image in figures.items():
        write_file(folder / f"{name}{suffix}.png", image)
    return tables
