"""Holds each site's cells, once they are mapped, to the dictionary's ranges and values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Federation, SiteSettings
from evenhand.config.dictionary import ColumnEntry
from evenhand.config.names import counted, entry_for, listed, name_key, quoted
from evenhand.dataset.site_sets import SiteSet
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.tables import cells
from evenhand.tables.mappings import ColumnMapping

# A factor is often rounded, as 0.0417 is, so a scaled value may pass an end by this share of it.
_SCALED_SLACK = 1e-3
_OTHERS_NAMED = 8


class _Breach(NamedTuple):
    site: str
    column: str
    where: str
    cells: pl.Series
    entry: ColumnEntry


def check_agreed_values(
    federation: Federation, sources: Sources, site_sets: Sequence[SiteSet], is_excluded: np.ndarray
) -> None:
    """Explains the first breach in full, and names the others."""
    breaches: list[_Breach] = []
    for name, entry in federation.dictionary.items():
        if entry.range or entry.values:
            for site_set in site_sets:
                _check_new_codes(name, entry, site_set)
            if name_key(name) in sources.spelling:
                breaches += _breaches(name, entry, sources.column(name), site_sets, is_excluded)
    if not breaches:
        return
    first, *others = sorted(breaches, key=lambda breach: breach.site)
    message = f"{first.where}: {_explanation(first, federation.site(first.site))}"
    if others:
        named = [f"{quoted(b.column)} at site {quoted(b.site)}" for b in others[:_OTHERS_NAMED]]
        more = f" and {len(others) - len(named):,} more" if len(others) > len(named) else ""
        message += f" Also outside the dictionary: {', '.join(named)}{more}."
    raise EvenhandError(message)


def _breaches(
    name: str,
    entry: ColumnEntry,
    column: pl.Series,
    site_sets: Sequence[SiteSet],
    is_excluded: np.ndarray,
) -> Iterator[_Breach]:
    readers = [site_set for site_set in site_sets if site_set.reads(name_key(name))]
    is_scaled = np.zeros(len(column), bool)
    for site_set in readers:
        is_scaled[site_set.rows] = entry_for(name, site_set.settings.scale) is not None
    is_faulty = _is_outside(column, entry, is_scaled) & ~is_excluded
    for site_set in readers:
        for culprit in site_set.culprits(is_faulty):
            yield _Breach(culprit.site, name, culprit.where, column[culprit.rows], entry)


def _is_outside(column: pl.Series, entry: ColumnEntry, is_scaled: np.ndarray | bool) -> np.ndarray:
    is_outside = np.zeros(len(column), bool)
    if entry.values:
        is_outside |= ~cells.categories(column).matches([*entry.values, ""])
    if entry.range:
        (low, high), numbers = entry.range, cells.numbers(column)
        slack = _SCALED_SLACK * is_scaled
        is_outside |= (numbers < low - slack * abs(low)) | (numbers > high + slack * abs(high))
        is_outside |= cells.unreadable(column)
    return is_outside


def _check_new_codes(name: str, entry: ColumnEntry, site_set: SiteSet) -> None:
    """Refuses a `recode` that leads outside the dictionary, even if no row takes that way yet."""
    if not (site_set.settings.recode and site_set.reads(name_key(name))):
        return
    mapping = ColumnMapping.of(site_set.settings, name)
    results = mapping.apply(pl.Series([code for code, _ in mapping.codes], dtype=pl.String))
    for position in np.flatnonzero(_is_outside(results, entry, mapping.factor != 1)):
        code, value = mapping.codes[position]
        allowed = (
            f"values are {listed(entry.values)}" if entry.values else f"range is {_span(entry)}"
        )
        raise EvenhandError(
            f"{site_set.where}: `recode` turns "
            f"{quoted(code)} of {quoted(name)} into {quoted(value)}, but the dictionary's "
            f"{allowed}. Correct the `recode`, or the dictionary."
        )


def _explanation(breach: _Breach, settings: SiteSettings) -> str:
    entry, column = breach.entry, quoted(breach.column)
    if name_key(own := settings.own_name(breach.column)) != name_key(breach.column):
        column += f" (here {quoted(own)})"
    if entry.values:
        found = cells.categories(breach.cells).without_keys(cells.value_keys(entry.values))
        if len(found.keys):
            rows = counted(int((found.codes >= 0).sum()), "row")
            return (
                f"{column} holds {listed(found.spellings)} ({rows}), but the dictionary's values "
                f"are {listed(entry.values)}. Translate with `recode`, list marks for no value "
                "under `missing`, leave the rows out with `exclude`, or add to the dictionary."
            )
    is_text = cells.unreadable(breach.cells)
    if is_text.any():
        texts = cells.categories(breach.cells.filter(is_text)).spellings
        return (
            f"{column} holds the text {listed(texts)} ({counted(int(is_text.sum()), 'row')}), but "
            f"the dictionary's range is {_span(entry)}. Give such text a number with `recode`, "
            "list it under `missing`, or leave the rows out with `exclude`."
        )
    numbers = cells.numbers(breach.cells)
    least, greatest = f"{numbers.min():.15g}", f"{numbers.max():.15g}"
    held = least if least == greatest else f"values from {least} to {greatest}"
    factor = entry_for(breach.column, settings.scale)
    scaled = "" if factor is None else f", once multiplied by {factor:g}"
    return (
        f"{column} holds {held} ({counted(len(numbers), 'row')}{scaled}), outside the dictionary's "
        f"range of {_span(entry)}. Convert other units with `scale`, list marks for no value under "
        "`missing`, leave the rows out with `exclude`, or widen the range."
    )


def _span(entry: ColumnEntry) -> str:
    span = " to ".join(f"{end:.15g}" for end in entry.range or ())
    return f"{span} ({quoted(entry.measured_in)})" if entry.measured_in else span
