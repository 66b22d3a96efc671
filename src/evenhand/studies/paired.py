"""Intervals for how much one model improves on another, when both decide the same rows.

Every figure here is built from rates, r = Σ w·part / Σ w·whole over rows of weight w. To first
order a row moves r by w (part − r·whole) / Σ w·whole. Summed within units, those influences give
the covariance of any rates, of one model or of two, so the rows on which they agree cancel out.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from evenhand.dataset.holdings import Rows
from evenhand.fairness.counts import divide, is_among
from evenhand.fairness.definitions import Definition

Interval = tuple[float | None, float | None]

_BLOCK = 2_000


class Counted(NamedTuple):
    """What each row adds to a rate's numerator and to its denominator."""

    part: np.ndarray
    whole: np.ndarray


class _Rates(NamedTuple):
    value: np.ndarray  # NaN where no row counts
    influence: sparse.csr_array  # [unit, rate]
    # The variance that one more row would bring. Without it, models that agree on a few rows, or a
    # small group that is all decided alike, would seem to be known exactly.
    floor: np.ndarray


class _Contrasts(NamedTuple):
    """How unfair each ordered pair of groups is. The largest is a model's gap, or 1 − its ratio."""

    value: np.ndarray  # NaN where it is undefined
    gradient: sparse.csr_array  # [contrast, rate]


def difference_interval(rows: Rows, first: Counted, second: Counted, tail: float) -> Interval:
    """For the first rate minus the second. Each end is wrong with the chance `tail`."""
    everyone = np.zeros(len(rows), int)
    rates = [_rates(rows, counted, everyone, 1) for counted in (first, second)]
    difference = float(rates[0].value[0] - rates[1].value[0])
    if np.isnan(difference):
        return None, None
    sign = np.array([1.0, -1.0])
    margin = float(-ndtri(tail) * np.sqrt(sign @ _covariance(rates) @ sign))
    return difference - margin, difference + margin


def fairness_interval(
    definition: Definition,
    rows: Rows,
    favourable: np.ndarray,
    selected: tuple[np.ndarray, np.ndarray],
    tail: float,
) -> Interval:
    """For how much fairer the second of two models is than the first, by their `selected` rows."""

    def rates_of(selected: np.ndarray) -> Iterator[_Rates]:
        for rate, grouping in itertools.product(definition.rates, rows.groupings):
            part, whole = (
                is_among(e, favourable, selected) for e in (rate.numerator, rate.denominator)
            )
            yield _rates(rows, Counted(part, whole), grouping.codes, len(grouping.groups))

    of_first, of_second = (list(rates_of(one)) for one in selected)
    covariance = _covariance([*of_first, *of_second])
    size = len(covariance)
    first = _contrasts(of_first, definition.is_ratio, 0, size)
    second = _contrasts(of_second, definition.is_ratio, size // 2, size)
    if np.isnan(first.value).all() or np.isnan(second.value).all():
        return None, None
    low, high = _lead(first, second, covariance, tail), -_lead(second, first, covariance, tail)
    return max(low, -1.0), min(high, 1.0)


def _lead(ours: _Contrasts, theirs: _Contrasts, covariance: np.ndarray, tail: float) -> float:
    """A lower bound on the largest of `ours` minus the largest of `theirs`.

    Any of theirs may be the largest, so each must be led: by our own contrast of the same groups,
    or by our largest. The rows pick between those, so the error is divided among all of ours.
    """
    quantile = -ndtri(tail / np.count_nonzero(~np.isnan(ours.value)))

    def bounds(rivals: np.ndarray) -> np.ndarray:
        gradient = ours.gradient[rivals] - theirs.gradient
        # A block at a time, since 200 groups make 39,800 contrasts.
        blocks = (gradient[first : first + _BLOCK] for first in range(0, len(rivals), _BLOCK))
        variances = np.concatenate(
            [each.multiply(each @ covariance).sum(axis=1) for each in blocks]
        )
        lowest: np.ndarray = ours.value[rivals] - theirs.value - quantile * np.sqrt(variances)
        return lowest

    same = np.arange(len(ours.value))
    largest = np.full_like(same, np.nanargmax(ours.value))
    return float(np.nanmin(np.fmax(bounds(same), bounds(largest))))


def _rates(rows: Rows, counted: Counted, group: np.ndarray, groups: int) -> _Rates:
    """One for each group. A row of group -1 counts in none."""
    unit = np.arange(len(rows)) if rows.unit is None else rows.unit
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    known = group >= 0
    group, weight = group[known], weight[known]
    part, whole = counted.part[known], counted.whole[known]
    total = np.bincount(group, weight * whole, groups)
    value = divide(np.bincount(group, weight * part, groups), total)
    moves = np.nan_to_num(divide(weight * (part - value[group] * whole), total[group]))
    influence = sparse.csr_array((moves, (unit[known], group)), (unit.max(initial=0) + 1, groups))
    floor = divide(np.bincount(group, weight**2 * whole, groups), total**2) ** 2
    return _Rates(value, influence, np.nan_to_num(floor))


def _covariance(rates: Sequence[_Rates]) -> np.ndarray:
    influence = sparse.hstack([each.influence for each in rates], format="csr")
    floors = np.diag(np.concatenate([each.floor for each in rates]))
    covariance: np.ndarray = (influence.T @ influence).toarray() + floors
    return covariance


def _contrasts(rates: Sequence[_Rates], is_ratio: bool, start: int, size: int) -> _Contrasts:
    """These rates begin at `start` among all `size` of them."""
    value = np.concatenate([each.value for each in rates])
    edges = np.cumsum([0, *(len(each.value) for each in rates)])
    ranges = itertools.starmap(range, itertools.pairwise(edges))
    pairs = [pair for groups in ranges for pair in itertools.permutations(groups, 2)]
    upper, lower = np.array(pairs, int).reshape(-1, 2).T
    if is_ratio:
        inverse = divide(np.ones(len(upper)), value[upper])
        apart, slopes = 1 - value[lower] * inverse, [value[lower] * inverse**2, -inverse]
    else:
        apart, slopes = value[upper] - value[lower], [np.ones(len(upper)), -np.ones(len(upper))]
    places = np.tile(np.arange(len(upper)), 2), start + np.concatenate([upper, lower])
    gradient = sparse.csr_array((np.nan_to_num(np.concatenate(slopes)), places), (len(upper), size))
    return _Contrasts(apart, gradient)
