"""What one column's training cells hold, worked out for all of a host's sites at once."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.dataset.holdings import Holdings
from evenhand.tables import cells
from evenhand.tables.columns import named_like_identifier
from evenhand.tables.times import DATE

# Fewer filled cells than this say nothing about the kind of a site's column.
_FEWEST_CELLS = 20

# The limits below trade an identifier that gets a weight against a feature that is left out.
# Held-out and filtered rows leave gaps in a row counter. It may span this many numbers per row.
_COUNTER_SPAN_PER_ROW = 3.0
# Text is an identifier if nearly all of it is distinct...
_NEARLY_ALL = 0.9
# ...or if it has more values than a list of categories would, and each has only a few rows.
_MANY_CATEGORIES = 1000
_FEW_ROWS_PER_TEXT = 4
# A column such as `patient_id` has up to this many rows to a value, and `ward_id` has more.
_MOST_ROWS_PER_ID = 50
# These also end the names of counts, such as "copy number", so all their values must differ too.
_SERIAL_NAME = re.compile(r"[\W_](number|num|no|key)\.?$", re.IGNORECASE)


class TrainingRows:
    """Every site's training rows, end to end."""

    def __init__(self, holdings: Holdings) -> None:
        by_site = [site.train for site in holdings.sites]
        sizes = np.array([len(rows) for rows in by_site])
        self.site_count = len(by_site)
        self.source = np.concatenate([rows.source for rows in by_site])
        self.site = np.repeat(np.arange(self.site_count), sizes)
        self._starts = np.cumsum(sizes) - sizes
        self.unit: np.ndarray | None = None  # numbered so that no two sites share a code
        if any(rows.unit is not None for rows in by_site):
            units = [np.arange(len(rows)) if rows.unit is None else rows.unit for rows in by_site]
            unit_counts = np.array([codes.max() + 1 for codes in units])
            first_codes = np.cumsum(unit_counts) - unit_counts
            self.unit = np.concatenate(units) + first_codes[self.site]

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many marked rows each site has."""
        return np.add.reduceat(marked, self._starts, dtype=np.int64)

    def span(self, values: np.ndarray) -> np.ndarray:
        """Each site's highest value less its lowest, ignoring NaN."""
        return np.fmax.reduceat(values, self._starts) - np.fmin.reduceat(values, self._starts)


class TrainingColumn:
    """One column's training cells. Its counts and verdicts have an entry for each site."""

    def __init__(self, column: pl.Series, rows: TrainingRows) -> None:
        self._column = column
        self._rows = rows
        self.texts = np.zeros(rows.site_count, np.int64)
        self.dates = 0  # over all sites
        if column.dtype.is_numeric():
            values = cells.numbers(column)[rows.source]
        else:
            distinct, keys = self.categories, self.categories.keys
            values = distinct.for_rows(cells.numbers(keys), missing=np.nan)
            self.texts = rows.count(distinct.for_rows(cells.is_text(keys), missing=False))
            self.dates = int(distinct.holds(keys.filter(keys.str.contains(DATE))).sum())
        is_number = ~np.isnan(values)
        self.sorted_numbers = np.sort(values[is_number])  # over all sites
        self.numbers = rows.count(is_number)
        self.fractions = rows.count(is_number & (values != np.floor(values)))
        self.filled = self.numbers + self.texts
        self.is_all_numbers = (self.numbers >= _FEWEST_CELLS) & (self.texts == 0)
        self.is_all_text = (self.texts >= _FEWEST_CELLS) & (self.numbers == 0)
        self.is_identifier = self._find_identifiers(values)

    @cached_property
    def categories(self) -> cells.Categories:
        return cells.categories(self._column.gather(self._rows.source))

    def common_keys(self, floor: int, *, is_declared_categorical: bool) -> list[str]:
        """The values that `floor` rows, or units, of some one site hold.

        A site where the column is an identifier names none, unless the user declared it categories.
        """
        rows, codes = self._rows, self.categories.codes
        is_counted = codes >= 0
        if not is_declared_categorical:
            is_counted &= ~self.is_identifier[rows.site]
        counted = np.flatnonzero(is_counted)
        if rows.unit is not None:
            # One row for each value of each unit.
            _, first = np.unique(self._pairs(rows.unit, counted), return_index=True)
            counted = counted[first]
        pairs, holders = np.unique(self._pairs(rows.site, counted), return_counts=True)
        common_codes = np.unique(pairs[holders >= floor] % self._code_count)
        return self.categories.keys.gather(common_codes).to_list()

    @property
    def _code_count(self) -> int:
        return max(len(self.categories.keys), 1)

    def _pairs(self, owner: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For these rows, one number that stands for both the site, or unit, and the value."""
        pairs: np.ndarray = owner[rows] * self._code_count + self.categories.codes[rows]
        return pairs

    def _find_identifiers(self, values: np.ndarray) -> np.ndarray:
        """The sites at which the column names rows or people, and does not describe them."""
        filled = self.filled
        is_text = self.texts > self.numbers
        is_identifier: np.ndarray = ~is_text & self._counts_rows(values)
        has_id_name = named_like_identifier(self._column.name)
        has_serial_name = bool(_SERIAL_NAME.search(self._column.name))
        # Counting distinct values is slow, so a plain column of numbers is spared it.
        if has_id_name or has_serial_name or is_text.any():
            distinct = self._distinct_values()
            many = np.maximum(_MANY_CATEGORIES, filled / _FEW_ROWS_PER_TEXT)
            is_identifier |= is_text & ((distinct > _NEARLY_ALL * filled) | (distinct > many))
            if has_id_name:
                is_identifier |= distinct >= np.maximum(_FEWEST_CELLS, filled / _MOST_ROWS_PER_ID)
            if has_serial_name:
                is_identifier |= distinct == filled
        is_measurement = ~is_text & (self.fractions > 0)
        is_identifier &= (filled >= _FEWEST_CELLS) & ~is_measurement
        return is_identifier

    def _counts_rows(self, values: np.ndarray) -> np.ndarray:
        """The sites at which the numbers rise with every row, and leave few gaps."""
        rows = self._rows
        same_site = rows.site[1:] == rows.site[:-1]
        rises = np.append(False, same_site & (values[1:] > values[:-1]))
        is_counter: np.ndarray = rows.count(rises) == self.filled - 1
        is_counter &= rows.span(values) <= _COUNTER_SPAN_PER_ROW * self.filled
        return is_counter

    def _distinct_values(self) -> np.ndarray:
        """How many different values each site has."""
        pairs = np.unique(self._pairs(self._rows.site, self.categories.codes >= 0))
        return np.bincount(pairs // self._code_count, minlength=self._rows.site_count)
