"""The rows that their own site's `exclude` leaves out."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Federation, Value
from evenhand.config.names import name_key, quoted
from evenhand.dataset.sources import Sources
from evenhand.tables import cells


class Exclusions(NamedTuple):
    is_excluded: np.ndarray  # for each row of the stacked table
    warnings: list[str]


def excluded_rows(column: pl.Series, values: tuple[Value, ...]) -> np.ndarray:
    """Which rows of a later table hold one of the values that `exclude` lists for the column.

    That table may write a truth value another way than the training rows did.
    """
    return cells.categories(cells.respelled(column, cells.value_keys(values))).matches(values)


def find_exclusions(federation: Federation, sources: Sources) -> Exclusions:
    warnings = []

    @cache
    def categories(column: str) -> cells.Categories:
        return cells.categories(sources.column(column))

    @cache
    def matching_rows(column: str, values: tuple[Value, ...]) -> np.ndarray:
        for value, key in zip(values, cells.value_keys(values), strict=True):
            if key and key not in categories(column).keys:
                warnings.append(
                    f"`exclude` names {quoted(value)}, but no row of {quoted(column)} holds it."
                )
        return categories(column).matches(values)

    is_excluded, label = np.zeros(sources.table.height, bool), name_key(federation.label)
    for source in sources.sites:
        for column, values in federation.site(source.name).exclude.items():
            # Unlabelled rows may lack the column, and their label is never read.
            readable = source.unlabelled.columns.keys() - {label} if source.unlabelled else ()
            rows = source.rows if name_key(column) in readable else source.labelled_rows
            is_excluded[rows] |= matching_rows(column, values)[rows]
    return Exclusions(is_excluded, warnings)
