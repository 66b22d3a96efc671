"""The tightest tolerance that some rows could show as met, told before any model exists."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.fairness.counts import rates, rows_in
from evenhand.fairness.definitions import PRECISION, SHARE_SELECTED, Definition, Rate
from evenhand.fairness.guarantee import RATE_LIMITS
from evenhand.fairness.tally import Tally, no_incomplete_rows
from evenhand.fairness.verdicts import estimate

# Nothing is known of a model's errors yet. This odds ratio of decision and label is that of a
# score with an AUC of about 0.8.
_TYPICAL_ODDS_RATIO = 7.0


def tightest_tolerance(
    definition: Definition, everyone: Sequence[Tally], favourable: float, selected: float
) -> float | None:
    """The interval's unfair end if all groups had the same rates, or None if none could be met.

    `everyone` counts the judging rows as if all were selected. `favourable` is the share of labels
    that are, and `selected` the share that a model is expected to select.
    """
    expected = _typical_confusion(*np.clip([favourable, selected], *RATE_LIMITS))
    return _tightest(definition, everyone, expected)


def tightest_with_classes(
    definition: Definition, everyone: Sequence[Tally], shares: np.ndarray
) -> float | None:
    """The same for a model that gives each class as often as the labels have it: by `shares`."""
    shares = np.clip(shares, *RATE_LIMITS)
    right = np.array([_typical_confusion(share, share)[1, 1] for share in shares])
    # A class's errors go to the others by their shares.
    others = shares * (1 - np.eye(len(shares)))
    wrong = others * ((shares - right) / others.sum(axis=1))[:, None]
    return _tightest(definition, everyone, np.diag(right) + wrong)


def _tightest(
    definition: Definition, everyone: Sequence[Tally], expected: np.ndarray
) -> float | None:
    tallies = [_at_rate(rate, one, expected) for one in everyone for rate in definition.rates]
    found = estimate(replace(definition, rates=(SHARE_SELECTED,)), tallies)
    return found.worst if found.comparisons and not found.partial else None


def _typical_confusion(favourable: float, selected: float) -> np.ndarray:
    """The table of shares with these margins and the typical odds ratio (Plackett 1965)."""
    odds = _TYPICAL_ODDS_RATIO
    s = 1 + (odds - 1) * (favourable + selected)
    both = (s - np.sqrt(s**2 - 4 * odds * (odds - 1) * favourable * selected)) / (2 * (odds - 1))
    return np.array(
        [[1 - favourable - selected + both, selected - both], [favourable - both, both]]
    )


def _at_rate(rate: Rate, everyone: Tally, expected: np.ndarray) -> Tally:
    """A tally whose share selected stands for `rate`, and is as expected in every group."""
    value = float(rates(rate, expected))
    in_rate = rows_in(SHARE_SELECTED.numerator, expected) if rate == PRECISION else 1.0
    per_row = in_rate * np.array([[1 - value, value], [0, 0]])
    counts = rows_in(rate.denominator, everyone.counts)[:, None, None] * per_row
    incomplete = None
    if everyone.incomplete is not None:
        ungrouped = rows_in(rate.denominator, everyone.incomplete[-1, :-1, :-1])
        incomplete = no_incomplete_rows(len(counts)).astype(np.float64)
        incomplete[-1, :2, :2] = ungrouped * per_row
    sizes = {SHARE_SELECTED.name: everyone.sizes(rate) * in_rate}
    return Tally(everyone.name, everyone.groups, counts, sizes, incomplete, everyone.single_valued)
