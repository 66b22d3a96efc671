"""Reads a site's `weight` column."""

import numpy as np
import polars as pl

from evenhand.config.names import counted, listed, quoted
from evenhand.errors import EvenhandError
from evenhand.tables import cells

WEIGHT_OF_ZERO = "a `weight` of 0"
# Weights that leave a site less than this share of its rows' worth are probably a mistake.
_LEAST_USUAL_EFFICIENCY = 0.1


def read_weights(column: pl.Series, where: str) -> np.ndarray:
    """Refuses anything but a number of 0 or more in every cell."""
    weight, names_it = cells.numbers(column), f"{where}: `weight` names {quoted(column.name)}"
    if (is_text := cells.unreadable(column)).any():
        texts = cells.categories(column.filter(is_text)).spellings
        raise EvenhandError(f"{names_it}, which holds {listed(texts)}. Write numbers there.")
    if blank := int((~np.isfinite(weight)).sum()):
        raise EvenhandError(
            f"{names_it}, which has no number in {counted(blank, 'row')}. Give each row a weight: "
            "1 counts it as usual, and 0 sets it aside."
        )
    if negative := int((weight < 0).sum()):
        raise EvenhandError(
            f"{names_it}, which is below 0 in {counted(negative, 'row')} (down to "
            f"{weight.min():g}). A weight must be 0 or more."
        )
    return weight


def relative(weight: np.ndarray) -> np.ndarray:
    """With a mean of 1, since only the ratios within a site matter."""
    if not len(weight):
        return weight
    at_most_one = weight / weight.max()  # so that the sum cannot overflow
    scaled: np.ndarray = at_most_one / at_most_one.mean()
    return scaled


def effective_rows(weight: np.ndarray) -> np.ndarray:
    """Kish's (Σw)² / Σw² along the last axis: as many equal rows would be as informative."""
    rows: np.ndarray = weight.sum(axis=-1) ** 2 / np.maximum(np.vecdot(weight, weight), 1e-300)
    return rows


def about_uneven_weights(name: str, weight: np.ndarray) -> list[str]:
    worth = float(effective_rows(weight))
    if worth >= _LEAST_USUAL_EFFICIENCY * len(weight):
        return []
    return [
        f"The weights in {quoted(name)} are so uneven that {counted(len(weight), 'row')} are worth "
        f"about {worth:,.0f}, and one row has {weight.max() / weight.sum():.1%} of all the weight. "
        "Check the column, or cap its largest values."
    ]
