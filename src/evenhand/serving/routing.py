"""Which site's model decides each row."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.config.names import counted, quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.columns import find_column


class Router:
    """Reads `site_column` in one batch after another. Without it, all rows go to the one site."""

    def __init__(self, sites: Sequence[str], site_column: str | None) -> None:
        self._sites, self._site_column = sites, site_column
        self._rows_read = 0
        self._rows_without_site = 0

    def rows_by_site(self, frame: pl.DataFrame, where: str) -> dict[int, np.ndarray]:
        """The rows of each site that has any, by the site's position. A blank names no site."""
        if self._site_column is None:
            return {0: np.arange(frame.height)}
        column = frame[find_column(frame.columns, self._site_column, where, "`site_column`")]
        site_of_row = cells.match(column, self._sites)
        unmatched = np.flatnonzero(site_of_row < 0)
        self._refuse_unknown_sites(column, unmatched, where)
        self._rows_without_site += len(unmatched)
        self._rows_read += frame.height

        # One sort, where a search for each site would be slow with thousands of them.
        order = np.argsort(site_of_row, kind="stable")
        sites, starts = np.unique(site_of_row[order], return_index=True)
        rows_of_sites = np.split(order, starts)[1:]
        return {
            site: rows
            for site, rows in zip(sites.tolist(), rows_of_sites, strict=True)
            if site >= 0
        }

    def warnings(self) -> list[str]:
        if not self._rows_without_site:
            return []
        rows = counted(self._rows_without_site, "row")
        return [f"{rows} with no value for {quoted(self._site_column)} got no decision."]

    def _refuse_unknown_sites(self, column: pl.Series, unmatched: np.ndarray, where: str) -> None:
        has_a_name = cells.categories(column.gather(unmatched)).codes >= 0
        if not has_a_name.any():
            return
        row = int(unmatched[has_a_name][0])
        name = str(column[row])
        raise EvenhandError(
            f"{where}, data row {self._rows_read + row + 1:,}: the run has no site "
            f"{quoted(name)}. {suggestion(name, self._sites)} `evenhand join` adds a site, and "
            "--site decides every row with one site's model."
        )
