"""A first `[dictionary]`: wide enough for next year's rows, and telling of no one person."""

import math
from typing import Any

import numpy as np
import polars as pl

from evenhand.config.names import are_near
from evenhand.encoding.features import CategoryFeature, Encoding, Feature
from evenhand.tables import cells

_MOST_VALUES = 20
# A range reaches this many times as far from the median as the furthest number does.
_REACH = 2
# It reaches further where new rows are likely to: from few rows, or with a long tail.
_FEW_ROWS, _REACH_FROM_FEW_ROWS = 300, 3
_LONG_TAIL, _REACH_OF_A_LONG_TAIL = 4, 8
_TAIL_QUANTILE = 0.9
# Its ends are multiples of the largest power of ten that fits into it this many times.
_FEWEST_STEPS = 3


def draft_dictionary(table: pl.DataFrame, encoding: Encoding) -> dict[str, dict[str, Any]]:
    """An entry for each feature. `table` holds every site's rows, the held-out ones too."""
    features = {feature.name: feature for feature in encoding.features}
    entries = {}
    for column in table:
        if column.name in features:
            entries[column.name] = _entry(column, features[column.name])
        elif any(are_near(column.name, name) for name in features):
            entries[column.name] = {}  # Unlisted, it could pass for that feature, misnamed.
    return entries


def _entry(column: pl.Series, feature: Feature) -> dict[str, Any]:
    if isinstance(feature, CategoryFeature):
        found = cells.categories(column)
        # The encoding knows only the values that pass the privacy floor.
        are_common = len(found.keys) <= _MOST_VALUES and set(found.keys) <= {*feature.categories}
        return {"values": found.spellings.to_list()} if are_common else {}
    numbers = cells.numbers(column)
    if cells.unreadable(column).any() or not (ends := _range(numbers[~np.isnan(numbers)])):
        return {}
    return {"range": ends}


def _range(numbers: np.ndarray) -> list[float] | None:
    """Numbers that were never negative are taken to stay so."""
    if np.isin(numbers, (0, 1)).all():
        return [0, 1]
    with np.errstate(all="ignore"):
        low, high = -_beyond(-numbers), _beyond(numbers)
    if numbers.min() >= 0:
        low = max(low, 0)
    if not 1e-12 < high - low < 1e15:
        return None
    digits = -math.floor(math.log10((high - low) / _FEWEST_STEPS))
    step = 10.0**-digits
    ends = (
        round(math.floor(low / step) * step, digits),
        round(math.ceil(high / step) * step, digits),
    )
    return [int(end) if digits <= 0 and abs(end) < 2**53 else end for end in ends]


def _beyond(numbers: np.ndarray) -> float:
    """A number that is well above all of these."""
    median, tail = np.quantile(numbers, [0.5, _TAIL_QUANTILE])
    furthest = max(numbers.max() - median, np.ptp(numbers) / 10)
    reach = _REACH_FROM_FEW_ROWS if len(numbers) < _FEW_ROWS else _REACH
    if numbers.max() - median > _LONG_TAIL * (tail - median):
        # A grade, such as months overdue, has an end. A count that is mostly 0 has none.
        is_grade = len(np.unique(numbers)) <= _MOST_VALUES and numbers.min() < median
        reach = _REACH + 1 if is_grade else _REACH_OF_A_LONG_TAIL
    return float(max(median + reach * furthest, numbers.max() + furthest))
