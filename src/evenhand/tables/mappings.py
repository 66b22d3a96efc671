"""From a site's own names, marks, codes and units to those that the federation agreed on."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Reading, Value
from evenhand.config.names import entry_for, name_key
from evenhand.tables import cells

# How near to 1/24 a factor must be to stand for it. Six digits, as in 0.0416667, are enough.
_FRACTION_TOLERANCE = 5e-6


class SiteReadings(NamedTuple):
    """Of a table that several sites share."""

    site_column: str
    readings: Mapping[str, Reading]  # by site; any other site takes the table's


class ColumnMapping(NamedTuple):
    """What `recode` and then `scale` do to one column."""

    codes: tuple[tuple[str, str], ...] = ()  # each code as written, and the text that replaces it
    factor: float = 1.0

    @classmethod
    def of(cls, reading: Reading, agreed_name: str) -> "ColumnMapping":
        codes = entry_for(agreed_name, reading.recode) or {}
        return cls(
            tuple((code, _as_text(value)) for code, value in codes.items()),
            entry_for(agreed_name, reading.scale) or 1.0,
        )

    @property
    def replacements(self) -> dict[str, str]:
        """The new text for each code's key. The key of a missing cell is empty."""
        keys = cells.value_keys(code for code, _ in self.codes)
        return dict(zip(keys, (text for _, text in self.codes), strict=True))

    @property
    def divisor(self) -> float | None:
        """24 for the factor 0.0416667. Dividing by it makes 48 hours exactly 2 days."""
        inverse = 1 / self.factor
        whole = float(np.rint(inverse))
        is_near = abs(inverse - whole) <= _FRACTION_TOLERANCE * abs(inverse)
        return whole if is_near and abs(whole) > 1 else None

    def scaled(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            divisor = self.divisor
            return np.asarray(numbers / divisor if divisor else numbers * self.factor)

    def apply(self, column: pl.Series, codes_found: set[str] | None = None) -> pl.Series:
        """Adds to `codes_found` the keys of the codes that some cell holds."""
        if self.codes:
            column = self._recoded(column, set() if codes_found is None else codes_found)
        if self.factor == 1:
            return column
        numbers = pl.Series(column.name, self.scaled(cells.numbers(column)), nan_to_null=True)
        is_text = cells.unreadable(column)
        if not is_text.any():
            return numbers
        # Text stays, so that it is reported as text and does not pass for a blank.
        return column.zip_with(pl.Series(is_text), numbers.cast(pl.String))

    def _recoded(self, column: pl.Series, codes_found: set[str]) -> pl.Series:
        values, replacements = cells.categories(column), self.replacements
        position_of = {key: position for position, key in enumerate(replacements)}
        by_code = np.array([position_of.get(key, -1) for key in values.keys], np.int32)
        positions = values.for_rows(by_code, missing=position_of.get("", -1))
        is_listed = positions >= 0
        if not is_listed.any():
            return column
        keys = list(replacements)
        codes_found.update(keys[position] for position in np.unique(positions[is_listed]))
        texts = pl.Series(column.name, [text or None for text in replacements.values()], pl.String)
        replaced = texts.gather(np.maximum(positions, 0))
        return replaced.zip_with(pl.Series(is_listed), _written(column))


class TableMapper:
    """Maps one table, batch by batch."""

    def __init__(self, reading: Reading, by_site: SiteReadings | None = None) -> None:
        self._reading, self._by_site = reading, by_site
        self._site_readings = list(by_site.readings.values()) if by_site else []
        self._mapped_keys = {
            name_key(name)
            for each in (reading, *self._site_readings)
            for name in (*each.recode, *each.scale)
        }
        # For a column's key and a mapping of it, the keys of the codes that some row has held.
        self.codes_found: dict[tuple[str, ColumnMapping], set[str]] = defaultdict(set)

    def mapped(self, columns: Mapping[str, pl.Series], ignored: Collection[str]) -> pl.DataFrame:
        """`columns`, and the keys of those whose cells are `ignored`, go by their own names."""
        if not (self._reading.rename or self._mapped_keys):
            return pl.DataFrame(columns)
        renamed, to_map = {}, []
        for own, column in columns.items():
            if (agreed := self._reading.agreed_name(own)) is not None:
                key = name_key(agreed)
                renamed[key] = column.alias(" ".join(agreed.split()))
                if key in self._mapped_keys and name_key(own) not in ignored:
                    to_map.append(key)

        site_of_row = None
        if self._by_site and (site_key := name_key(self._by_site.site_column)) in renamed:
            if site_key in to_map:
                to_map.remove(site_key)
                renamed[site_key] = self._mapped_column(renamed[site_key], None)
            if to_map:
                site_of_row = cells.match(renamed[site_key], self._by_site.readings)
        for key in to_map:
            renamed[key] = self._mapped_column(renamed[key], site_of_row)
        return pl.DataFrame(list(renamed.values()))

    def _mapped_column(self, column: pl.Series, site_of_row: np.ndarray | None) -> pl.Series:
        readings = [self._reading]
        if site_of_row is not None:
            readings += self._site_readings
        # Sites that map a column alike go together, so thousands of them cost no more than one.
        number_of: dict[ColumnMapping, int] = {}
        numbers = [
            number_of.setdefault(ColumnMapping.of(reading, column.name), len(number_of))
            for reading in readings
        ]
        if site_of_row is None or len(number_of) == 1:
            return self._applied(next(iter(number_of)), column)

        mapping_of_row = np.array(numbers)[site_of_row + 1]
        order = np.argsort(mapping_of_row, kind="stable")
        ends = np.cumsum(np.bincount(mapping_of_row, minlength=len(number_of)))
        pieces = [
            self._applied(mapping, column.gather(rows))
            for mapping, rows in zip(number_of, np.split(order, ends[:-1]), strict=True)
        ]
        if len({piece.dtype for piece in pieces}) > 1:
            pieces = list(map(_written, pieces))
        return pl.concat(pieces).gather(np.argsort(order))

    def _applied(self, mapping: ColumnMapping, column: pl.Series) -> pl.Series:
        return mapping.apply(column, self.codes_found[name_key(column.name), mapping])


def blanked(column: pl.Series, marks: tuple[Value, ...]) -> pl.Series:
    """Empties the cells that equal a mark: numbers by their value, and text by its key."""
    keys = cells.value_keys(marks)
    numbers = cells.numbers(column)
    is_marked = np.isin(numbers, cells.numbers(pl.Series(keys)))
    text_rows = np.flatnonzero(np.isnan(numbers))
    if len(text_rows):
        is_marked[text_rows] = cells.categories(column.gather(text_rows)).holds(keys)
    return column.set(pl.Series(is_marked), None)


def _written(column: pl.Series) -> pl.Series:
    """As text that reads back as the same numbers."""
    return column.cast(pl.Float64 if column.dtype.is_float() else column.dtype).cast(pl.String)


def _as_text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
