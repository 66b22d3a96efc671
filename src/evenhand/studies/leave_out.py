"""Internal-external cross-validation: each site is left out in turn, and the others train."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import polars as pl

from evenhand.config import Federation
from evenhand.config.names import listed, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.errors import EvenhandError
from evenhand.evidence import cautions
from evenhand.methods import METHODS
from evenhand.report import validation_view
from evenhand.report.study_tables import Table
from evenhand.report.validation_files import PAGE, POOLED, SITES
from evenhand.report.validation_view import Study
from evenhand.runs.all_rows import prepare_unsplit
from evenhand.runtime.progress import Progress
from evenhand.runtime.threads import one_blas_thread
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies.leave_out_figures import Figures, judge_left_out
from evenhand.studies.leave_out_model import check_shares_a_model, leave_out
from evenhand.studies.leave_out_pooling import pool


@dataclass(frozen=True)
class Validation:
    """What `validate` returns.

    Attributes:
        sites: A Polars frame of [validation.csv](validation.md#files), with a row for each site.
        pooled: The same of pooled.csv, with a row for each measure.
        warnings: About the data, and why a figure is blank.
    """

    sites: pl.DataFrame
    pooled: pl.DataFrame
    warnings: tuple[str, ...]
    _study: Study = field(repr=False)

    def tables(self) -> list[Table]:
        """The tables that the command prints."""
        return validation_view.tables(self.sites, self.pooled, self._study)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the CSV files, the page and the forest plots.

        Args:
            folder: Where to write them.
        """
        folder = Path(folder).expanduser()
        forests = validation_view.forests(self.sites, self.pooled, self._study)
        drawn = {forest.file: validation_view.drawing(forest) for forest in forests}
        drawn[PAGE] = validation_view.page(self.sites, forests, self._study, self.warnings)
        write_csv(folder / SITES, self.sites)
        write_csv(folder / POOLED, self.pooled)
        for name, content in drawn.items():
            write_file(folder / name, content)


@one_blas_thread()
def leave_each_out(federation: Federation, plan: Plan, progress: Progress | None) -> Validation:
    holdings = prepare_unsplit(federation, plan.seed)
    sites = holdings.sites
    if len(sites) < 2:
        raise EvenhandError(
            f"{federation.origin} has one site, {quoted(sites[0].name)}, and leaving it out leaves "
            "none to train. Add a site, or use `evenhand train`, which holds out some of its rows."
        )
    check_shares_a_model(plan, holdings)

    rows, failures, warnings = [], [], []
    about_encoding = defaultdict(list)  # by warning, the sites without which it came up
    for done, site in enumerate(sites):
        if progress:
            progress(done, len(sites))
        figures: Figures = {}
        try:
            left_out = leave_out(plan, holdings, site)
        except EvenhandError as error:
            failures.append(f"With site {quoted(site.name)} left out: {error}")
            of_site = [f"It could not be judged. {error}"]
        else:
            figures, of_site = judge_left_out(left_out)
            of_site += left_out.warnings
            for text in left_out.model.model.encoding.warnings:
                about_encoding[text].append(site.name)
        warnings += [f"Site {quoted(site.name)}: {text}" for text in (*of_site, *site.warnings)]
        counts = {"site": site.name, "rows": len(site.train), "events": int(site.train.label.sum())}
        rows.append(counts | figures)
    if len(failures) == len(sites):
        raise EvenhandError(f"No site could be judged. {failures[0]}")
    if progress:
        progress(len(sites), len(sites))

    warnings += [
        text if len(names) == len(sites) else f"In training without {listed(names)}: {text}"
        for text, names in about_encoding.items()
    ]
    definitions = sorted({name for site in sites for name in site.settings.fairness})
    table = pl.from_dicts(rows, _columns(definitions))
    pooled, shares = pool(table)
    study = _study(federation, plan, holdings, shares)
    return Validation(table, pooled, cautions.distinct([*holdings.warnings, *warnings]), study)


def _columns(definitions: list[str]) -> pl.Schema:
    def with_ends(*names: str) -> list[str]:
        return [name + end for name in names for end in ("", "_low", "_high")]

    figures = [*with_ends("auc"), "brier", *with_ends("calibration_slope", "calibration_intercept")]
    figures += ["accuracy", "recall", "share_positive", *with_ends(*definitions)]
    counts = {"site": pl.String, "rows": pl.Int64, "events": pl.Int64}
    return pl.Schema(counts | dict.fromkeys(figures, pl.Float64))


def _study(
    federation: Federation, plan: Plan, holdings: Holdings, shares: dict[str, dict[str, float]]
) -> Study:
    traits = METHODS[plan.method]
    has_constraints = traits.pools_groups or any(site.settings.fairness for site in holdings.sites)
    return Study(
        plan=plan,
        version=version("evenhand"),
        label=federation.label,
        positives=holdings.labels.positives or (holdings.labels.positive,),
        settings={site.name: site.settings for site in holdings.sites},
        is_constrained=has_constraints and traits.shares_constraints and not traits.pretrains,
        shares=shares,
    )
