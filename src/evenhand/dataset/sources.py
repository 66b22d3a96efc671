"""Reads the files of a federation's sites into one table, and says whose each row is."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Federation, SiteSettings
from evenhand.config.federation import FRAME
from evenhand.config.names import counted, listed, name_key, quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_SITES, check_limit, check_size
from evenhand.tables import cells
from evenhand.tables.columns import find_columns
from evenhand.tables.reader import Reader, fingerprint
from evenhand.tables.row_index import find_row_index


@dataclass(frozen=True)
class File:
    where: str
    rows: range  # in the stacked table
    columns: dict[str, str]  # key -> the file's spelling
    name: str
    digest: str
    categorical: frozenset[str]  # keys of the columns whose type is "category"
    row_names: frozenset[str]  # keys of the columns that only number or name the rows
    warnings: tuple[str, ...]  # about what was left out as no row


@dataclass(frozen=True)
class SiteSource:
    name: str
    data: File
    test: File | None
    rows: np.ndarray  # in the stacked table: those from `data`, then those from `test`


class Sources:
    """All rows in one table, so that each column is read once however many sites there are."""

    def __init__(self, federation: Federation, only: Collection[str] | None) -> None:
        self._federation = federation
        self._parts: list[dict[str, pl.Series]] = []
        self.files: list[File] = []
        self.warnings: list[str] = []
        if federation.site_column is None:
            sites = [self._own_files(name) for name in _chosen(federation, federation.sites, only)]
            self.table = self._stacked()
        else:
            data, test = self._pair(federation, federation.all_settings(), "")
            self.table = self._stacked()
            self.warnings += [warning for file in self.files for warning in file.warnings]
            sites = self._by_column(federation.site_column, data, test, only)
        self.sites = sorted(sites, key=lambda site: site.name)
        self.where = ", ".join(file.where for file in self.files[:3])
        self.where += f" and {len(self.files) - 3:,} more" if len(self.files) > 3 else ""

    def column(self, name: str) -> pl.Series:
        return self.table[self.spelling[name_key(name)]]

    def _own_files(self, name: str) -> SiteSource:
        entry, settings = self._federation.sites[name], self._federation.site(name)
        data, test = self._pair(entry, [settings], f" of site {quoted(name)}")
        return SiteSource(name, data, test, np.arange(data.rows.start, (test or data).rows.stop))

    def _pair(
        self, entry: Any, settings: list[SiteSettings], owner: str
    ) -> tuple[File, File | None]:
        needs = _needs(self._federation, settings, splits=entry.test is None)
        data = self._read(entry.data, settings[-1], needs, f"The `data` frame{owner}")
        if entry.test is None:
            return data, None
        return data, self._read(entry.test, settings[-1], needs, f"The `test` frame{owner}")

    def _read(
        self, source: Any, reading: SiteSettings, needs: dict[str, str], frame_name: str
    ) -> File:
        federation = self._federation
        where = str(source) if isinstance(source, Path) else frame_name
        needed = set(map(name_key, needs))
        warnings: list[str] = []
        table, categorical, index = Reader(
            source,
            reading,
            expect=needs,
            only_for=None if federation.features is None else "the federation file",
            ignore=[name for name in federation.drop if name_key(name) not in needed],
            where=where,
            on_warning=warnings.append,
        ).whole()
        columns = {name_key(name): name for name in table.columns}
        for name, purpose in needs.items():
            if name_key(name) not in columns:
                find_columns(table.columns, [name], where, purpose)
        if table.is_empty():
            raise EvenhandError(f"{where} has a header but no rows. Export it again.")
        start = self.files[-1].rows.stop if self.files else 0
        check_size(where, start + table.height, table.width)
        unused = set(map(name_key, federation.drop)) - needed
        parts = dict(zip(columns, table.get_columns(), strict=True))
        self._parts.append({key: part for key, part in parts.items() if key not in unused})
        name = source.name if isinstance(source, Path) else FRAME
        digest = fingerprint(source, pl.DataFrame(list(self._parts[-1].values())))
        file = File(
            where=where,
            rows=range(start, start + table.height),
            columns=columns,
            name=name,
            digest=digest,
            categorical=categorical,
            row_names=(index | find_row_index(table)).intersection(columns),
            warnings=tuple(f"{name if isinstance(source, Path) else where}: {w}" for w in warnings),
        )
        self.files.append(file)
        return file

    def _stacked(self) -> pl.DataFrame:
        self.spelling: dict[str, str] = {}
        for parts in self._parts:
            for key, part in parts.items():
                self.spelling[key] = min(part.name, self.spelling.get(key, part.name))
        check_size(self._federation.origin, self.files[-1].rows.stop, len(self.spelling))
        # As numbers, the site 007 would lose its zeros, and the month 04.2020 its order.
        times = [settings.time_column for settings in self._federation.all_settings()]
        as_written = {name_key(name) for name in (self._federation.site_column, *times) if name}
        columns = []
        for key, name in sorted(self.spelling.items()):
            found = [parts.pop(key, None) for parts in self._parts]
            types = {part.dtype for part in found if part is not None}
            dtype = types.pop() if len(types) == 1 else pl.String()
            filled = [
                pl.Series(dtype=dtype).clear(len(file.rows)) if part is None else part
                for part, file in zip(found, self.files, strict=True)
            ]
            column = pl.concat([p if p.dtype == dtype else p.cast(dtype) for p in filled]).rechunk()
            columns.append((column if key in as_written else cells.compact(column)).alias(name))
        return pl.DataFrame(columns)

    def _by_column(
        self, site_column: str, data: File, test: File | None, only: Collection[str] | None
    ) -> list[SiteSource]:
        found = cells.categories(self.column(site_column))
        fix = "Check that `site_column` names the column of sites."
        check_limit(data.where, len(found.keys), "sites", MAX_SITES, fix)
        names = self._site_names(found, data, complete=only is None)
        if blank := int((found.codes < 0).sum()):
            self.warnings.append(
                f"Set aside {counted(blank, 'row')} with no value for {quoted(site_column)}."
            )
        order = np.argsort(found.codes, kind="stable")
        rows = np.split(order, np.cumsum(np.bincount(found.codes + 1))[:-1])[1:]
        sites = {name: SiteSource(name, data, test, r) for name, r in zip(names, rows, strict=True)}
        return [sites[name] for name in _chosen(self._federation, sites, only)]

    def _site_names(self, found: cells.Categories, data: File, *, complete: bool) -> list[str]:
        """As the table spells them, or as `[sites.NAME]` does."""
        names = dict(zip(found.keys, found.spellings, strict=True))
        listed_sites = list(self._federation.sites)
        for name, key in zip(listed_sites, cells.value_keys(listed_sites), strict=True):
            if key in names:
                names[key] = name
            elif complete:
                raise EvenhandError(
                    f"{self._federation.origin} has settings for site {quoted(name)}, but "
                    f"{data.where} has no such site. {suggestion(name, names.values())}"
                )
        if twice := [key for key, n in Counter(map(name_key, names.values())).items() if n > 1]:
            raise EvenhandError(f"{data.where} spells the site {listed(twice)} in several ways.")
        return list(names.values())


def _chosen(
    federation: Federation, names: Collection[str], only: Collection[str] | None
) -> list[str]:
    if only is None:
        return list(names)
    spelling = {name_key(name): name for name in names}
    for name in only:
        if name_key(name) not in spelling:
            raise EvenhandError(
                f"{federation.origin} has no site {quoted(name)}. {suggestion(name, names)}"
            )
    return list({spelling[name_key(name)]: None for name in only})


def _needs(federation: Federation, every: list[SiteSettings], *, splits: bool) -> dict[str, str]:
    """The columns that a file must have, each with the key that asks for it."""
    needs = [(federation.label, "`label`"), (federation.site_column, "`site_column`")]
    for settings in every:
        needs += [(name, "`sensitive`") for name in settings.sensitive]
        needs += [(name, "`exclude`") for name in settings.exclude]
        needs += [
            (settings.unit, "`unit`"),
            (settings.time_column if splits else None, "`holdout`"),
        ]
    needs += [(name, "`features`") for name in federation.features or ()]
    return {name: purpose for name, purpose in needs if name is not None}
