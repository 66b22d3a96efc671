"""What the stacked table says of each row: its label, groups, unit and time."""

from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
import polars as pl

from evenhand.config import Federation
from evenhand.dataset.class_labels import read_classes
from evenhand.dataset.files import File
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.labels import Labels, check_same_words, read_labels
from evenhand.dataset.sources import Sources
from evenhand.dataset.weights import read_weights
from evenhand.tables import cells
from evenhand.tables.times import read_times


class RowFacts:
    """Reads each column once and whole, so that a site costs only some NumPy indexing.

    Rows are positions in the stacked table. `read_labels` explains `both_classes`.
    """

    def __init__(
        self,
        federation: Federation,
        sources: Sources,
        is_excluded: np.ndarray,
        *,
        both_classes: bool,
    ) -> None:
        self._federation = federation
        self._sources = sources
        self._categories = cache(self._read_categories)
        self._file_times = cache(self._read_file_times)

        self.groups = GroupFinder(sources.table, sources.where)
        self.is_excluded = is_excluded
        self.labels = self._read_labels(both_classes)
        # Typed, since 1 and True are equal in Python but are different labels.
        self.favours_positive = lru_cache(typed=True)(self.labels.favours_positive)
        self.favourable_class = lru_cache(typed=True)(self.labels.favourable_class)

    def warnings(self) -> list[str]:
        """Complete only once every site has asked for its groups."""
        return [*self.groups.warnings, *self.labels.warnings()]

    def codes(self, column: str, rows: np.ndarray) -> np.ndarray:
        """A code for each row's value in a column, or -1 if it has none."""
        return self._categories(column).codes.take(rows)

    def cells_of(self, columns: Iterable[str], rows: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame([self._sources.column(column).gather(rows) for column in columns])

    def times(self, column: str, file: File, rows: np.ndarray) -> np.ndarray:
        """For these rows of one file, numbers that rise with time, or NaN."""
        times: np.ndarray = self._file_times(column, file)[rows - file.rows.start]
        return times

    def weights(self, column: str, rows: np.ndarray, where: str) -> np.ndarray:
        return read_weights(self._sources.column(column).gather(rows), where)

    def _read_categories(self, column: str) -> cells.Categories:
        return cells.categories(self._sources.column(column))

    def _read_file_times(self, column: str, file: File) -> np.ndarray:
        """By file, since each may write dates in its own way."""
        in_file = self._sources.column(column).slice(file.rows.start, len(file.rows))
        return read_times(in_file, file.where)

    def _read_labels(self, both_classes: bool) -> Labels:
        federation, sources = self._federation, self._sources
        # Excluded rows often have labels of their own, such as "pending", so theirs are blanked.
        column = sources.column(federation.label).clone()
        column = column.scatter(np.flatnonzero(self.is_excluded), None)
        if federation.classes:
            return read_classes(column, federation.classes, sources.where, is_whole=both_classes)
        labels = read_labels(column, federation.positive, sources.where, both_classes=both_classes)
        check_same_words(labels, sources.files)
        return labels
