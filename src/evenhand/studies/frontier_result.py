"""What `frontier` returns, and its files."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from evenhand.report import epsilon_view, frontier_view
from evenhand.report.frontier_page import Search, frontier_page
from evenhand.report.study_tables import Table
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv
from evenhand.studies.arguments import EPSILON_FILES, RECORD_FILES, TOLERANCE_FILES


@dataclass(frozen=True)
class Frontier:
    """What `frontier` returns.

    Attributes:
        points: A Polars frame with a row for each site, constraint and alternative, on validation
            rows. `point` is `tried`, `own` (the chosen model), `unconstrained` or `without` (the
            column `dropped`), and `cost` is the accuracy lost against no constraint. It is empty if
            only ε was swept.
        shown: The sites in the tables and charts.
        left_out: The sites that `points` lacks, since their training depends on no tolerance.
        guaranteed: The sites whose costs in `points` include a guarantee's.
        epsilon_points: The same for each ε, or empty. `point` is `tried`, `own`, `no_privacy` or
            `alone`, and `cost` and `gain` are against those last two. A row with no `site` is the
            mean over sites.
        held_out: The rows of `points` again, trained as `train` would and judged on its held-out
            rows. `beats_chosen` and `beyond_chance` mark the better alternatives.
    """

    points: pl.DataFrame
    shown: tuple[str, ...]
    left_out: tuple[str, ...]
    guaranteed: tuple[str, ...] = ()
    epsilon_points: pl.DataFrame = field(default_factory=pl.DataFrame)
    held_out: pl.DataFrame = field(default_factory=pl.DataFrame, kw_only=True)
    _search: Search | None = field(default=None, repr=False, kw_only=True)

    def tables(self) -> list[Table]:
        """The tables that the command prints. None of them draws on the held-out rows."""
        tables = []
        if self.points.height:
            failures = self._search.failures if self._search else {}
            tables += frontier_view.tables(
                self.points, self.shown, self.left_out, self.guaranteed, self._epsilon, failures
            )
        if self.epsilon_points.height:
            tables += epsilon_view.tables(self.epsilon_points, self.shown)
        return tables

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a CSV file and a chart for each sweep, and the record of the search as a page.

        Args:
            folder: Where to write them.
        """
        of_tolerances = of_epsilons = page = None
        if self.points.height:
            of_tolerances = frontier_view.frontier_chart(
                self.points, self.shown, self.guaranteed, self._epsilon
            )
        if self._search:
            page = frontier_page(self._search, self.held_out, self.points)
        if self.epsilon_points.height:
            of_epsilons = epsilon_view.epsilon_chart(self.epsilon_points, self.shown)
        _save(Path(folder), TOLERANCE_FILES, self.points, of_tolerances)
        _save(Path(folder), RECORD_FILES, self.held_out, page)
        _save(Path(folder), EPSILON_FILES, self.epsilon_points, of_epsilons)

    @property
    def _epsilon(self) -> float | None:
        return self._search.plan.privacy.epsilon if self._search else None


def _save(
    folder: Path, names: tuple[str, str], rows: pl.DataFrame, view: bytes | str | None
) -> None:
    csv, of_view = (folder / name for name in names)
    if rows.height:
        write_csv(csv, rows)
    else:
        csv.unlink(missing_ok=True)  # It would be an earlier one's.
    if view:
        write_file(of_view, view)
    else:
        of_view.unlink(missing_ok=True)
