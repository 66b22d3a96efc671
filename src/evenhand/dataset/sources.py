"""Stacks the files of a federation's sites into one table, and says whose each row is."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from evenhand.config import Federation, SiteSettings
from evenhand.config.federation import SOURCE_KEYS, SiteEntry
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.dataset.files import File, load_file, needed_columns
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_SITES, check_limit, check_size
from evenhand.tables import cells

_FILES_LISTED = 3  # in a message about the whole table

_Files = tuple[File, File | None, File | None]  # `data`, `test` and `unlabelled`


@dataclass(frozen=True)
class SiteSource:
    """One site's files. With `site_column`, all sites have the same ones."""

    name: str
    data: File
    test: File | None
    unlabelled: File | None
    rows: np.ndarray  # in the stacked table: those from `data`, then `test`, then `unlabelled`

    @property
    def files(self) -> dict[str, File]:
        """By the key that names each."""
        files = zip(SOURCE_KEYS, (self.data, self.test, self.unlabelled), strict=True)
        return {key: file for key, file in files if file is not None}

    @property
    def labelled_rows(self) -> np.ndarray:
        return self.rows[: len(self.rows) - len(self.unlabelled_rows)]

    @property
    def unlabelled_rows(self) -> np.ndarray:
        return self.rows[np.searchsorted(self.rows, (self.test or self.data).rows.stop) :]

    def file_of(self, row: int) -> File:
        return next(file for file in self.files.values() if row in file.rows)

    def in_test_file(self, rows: np.ndarray) -> np.ndarray:
        """Which of these labelled rows of the site come from `test`."""
        return rows >= self.data.rows.stop


