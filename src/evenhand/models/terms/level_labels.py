"""What each level of a pair's column holds, in a few words: a range, or some categories."""

from collections.abc import Sequence

import numpy as np

from evenhand.encoding.features import CategoryFeature, CurveFeature, Feature
from evenhand.models.terms.base import MISSING_LABEL, OTHER_LABEL

# A level may hold thousands of categories. Past this many, the rest are only counted.
_CATEGORIES_NAMED = 12


def level_labels(feature: Feature, levels: np.ndarray) -> list[str]:
    """`levels` has the level of each of the feature's slots."""
    slots_by_level = [np.flatnonzero(levels == level) for level in range(levels.max() + 1)]
    if isinstance(feature, CategoryFeature):
        names = (*feature.categories, OTHER_LABEL, MISSING_LABEL)
        return [_categories([names[slot] for slot in slots]) for slots in slots_by_level]
    assert isinstance(feature, CurveFeature)
    runs = slots_by_level[:-1]
    is_count = feature.knots[0] % 1 == 0 and (np.diff(feature.knots) == 1).all()
    describe = _whole_numbers if is_count else _range
    ranges = [describe(feature.knots, run[0], run[-1]) if len(run) else "" for run in runs]
    return [*ranges, MISSING_LABEL]


def _categories(names: Sequence[str]) -> str:
    named, others = ", ".join(names[:_CATEGORIES_NAMED]), len(names) - _CATEGORIES_NAMED
    return f"{named} and {others:,} more" if others > 0 else named


def _range(knots: Sequence[float], first: int, last: int) -> str:
    """The numbers nearest to a run of knots. One that lies halfway goes with the lower knot."""
    low = _number((knots[first - 1] + knots[first]) / 2) if first else None
    high = _number((knots[last] + knots[last + 1]) / 2) if last + 1 < len(knots) else None
    if low and high:
        return f"{low} to {high}"
    if low:
        return f"over {low}"
    return f"up to {high}" if high else "any number"


def _whole_numbers(knots: Sequence[float], first: int, last: int) -> str:
    """Where every whole number has a knot, "2 to 4" says more than "1.5 to 4.5"."""
    low, high = _number(knots[first]), _number(knots[last])
    if last + 1 == len(knots) and knots != (0, 1):
        return f"{low} or more"
    if first == 0 and knots[0] != 0:
        return f"up to {high}"
    return low if first == last else f"{low} to {high}"


def _number(value: float) -> str:
    """Knots are round, so this loses nothing but the error of halving their sum."""
    separator = "," if abs(value) >= 10_000 else ""  # A year has none.
    return f"{value:{separator}.12g}"
