"""How far inside its tolerance a site aims, under `aim = "new-rows"`."""

from collections.abc import Iterable

import numpy as np

# The normal quantile of 0.96, in standard errors of the gap.
ERRORS_INSIDE = 1.75
# To be shown, the gap on the judging rows must lie this many of its standard errors inside,
_ERRORS_OF_A_VERDICT = 1.96
# and this many more of both sets of rows together make that happen nine times in ten.
_ERRORS_OF_LUCK = 1.28
# A point of gap may cost two points of accuracy, or as much at another operating point.
HIGHEST_PRICE = 1.0

OUT_OF_REACH = (
    "To aim inside the tolerance would have cost too much accuracy, so the model meets it on the "
    "training rows only. The gap among new people may well be past it."
)


def rate_variance(rates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By Laplace's rule, so that none is 0."""
    smoothed = (rates.clip(0, 1) * rows + 1) / (rows + 2)
    variance: np.ndarray = smoothed * (1 - smoothed) / rows
    return variance


def margin_to_show(error: np.ndarray, judging_ratio: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The margin that makes `met` likely, or 0 where not even a gap of 0 could be shown.

    `error` is the gap's on the rows that steer. `judging_ratio` is that on the rows that will
    judge over it, or 0 where no unlabelled rows will.
    """
    of_verdict = _ERRORS_OF_A_VERDICT * judging_ratio * error
    margin = of_verdict + _ERRORS_OF_LUCK * np.hypot(1, judging_ratio) * error
    return np.where((judging_ratio > 0) & (of_verdict < room), margin, 0)


def too_tight(definitions: Iterable[str]) -> str:
    return (
        f"The tolerance of {' and '.join(sorted(definitions))} is too tight for this site's rows "
        "to make it likely among new people, so the model aims at no gap. More rows or a looser "
        "tolerance would help."
    )
