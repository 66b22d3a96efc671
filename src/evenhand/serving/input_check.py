"""Compares the rows that a model decides with those that it was trained on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.encoding.design import Design
from evenhand.encoding.features import CategoryFeature, Encoding
from evenhand.encoding.profile import Profile, read_feature
from evenhand.serving import unusual_rows
from evenhand.serving.site_model import SiteModel
from evenhand.serving.unusual_rows import Fences, NumberCounts
from evenhand.tables import cells


class Decided(NamedTuple):
    """The rows of a batch that one site's model decided."""

    site: int  # its position among the check's sites
    model: SiteModel
    rows: np.ndarray
    groups: np.ndarray | None


class InputCheck:
    """Counts batch by batch, so that its warnings do not depend on how a file is cut up."""

    def __init__(self, encoding: Encoding, sites: Sequence[str], seen: Profile) -> None:
        self._encoding, self._sites, self._seen = encoding, sites, seen
        self._fences = Fences.of(seen)
        shape = seen.rows.shape
        self._rows_read = self._without_group = 0
        self._rows, self._blanks, self._strangers = np.zeros((3, *shape))
        self._numbers = NumberCounts(*np.zeros((len(NumberCounts._fields), *shape)))
        self._lowest, self._highest = np.full((2, *shape), np.nan)
        self._first_stranger: dict[int, str] = {}
        self._empty_rows = self._first_empty_row = 0
        self._excluded: Counter[str] = Counter()

    def add(self, frame: pl.DataFrame, design: Design, decided: Sequence[Decided]) -> None:
        site = np.full(frame.height, -1)
        for part in decided:
            site[part.rows] = part.site
            self._without_group += 0 if part.groups is None else int((part.groups < 0).sum())
        self._count_excluded(frame, decided)
        rows = np.flatnonzero(site >= 0)
        blanks_in_row = self._count_cells(frame, design, rows, site[rows])
        empty = rows[
            blanks_in_row >= unusual_rows.least_blanks_of_an_empty_row(self._seen)[site[rows]]
        ]
        if len(empty) and not self._empty_rows:
            self._first_empty_row = self._rows_read + int(empty[0]) + 1
        self._empty_rows += len(empty)
        self._rows_read += frame.height

    def warnings(self) -> Iterator[str]:
        if self._without_group:
            yield (
                f"{counted(self._without_group, 'row')} in no group that the model knows got no "
                "adjustment by group."
            )
        for name, count in self._excluded.items():
            yield (
                f"Decided {counted(count, 'row')} that `exclude` leaves out by {quoted(name)}. The "
                "model was neither trained nor judged on such rows."
            )
        yield from self._about_numbers()
        yield from self._about_strangers()
        yield from self._about_blanks()

    def _count_excluded(self, frame: pl.DataFrame, decided: Sequence[Decided]) -> None:
        columns = {name_key(name): name for name in frame.columns}

        @cache
        def excluded(name: str, values: tuple[Value, ...]) -> np.ndarray:
            column = cells.respelled(frame[columns[name_key(name)]], cells.value_keys(values))
            return cells.categories(column).matches(values)

        for part in decided:
            for name, values in part.model.settings.exclude.items():
                if name_key(name) in columns:
                    self._excluded += {name: int(excluded(name, values)[part.rows].sum())}

    def _count_cells(
        self, frame: pl.DataFrame, design: Design, rows: np.ndarray, site: np.ndarray
    ) -> np.ndarray:
        """Returns the number of blanks in each of the rows."""
        encoding, sites = self._encoding, len(self._sites)
        self._rows += np.bincount(site, minlength=sites)[:, None]
        blanks_in_row = np.zeros(len(rows), np.int32)
        columns = zip(encoding.features, encoding.spans, encoding.columns(frame), strict=True)
        for at, (feature, span, column) in enumerate(columns):
            column = column if len(rows) == frame.height else column.gather(rows)
            read = read_feature(feature, column, design.index[rows, span.start])
            blanks_in_row += read.blank
            self._blanks[:, at] += np.bincount(site[read.blank], minlength=sites)
            self._strangers[:, at] += np.bincount(site[read.stranger], minlength=sites)
            if read.stranger.any():
                self._first_stranger.setdefault(at, column[int(read.stranger.argmax())])
            if read.numbers is not None:
                known = ~np.isnan(read.numbers)
                self._count_numbers(at, read.numbers[known], site[known])
        return blanks_in_row

    def _count_numbers(self, at: int, numbers: np.ndarray, site: np.ndarray) -> None:
        fences, size = Fences(*(fence[site, at] for fence in self._fences)), np.abs(numbers)
        marked = NumberCounts(
            numbers=np.ones(len(numbers), bool),
            far=(size > 0) & ((numbers < fences.far_below) | (numbers > fences.far_above)),
            below=numbers < self._seen.low[site, at],
            above=numbers > self._seen.high[site, at],
            sizes=size > 0,
            too_small=(size > 0) & (size < fences.too_small),
            too_large=size > fences.too_large,
        )
        for counts, marks in zip(self._numbers, marked, strict=True):
            counts[:, at] += np.bincount(site[marks], minlength=len(self._sites))
        np.fmin.at(self._lowest[:, at], site, numbers)
        np.fmax.at(self._highest[:, at], site, numbers)

    def _about_numbers(self) -> Iterator[str]:
        seen = self._seen
        # One value in every row says nothing of units. Partial dependence plots ask for just that.
        varied = self._highest > self._lowest
        counts = self._numbers._replace(too_small=self._numbers.too_small * varied)
        strange = unusual_rows.strange_numbers(counts, seen)
        for at, name in self._features(strange > 0):
            worst = int(strange[:, at].argmax()), at
            new = _range(self._lowest[worst], self._highest[worst])
            yield (
                f"{quoted(name)}{self._where(strange[:, at])} is {new}, but in training it was "
                f"about {_range(seen.low[worst], seen.high[worst])} ({strange[worst]:,.0f} of "
                f"{counted(int(self._rows[worst]), 'row')} far off). Check its units."
            )

    def _about_strangers(self) -> Iterator[str]:
        many = unusual_rows.many_strangers(self._strangers, self._rows, self._seen)
        for at, name in self._features(many):
            count, example = int(self._strangers[:, at].sum()), quoted(self._first_stranger[at])
            rows = f"{count:,} of {counted(self._rows_read, 'row')}"
            if isinstance(self._encoding.features[at], CategoryFeature):
                yield (
                    f"{quoted(name)} holds a category that the model does not know, such as "
                    f"{example}: scored as a rare one ({rows})."
                )
            else:
                yield (
                    f"{quoted(name)} is a number: text such as {example} counted as missing "
                    f"({rows})."
                )

    def _about_blanks(self) -> Iterator[str]:
        many = unusual_rows.many_blanks(self._blanks, self._rows, self._seen)
        absent = many.any(axis=0) & (self._blanks == self._rows).all(axis=0)
        if names := [name for _, name in self._features(absent[None])]:
            yield f"No row has a value for {listed(names)}. Check the file, unless that is usual."
        for at, name in self._features(many & ~absent):
            counts = self._blanks[:, at] * many[:, at]
            worst = int(counts.argmax()), at
            before = _against(self._seen.blanks[worst] / self._seen.rows[worst])
            yield (
                f"{quoted(name)}{self._where(counts)} is blank in {self._blanks[worst]:,.0f} of "
                f"{counted(int(self._rows[worst]), 'row')}{before}."
            )
        if self._empty_rows:
            yield (
                f"Decided {counted(self._empty_rows, 'row')} with far more blanks than any "
                f"training row had, first at data row {self._first_empty_row:,}."
            )

    def _features(self, marked: np.ndarray) -> list[tuple[int, str]]:
        """Those that are marked at any site."""
        return [
            (at, self._encoding.names[at]) for at in np.flatnonzero(marked.any(axis=0)).tolist()
        ]

    def _where(self, counts: np.ndarray) -> str:
        """The site with the largest count, where rows go to several."""
        if len(self._sites) == 1:
            return ""
        others = int(np.count_nonzero(counts)) - 1
        more = f" (and at {counted(others, 'more site')})" if others else ""
        return f" at site {quoted(self._sites[int(counts.argmax())])}{more}"


def _against(share: float) -> str:
    if np.isnan(share):
        return ""
    return f", against {f'{100 * share:.2g}%' if share else 'none'} in training"


def _range(low: float, high: float) -> str:
    return f"{low:,.6g}" if low == high else f"{low:,.6g} to {high:,.6g}"
