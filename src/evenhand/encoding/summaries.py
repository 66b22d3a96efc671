"""A host's side of the steps that `agreement` lists. It reads training rows only."""

from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from typing import cast

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.dataset.holdings import Holdings
from evenhand.encoding import name_table, units
from evenhand.encoding.features import UsualSize
from evenhand.encoding.histogram import FIRST_EDGES, histogram
from evenhand.encoding.messages import (
    AskCategoryTable,
    AskCellCounts,
    AskColumns,
    AskFinerHistograms,
    AskHistograms,
    AskSizes,
    CategoryTable,
    CellCounts,
    Columns,
    Histograms,
    UsualSizes,
)
from evenhand.encoding.training_columns import TrainingColumn, TrainingRows
from evenhand.encoding.union import blinding
from evenhand.limits import PRIVACY_FLOOR
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Reply


class Summariser:
    """Answers for all the sites that a host holds, just as they would one by one."""

    requests = (
        AskColumns,
        AskSizes,
        UsualSizes,
        AskCellCounts,
        AskCategoryTable,
        AskHistograms,
        AskFinerHistograms,
    )

    def __init__(
        self,
        holdings: Holdings,
        *,
        needs_company: bool = False,
        floor: int = PRIVACY_FLOOR,
        is_secret: bool = False,
    ) -> None:
        """`needs_company` keeps back a column that no other host has, as no sum would hide it.

        A category is named if `floor` rows, or units, of a site hold it. With `is_secret`, the
        table of names is blinded from the system's randomness.
        """
        self._holdings = self._as_read = holdings
        self._needs_company = needs_company
        self._floor, self._blinding = floor, blinding(is_secret=is_secret)
        self._spelling = {name_key(name): name for name in holdings.features.columns}
        self._column = cache(self._read_column)
        self._pieces = lru_cache(1)(self._cut_up_names)  # for a table that has to be larger

    def handle(self, request: Message) -> Message:
        if isinstance(request, AskColumns):
            return self._offer_columns()
        if isinstance(request, AskSizes):
            return units.size_votes(self._as_read, request.columns)
        if isinstance(request, UsualSizes):
            return self._hold_back_other_units(request)
        if isinstance(request, AskCellCounts):
            return self._count_cells(request)
        if isinstance(request, AskCategoryTable):
            return self._name_categories(request)
        if isinstance(request, AskHistograms):  # The finer ones too.
            return self._count_bins_and_categories(request)
        raise TypeError(f"{type(request).__name__} is no request about the encoding")

    def total(self, request: Message, reply: type[Reply]) -> Reply:
        """With `broadcast`, lets one host stand for a whole federation."""
        return cast(Reply, self.handle(request))

    def broadcast(self, request: Message, reply: type[Reply]) -> list[Reply]:
        return [self.total(request, reply)]

    @cached_property
    def _rows(self) -> TrainingRows:
        return TrainingRows(self._holdings)

    def _read_column(self, key: str) -> TrainingColumn:
        features = self._holdings.features
        if key not in self._spelling:
            return TrainingColumn(
                pl.Series(key, dtype=pl.Float64).clear(features.height), self._rows
            )
        return TrainingColumn(features[self._spelling[key]], self._rows)

    def _hold_back_other_units(self, request: UsualSizes) -> Done:
        usual = [UsualSize(*size) for size in request.sizes]
        holdings = units.without_other_units(self._as_read, usual)
        if holdings is not self._holdings:
            self._holdings = holdings
            self._column.cache_clear()
            self._pieces.cache_clear()
        return Done()

    def _offer_columns(self) -> Columns:
        holdings = self._holdings
        # Sites that lack the same columns count once, under the first of their names.
        first_site_lacking = {site.absent: site.name for site in reversed(holdings.sites)}
        columns = {
            site: [key for key in self._spelling if key not in lacked]
            for lacked, site in first_site_lacking.items()
        }

        all_numbers: dict[str, str] = {}
        all_text: dict[str, str] = {}
        for key in self._spelling:
            column = self._column(key)
            if column.is_all_numbers.any():
                all_numbers[key] = holdings.sites[column.is_all_numbers.argmax()].name
            if column.is_all_text.any():
                all_text[key] = holdings.sites[column.is_all_text.argmax()].name

        return Columns(
            spellings=self._spelling,
            present=columns,
            all_numbers=all_numbers,
            all_text=all_text,
            categorical=list(holdings.categorical),
            withheld=sorted([*holdings.withheld, *holdings.row_index]),
            needs_company=self._needs_company,
            unfound=list(holdings.unfound),
            positive=str(holdings.labels.positive),
            negative=str(holdings.labels.negative),
        )

    def _count_cells(self, request: AskCellCounts) -> CellCounts:
        columns = [self._column(key) for key in request.columns]
        return CellCounts(
            rows=_counts([len(self._rows.source)]),
            numbers=_counts(column.numbers.sum() for column in columns),
            fractions=_counts(column.fractions.sum() for column in columns),
            texts=_counts(column.texts.sum() for column in columns),
            dates=_counts(column.dates for column in columns),
            identifying=_counts(column.filled[column.is_identifier].sum() for column in columns),
            magnitudes=_counts(histogram(column.sorted_numbers, FIRST_EDGES) for column in columns),
        )

    def _name_categories(self, request: AskCategoryTable) -> CategoryTable:
        pieces = self._pieces(tuple(request.columns))
        return CategoryTable(name_table.as_table(pieces, request.cells, self._blinding))

    def _cut_up_names(self, columns: tuple[str, ...]) -> np.ndarray:
        declared = self._holdings.categorical
        return name_table.as_pieces(
            f"{position} {name}"
            for position, key in enumerate(columns)
            for name in self._column(key).common_keys(
                self._floor, is_declared_categorical=key in declared
            )
        )

    def _count_bins_and_categories(self, request: AskHistograms) -> Histograms:
        counts = [_counts([])]  # so that a request for nothing has an answer
        grids = np.split(request.edges, np.cumsum(request.lengths, dtype=int))
        # Splitting at the end of the last grid leaves an empty piece over.
        for key, edges in zip(request.columns, grids, strict=False):
            counts.append(histogram(self._column(key).sorted_numbers, edges))
        for key, names in request.categories.items():
            rows_with = self._column(key).categories.counts()
            counts.append(_counts(rows_with.get(name, 0) for name in names))
        return Histograms(np.concatenate(counts))


def _counts(counts: Iterable[object]) -> np.ndarray:
    """As the type that can be summed over sites."""
    return np.array(list(counts), np.int64)
