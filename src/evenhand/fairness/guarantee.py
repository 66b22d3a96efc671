"""Guarantees: train with a margin, then test the one candidate on rows kept for that alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import ndtri

from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import Definition
from evenhand.fairness.intervals import pair_bounds
from evenhand.fairness.verdicts import Estimate

# The normal quantile of 0.9: where there is room for the whole margin, nine checks in ten pass.
_PASSING_Z = 1.28
# Hard decisions on finitely many rows cannot reach a gap of exactly 0.
_LEAST_SHARE_OF_TOLERANCE = 0.05
# A rate of 0.1 has this share of the standard error of a rate of 0.5.
_HOPEFUL_ERROR = 0.6
# A rate of 0 or 1 would make the variance of a ratio infinite or zero.
RATE_LIMITS = (0.01, 0.99)

Finding = Literal["passed", "no constraint", "too few rows", "not shown"]


@dataclass(frozen=True)
class Check:
    finding: Finding
    estimates: dict[str, Estimate]  # by constraint; `worst` is the bound that was tested
    # By failed constraint, how many times its rows would have given it a good chance, if known.
    shortfalls: dict[str, float] = field(default_factory=dict)


def training_tolerance(
    definition: Definition, tolerance: float, confidence: float, reserved_strata: np.ndarray
) -> float:
    """The tighter tolerance to train at, from the expected [group, label is favourable] counts.

    The margin affects only how often the check passes, never whether a pass can be trusted. With
    too few rows to pass there is none, since it would cost accuracy and buy nothing.
    """
    room = _room(definition, tolerance)
    error = _standard_error(definition, reserved_strata)
    if ndtri(confidence) * _HOPEFUL_ERROR * error > room:
        return tolerance
    room = max(room - _margin_in_errors(confidence) * error, _LEAST_SHARE_OF_TOLERANCE * room)
    return 1 - room if definition.is_ratio else room


def check(
    constraints: Mapping[str, float], confidence: float, estimates: dict[str, Estimate]
) -> Check:
    """Whether the reserved rows show, at `confidence`, that every constraint holds.

    `estimates` are of those rows, each with a tail of 1 − `confidence`.

    This is an intersection-union test. A model that breaks a tolerance does so in some one pair of
    groups, and passes only if that pair's bound is wrong, so each bound is taken at the full level.
    That holds for a single look: a second candidate would need fresh rows.
    """
    tail = 1 - confidence
    if not constraints:
        return Check("no constraint", estimates)
    failed = [name for name in constraints if estimates[name].verdict(constraints[name]) != "met"]
    if not failed:
        return Check("passed", estimates)
    if any(estimates[name].partial or not estimates[name].comparisons for name in failed):
        return Check("too few rows", estimates)
    if any(estimates[name].unjudged_rows or estimates[name].disputed for name in failed):
        return Check("not shown", estimates)
    could_pass = all(_could_pass(estimates[name], constraints[name], tail) for name in failed)
    factors = {name: _shortfall(estimates[name], constraints[name], confidence) for name in failed}
    is_known = 1 < max(factors.values()) < math.inf
    finding: Finding = "not shown" if could_pass else "too few rows"
    return Check(finding, estimates, factors if is_known else {})


def factor_on_rows(
    definition: Definition, tolerance: float, confidence: float, rate: float, sizes: np.ndarray
) -> float:
    """The factor on every group's rows at which the whole margin fits inside the tolerance."""
    room = _room(definition, tolerance)
    if not room:
        return math.inf
    variance = _variance_of_gap(_variance_of_one_row(definition, rate), sizes)
    return variance * (_margin_in_errors(confidence) / room) ** 2


def _room(definition: Definition, tolerance: float) -> float:
    """How far from equal rates a tolerance lets the gap be."""
    return 1 - tolerance if definition.is_ratio else tolerance


def _margin_in_errors(confidence: float) -> float:
    """The margin in standard errors of the gap: z(confidence) + √2 z(0.9).

    The first pays for the width of the check's bound. The second pays for the candidate's gap
    differing between two samples: the training rows and the reserved ones.
    """
    return float(ndtri(confidence) + _PASSING_Z * np.sqrt(2))


def _variance_of_one_row(definition: Definition, rate: float) -> float:
    """That of the rate, or for a ratio that of its logarithm (the delta method)."""
    return (1 - rate) / rate if definition.is_ratio else rate * (1 - rate)


def _variance_of_gap(variance_of_one_row: float, sizes: np.ndarray) -> float:
    """Between the two smallest groups: v (1/n₁ + 1/n₂)."""
    two_smallest = np.sort(sizes)[:2]
    return float(variance_of_one_row * (1 / two_smallest).sum())


def _standard_error(definition: Definition, strata: np.ndarray) -> float:
    """Of the gap, before any decision is known. Rows are taken to be selected at the base rate."""
    base_rate = float(np.clip(strata[:, 1].sum() / max(strata.sum(), 1), *RATE_LIMITS))
    counts = strata[:, :, None] * np.array([1 - base_rate, base_rate])
    # A difference varies most at a rate of 0.5. A ratio has no such ceiling.
    variance = _variance_of_one_row(definition, base_rate if definition.is_ratio else 0.5)
    sizes_by_rate = [rows_in(rate.denominator, counts) for rate in definition.rates]
    return math.sqrt(max(_variance_of_gap(variance, sizes[sizes > 0]) for sizes in sizes_by_rate))


def _could_pass(failed: Estimate, tolerance: float, tail: float) -> bool:
    """Whether these many rows would have been enough, had every group had the same rate."""
    definition = failed.definition
    for compared in failed.comparisons:
        equal_rates = np.full_like(compared.rates, compared.mean_rate)
        _, bounds = pair_bounds(equal_rates, compared.sizes, tail, tail, definition.is_ratio)
        pairs = bounds[np.triu_indices(len(equal_rates), 1)]
        if any(definition.excess(end, tolerance) > 0 for end in (pairs.min(), pairs.max())):
            return False
    return True


def _shortfall(failed: Estimate, tolerance: float, confidence: float) -> float:
    factors = []
    for compared in failed.comparisons:
        smoothed_rate = (compared.rates @ compared.sizes + 1) / (compared.sizes.sum() + 2)
        factors.append(
            factor_on_rows(failed.definition, tolerance, confidence, smoothed_rate, compared.sizes)
        )
    return max(factors)