class Sources:
    """All rows in one table, so that each column is read once however many sites there are.

    `only` names the sites that are wanted, if not all are.
    """

    def __init__(self, federation: Federation, only: Collection[str] | None) -> None:
        self._federation = federation
        self._unstacked: list[dict[str, pl.Series]] = []  # each file's columns, by key
        self.files: list[File] = []
        self.spelling: dict[str, str] = {}  # key -> the column's name in `table`
        self.warnings: list[str] = []
        if federation.site_column is None:
            names = _wanted_sites(federation, federation.sites, only)
            sites = [self._load_site(name) for name in names]
            self.table = self._stack()
        else:
            files = self._load_files(federation, federation.all_settings(), None)
            self.table = self._stack()
            self.warnings += [warning for file in self.files for warning in file.warnings]
            sites = self._split_by_site(federation.site_column, files, only)
        self.sites = sorted(sites, key=lambda site: site.name)

    @property
    def where(self) -> str:
        """What messages call the stacked table."""
        shown = ", ".join(file.where for file in self.files[:_FILES_LISTED])
        others = len(self.files) - _FILES_LISTED
        return f"{shown} and {others:,} more" if others > 0 else shown

    def column(self, name: str) -> pl.Series:
        return self.table[self.spelling[name_key(name)]]

    def _load_site(self, name: str) -> SiteSource:
        entry, settings = self._federation.sites[name], self._federation.site(name)
        data, test, unlabelled = self._load_files(entry, [settings], name)
        rows = np.arange(data.rows.start, self.files[-1].rows.stop)
        return SiteSource(name, data, test, unlabelled, rows)

    def _load_files(
        self, entry: SiteEntry, site_settings: list[SiteSettings], site: str | None
    ) -> _Files:
        """`site_settings` are of the sites in these files. The last says how to read them."""
        federation, has_test_file = self._federation, entry.test is not None
        needs = partial(needed_columns, federation, site_settings, has_test_file=has_test_file)
        of_labelled = needs()

        def load(key: str, needed: dict[str, str], optional: Collection[str] = ()) -> File:
            loaded = load_file(
                getattr(entry, key),
                federation,
                site_settings[-1],
                needed,
                site=site,
                key=key,
                first_row=self.files[-1].rows.stop if self.files else 0,
                optional=optional,
            )
            return self._add(*loaded)

        data, unlabelled = load("data", of_labelled), None
        test = load("test", of_labelled) if has_test_file else None
        if entry.unlabelled is not None:
            unlabelled = load("unlabelled", needs(is_labelled=False), optional=of_labelled)
        return data, test, unlabelled

    def _add(self, file: File, columns: dict[str, pl.Series]) -> File:
        self.files.append(file)
        self._unstacked.append(columns)
        for key, column in columns.items():
            # The least spelling, so that the order of the files makes no difference.
            self.spelling[key] = min(column.name, self.spelling.get(key, column.name))
        return file

    def _stack(self) -> pl.DataFrame:
        federation = self._federation
        check_size(federation.origin, self.files[-1].rows.stop, len(self.spelling))
        # As numbers, the site 007 would lose its zeros, and the month 04.2020 its order.
        time_columns = [settings.time_column for settings in federation.all_settings()]
        as_written = {name_key(name) for name in (federation.site_column, *time_columns) if name}
        columns = []
        for key, name in sorted(self.spelling.items()):
            column = self._stack_column(key).alias(name)
            columns.append(column if key in as_written else cells.compact(column))
        return pl.DataFrame(columns)

    def _stack_column(self, key: str) -> pl.Series:
        """Empty for a file that lacks it, and as text if the files differ in its type."""
        # Popping frees each file's column, so that the table is never in memory twice.
        pieces = [columns.pop(key, None) for columns in self._unstacked]
        dtypes = {piece.dtype for piece in pieces if piece is not None}
        dtype = dtypes.pop() if len(dtypes) == 1 else pl.String()
        alike = []
        for piece, file in zip(pieces, self.files, strict=True):
            if piece is None:
                alike.append(pl.Series(dtype=dtype).clear(len(file.rows)))
            else:
                alike.append(piece if piece.dtype == dtype else piece.cast(dtype))
        return pl.concat(alike).rechunk()

    def _split_by_site(
        self, site_column: str, files: _Files, only: Collection[str] | None
    ) -> list[SiteSource]:
        data = files[0]
        site_values = cells.categories(self.column(site_column))
        fix = "Check that `site_column` names the column of sites."
        check_limit(data.where, len(site_values.keys), "sites", MAX_SITES, fix)
        names = self._site_names(site_values, data, must_all_exist=only is None)

        in_site_order = np.argsort(site_values.codes, kind="stable")
        ends = np.cumsum(np.bincount(site_values.codes + 1))
        rows_of_no_site, *rows_by_site = np.split(in_site_order, ends[:-1])
        if blank := len(rows_of_no_site):
            self.warnings.append(
                f"Set aside {counted(blank, 'row')} with no value for {quoted(site_column)}."
            )
        rows_of = dict(zip(names, rows_by_site, strict=True))
        wanted = _wanted_sites(self._federation, names, only)
        return [SiteSource(name, *files, rows_of[name]) for name in wanted]

    def _site_names(
        self, site_values: cells.Categories, data: File, *, must_all_exist: bool
    ) -> list[str]:
        """Each site's name as `[sites.NAME]` spells it, or else as the table does."""
        name_of = dict(zip(site_values.keys, site_values.spellings, strict=True))
        with_settings = list(self._federation.sites)
        for name, key in zip(with_settings, cells.value_keys(with_settings), strict=True):
            if key in name_of:
                name_of[key] = name
            elif must_all_exist:
                raise EvenhandError(
                    f"{self._federation.origin} has settings for site {quoted(name)}, but "
                    f"{data.where} has no such site. {suggestion(name, name_of.values())}"
                )
        uses = Counter(map(name_key, name_of.values()))
        if clashing := [key for key, count in uses.items() if count > 1]:
            raise EvenhandError(f"{data.where} spells the site {listed(clashing)} in several ways.")
        return list(name_of.values())


def _wanted_sites(
    federation: Federation, names: Collection[str], only: Collection[str] | None
) -> list[str]:
    """The sites in `only`, each once and spelt as in `names`. With None, all of `names`."""
    if only is None:
        return list(names)
    spelling = {name_key(name): name for name in names}
    for name in only:
        if name_key(name) not in spelling:
            raise EvenhandError(
                f"{federation.origin} has no site {quoted(name)}. {suggestion(name, names)}"
            )
    return list(dict.fromkeys(spelling[name_key(name)] for name in only))
