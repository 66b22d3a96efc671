"""A host's side of agreeing on the encoding. It reads training rows only."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.histogram import FIRST_EDGES, histogram
from evenhand.encoding.messages import (
    AskCategories,
    AskCellCounts,
    AskColumns,
    AskFinerHistograms,
    AskHistograms,
    CategoryNames,
    CellCounts,
    Columns,
    Histograms,
)
from evenhand.limits import PRIVACY_FLOOR
from evenhand.protocol.messages import Message
from evenhand.protocol.sites import Reply
from evenhand.tables import cells
from evenhand.tables.columns import named_like_identifier
from evenhand.tables.times import DATE

# Fewer filled cells than this say nothing about the kind of a site's column.
_TELLING = 20
# These also end the names of counts, such as "copy number", so they need distinct values too.
_SERIAL = re.compile(r"[\W_](number|num|no|key)\.?$", re.I)


class Summariser:
    """Answers for all the sites that a host holds, just as they would one by one."""

    requests = (AskColumns, AskCellCounts, AskCategories, AskHistograms, AskFinerHistograms)

    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._spelling = {name_key(name): name for name in holdings.features.columns}
        self._column = cache(self._read)

    def handle(self, request: Message) -> Message:
        if isinstance(request, AskColumns):
            return self._columns()
        if isinstance(request, AskCellCounts):
            return self._cell_counts([self._column(key) for key in request.columns])
        if isinstance(request, AskCategories):
            return CategoryNames([self._common_values(key) for key in request.columns])
        if isinstance(request, AskHistograms):
            return self._histograms(request)
        raise TypeError(f"{type(request).__name__} is no request about the encoding")

    def total(self, request: Message, reply: type[Reply]) -> Reply:
        """With `broadcast`, lets one host stand for a whole federation."""
        return cast(Reply, self.handle(request))

    def broadcast(self, request: Message, reply: type[Reply]) -> list[Reply]:
        return [self.total(request, reply)]

    @cached_property
    def _rows(self) -> "_TrainingRows":
        return _TrainingRows(self._holdings)

    def _read(self, key: str) -> "_Column":
        return _Column(self._holdings.features[self._spelling[key]], self._rows)

    def _columns(self) -> Columns:
        sites = self._holdings.sites
        present: dict[str, str] = {}
        absent: dict[str, str] = {}
        for lacking, name in {site.absent: site.name for site in reversed(sites)}.items():
            for key in self._spelling:
                found = absent if key in lacking else present
                found[key] = min(name, found.get(key, name))

        def first_site(holds: Callable[[_Column], np.ndarray]) -> dict[str, str]:
            marks = {key: holds(self._column(key)) for key in self._spelling}
            return {key: sites[mark.argmax()].name for key, mark in marks.items() if mark.any()}

        return Columns(
            first_site=sites[0].name,
            spellings=self._spelling,
            present=present,
            absent=absent,
            all_numbers=first_site(lambda c: (c.numbers >= _TELLING) & (c.texts == 0)),
            all_text=first_site(lambda c: (c.texts >= _TELLING) & (c.numbers == 0)),
            categorical=list(self._holdings.categorical),
            withheld=list(self._holdings.withheld),
        )

    def _cell_counts(self, columns: list["_Column"]) -> CellCounts:
        def each(count: Callable[[_Column], Any]) -> np.ndarray:
            return np.array([count(column) for column in columns], np.int64)

        return CellCounts(
            rows=np.array([len(self._rows.source)], np.int64),
            numbers=each(lambda c: c.numbers.sum()),
            fractions=each(lambda c: c.fractions.sum()),
            texts=each(lambda c: c.texts.sum()),
            dates=each(lambda c: c.dates),
            identifying=each(lambda c: (c.numbers + c.texts)[c.identifying].sum()),
            magnitudes=each(lambda c: histogram(c.sorted_values, FIRST_EDGES)),
        )

    def _common_values(self, key: str) -> list[str]:
        column, rows = self._column(key), self._rows
        found = column.categories
        filled = found.codes >= 0
        if key not in self._holdings.categorical:
            filled &= ~column.identifying[rows.site]
        pairs = rows.site[filled] * len(found.keys) + found.codes[filled]
        if rows.unit is not None:
            once = np.unique(rows.unit[filled] * len(found.keys) + found.codes[filled], True)[1]
            pairs = pairs[once]
        pairs, holders = np.unique(pairs, return_counts=True)
        common = np.unique(pairs[holders >= PRIVACY_FLOOR] % max(len(found.keys), 1))
        return found.keys.gather(common).to_list()

    def _histograms(self, request: AskHistograms) -> Histograms:
        grids = np.split(request.edges, np.cumsum(request.lengths, dtype=int))
        counts = [
            histogram(self._column(key).sorted_values, edges)
            for key, edges in zip(request.columns, grids, strict=False)
        ]
        for key, names in request.categories.items():
            found = self._column(key).categories
            rows = dict(zip(found.keys, np.bincount(found.codes + 1)[1:].tolist(), strict=True))
            counts.append(np.array([rows.get(name, 0) for name in names], np.int64))
        return Histograms(np.concatenate([np.zeros(0, np.int64), *counts]))


class _TrainingRows:
    """Every site's training rows, end to end."""

    def __init__(self, holdings: Holdings) -> None:
        trains = [site.train for site in holdings.sites]
        sizes = np.array([len(train) for train in trains])
        self.sites = len(trains)
        self.source = np.concatenate([train.source for train in trains])
        self.site = np.repeat(np.arange(self.sites), sizes)
        self._starts = np.cumsum(sizes) - sizes
        self.unit = None
        if any(train.unit is not None for train in trains):
            own = [np.arange(len(t)) if t.unit is None else t.unit for t in trains]
            offsets = np.cumsum([0, *(codes.max() + 1 for codes in own[:-1])])
            self.unit = np.concatenate(own) + offsets[self.site]

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many marked rows each site has."""
        return np.add.reduceat(marked, self._starts, dtype=np.int64)

    def span(self, values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values, self._starts) - np.fmin.reduceat(values, self._starts)


class _Column:
    """One column's training cells. Its arrays of counts have one entry for each site."""

    def __init__(self, column: pl.Series, rows: _TrainingRows) -> None:
        self._column, self._rows = column, rows
        self.texts = np.zeros(rows.sites, np.int64)
        self.dates = 0
        if column.dtype.is_numeric():
            values = cells.numbers(column)[rows.source]
        else:
            found = self.categories
            values = np.append(cells.numbers(found.keys), np.nan)[found.codes]
            self.texts = rows.count(np.append(cells.is_text(found.keys), False)[found.codes])
            self.dates = int(found.holds(found.keys.filter(found.keys.str.contains(DATE))).sum())
        known = ~np.isnan(values)
        self.sorted_values = np.sort(values[known])
        self.numbers = rows.count(known)
        self.fractions = rows.count(known & (values != np.floor(values)))
        self.identifying = self._identifying(values)

    @cached_property
    def categories(self) -> cells.Categories:
        return cells.categories(self._column.gather(self._rows.source))

    def _identifying(self, values: np.ndarray) -> np.ndarray:
        """The sites at which the column names rows or people, and does not describe them."""
        rows, filled = self._rows, self.numbers + self.texts
        is_text = self.texts > self.numbers
        # A row counter: whole numbers that rise with every row and leave few gaps.
        steps = np.append(False, (values[1:] > values[:-1]) & (rows.site[1:] == rows.site[:-1]))
        verdict = (rows.count(steps) == filled - 1) & (rows.span(values) <= 3.0 * filled) & ~is_text
        named = named_like_identifier(self._column.name)
        serial = bool(_SERIAL.search(self._column.name))
        if named or serial or is_text.any():
            found = self.categories
            pairs = np.unique((rows.site * len(found.keys) + found.codes)[found.codes >= 0])
            distinct = np.bincount(pairs // max(len(found.keys), 1), minlength=rows.sites)
            verdict |= is_text & (distinct > np.minimum(0.9 * filled, np.maximum(1000, filled / 4)))
            verdict |= named & (distinct >= np.maximum(_TELLING, filled / 50))
            verdict |= serial & (distinct == filled)
        return verdict & (filled >= _TELLING) & (is_text | (self.fractions == 0))
