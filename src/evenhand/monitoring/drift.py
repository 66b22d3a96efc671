"""Whether new rows fall into a column's bins as the reference's did.

The evidence is the mean of several tests', each the best for one kind of change: any change at all,
one bin against the rest, and for numbers a change of level and a change of spread.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from evenhand.monitoring.bins import RANGES
from evenhand.monitoring.reference import Counts
from evenhand.monitoring.sequential import (
    g_terms,
    joint_rows,
    log_evidence,
    mean_evidence,
    rate_evidence,
)

# Among many categories, those that would have fewer rows than this count as one.
_FEWEST_EXPECTED = 5
# A range's place among the reference's numbers is kept this far from either end.
_OUTERMOST_RANK = 0.01


@dataclass(frozen=True)
class Expected:
    """The reference for one column, or for the score."""

    names: list[str]  # of the bins
    counts: Counts
    ordered: int = 0  # so many of the first bins are ranges of numbers
    tails: dict[str, slice] = field(default_factory=dict)  # runs of those ranges, by name
    # By bin, how many more rows the reference may stand for. New rows get the benefit of that.
    doubtful: np.ndarray | float = 0.0


class Shift(NamedTuple):
    """Each field has an entry for each window."""

    log_evidence: np.ndarray
    psi: np.ndarray  # the population stability index
    psi_by_chance: np.ndarray  # its mean if nothing had changed


class _Sample(NamedTuple):
    shares: np.ndarray  # [window, bin]
    size: np.ndarray  # [window, 1]: how many independent rows it is worth


def shift(expected: Expected, found: Counts) -> Shift:
    """`found` is [window, bin]."""
    before = expected.counts
    new = _sample(found.rows, found.design_effect[:, None])
    credited = np.clip(new.shares * before.rows.sum(), before.rows, before.rows + expected.doubtful)
    old = _sample(credited, before.design_effect)
    clustering = np.maximum(_clustering(found), _clustering(before))

    by_bin = rate_evidence(new.shares, new.size / clustering, old.shares, old.size / clustering)
    whole, psi, by_chance = _overall(new, old, clustering)
    tests = [whole, mean_evidence(by_bin.T)]
    if expected.ordered:
        ranges = slice(expected.ordered)
        level = _normal_scores(before.rows[ranges])
        numbers = _within(new, ranges), _within(old, ranges)
        tests += [_mean_shift(*numbers, one, clustering[:, ranges]) for one in (level, level**2)]
    return Shift(mean_evidence(tests), psi, by_chance)


def psi_terms(shares: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each bin's part of the PSI. A bin must be empty in both or in neither."""
    tiny = np.finfo(np.float32).tiny
    return np.asarray((shares - reference) * np.log((shares + tiny) / (reference + tiny)))


def _sample(rows: np.ndarray, design_effect: np.ndarray) -> _Sample:
    total = rows.sum(axis=1, keepdims=True)
    return _Sample(rows / np.maximum(total, 1), total / design_effect)


def _within(sample: _Sample, bins: slice) -> _Sample:
    share = sample.shares[:, bins].sum(axis=1, keepdims=True)
    return _Sample(sample.shares[:, bins] / np.where(share > 0, share, 1), sample.size * share)


def _clustering(counts: Counts) -> np.ndarray:
    """By bin, how far its variance may exceed Kish's, because its rows are of the larger units."""
    rows, unit_rows = (array.sum(axis=-1, keepdims=True) for array in counts)
    share = counts.rows / np.maximum(rows, 1)
    inside = counts.unit_rows / np.maximum(counts.rows, 1)
    outside = (unit_rows - counts.unit_rows) / np.maximum(rows - counts.rows, 1)
    design_effect = (1 - share) * inside + share * outside
    return np.asarray(np.maximum(design_effect / counts.design_effect[..., None], 1))


def _overall(new: _Sample, old: _Sample, clustering: np.ndarray) -> Shift:
    is_used = new.shares + old.shares > 0
    # Rao and Scott's correction.
    inflation = np.maximum((clustering * is_used).sum(axis=1) / is_used.sum(axis=1).clip(1), 1)
    if new.shares.shape[1] > RANGES + 2:
        new, old = _with_rare_together(new, old)
    freedom = np.maximum(np.count_nonzero(new.shares + old.shares, axis=1) - 1, 0)
    g = g_terms(new.shares, new.size, old.shares, old.size).sum(axis=1) / inflation
    rows = joint_rows(new.size, old.size)[:, 0] / inflation
    psi = psi_terms(_without_zeros(new, old), _without_zeros(old, new)).sum(axis=1)
    return Shift(log_evidence(g, rows, freedom), psi, freedom / np.maximum(rows, 1e-12))


def _with_rare_together(new: _Sample, old: _Sample) -> tuple[_Sample, _Sample]:
    """Rare is judged on both samples together. On the reference alone, it would pick its luck."""
    pooled = (new.shares * new.size + old.shares * old.size) / (new.size + old.size)
    is_rare = pooled * np.minimum(new.size, old.size) < _FEWEST_EXPECTED
    is_rare[:, -2:] = False  # unknown categories, and blanks

    def merged(sample: _Sample) -> _Sample:
        together = (sample.shares * is_rare).sum(axis=1)
        return sample._replace(shares=np.column_stack([sample.shares * ~is_rare, together]))

    return merged(new), merged(old)


def _without_zeros(sample: _Sample, other: _Sample) -> np.ndarray:
    """An empty bin counts as half a row, or as the other's share if that is less."""
    half_a_row = np.minimum(0.5 / np.maximum(sample.size, 1), other.shares)
    return np.where(sample.shares > 0, sample.shares, half_a_row)


def _normal_scores(rows: np.ndarray) -> np.ndarray:
    ranks = (np.cumsum(rows) - rows / 2) / max(rows.sum(), 1)
    return np.asarray(ndtri(ranks.clip(_OUTERMOST_RANK, 1 - _OUTERMOST_RANK)))


def _mean_shift(
    new: _Sample, old: _Sample, scores: np.ndarray, clustering: np.ndarray
) -> np.ndarray:
    """Takes the larger of the pooled variance and Welch's. Skew misleads each, but not both."""

    def variance(shares: np.ndarray) -> np.ndarray:
        apart = scores - (shares @ scores)[:, None]
        return np.asarray((shares * clustering * apart**2).sum(axis=1))

    total = np.maximum(new.size + old.size, 1e-12)
    new_part, old_part = new.size / total, old.size / total
    pooled = variance(new.shares * new_part + old.shares * old_part)
    welch = variance(new.shares) * old_part[:, 0] + variance(old.shares) * new_part[:, 0]
    rows = joint_rows(new.size, old.size)[:, 0]
    difference = (new.shares - old.shares) @ scores
    chi_square = rows * difference**2 / np.maximum(np.maximum(pooled, welch), 1e-12)
    # One contrast cannot show more than the whole table. It would seem to, with a handful of rows.
    whole = g_terms(new.shares, new.size, old.shares, old.size).sum(axis=1)
    return log_evidence(np.minimum(chi_square, whole), rows)
