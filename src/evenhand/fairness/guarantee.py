"""Guarantees: train with a margin, then test the one candidate on rows kept for that alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS, Definition
from evenhand.fairness.intervals import pair_bounds
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import Estimate, estimate

# Where the tolerance has room for the whole margin, it aims at a pass nine times in ten.
_PASSING_QUANTILE = 1.28
# Hard decisions on finitely many rows cannot reach a gap of exactly 0.
_LEAST_SHARE_OF_TOLERANCE = 0.05
# A rate of 0.1 has this share of the standard error of a rate of 0.5.
_HOPEFUL_ERROR = 0.6


def training_tolerance(
    definition: Definition, tolerance: float, confidence: float, reserved_cells: np.ndarray
) -> float:
    """The tighter tolerance to train at, from the expected [group, label is favourable] counts.

    The margin pays for the width of the check's bound, and for the candidate's gap differing
    between two samples: the training rows and the reserved ones. It affects only how often the
    check passes, never whether a pass can be trusted. With too few rows to pass there is none,
    since it would cost accuracy and buy nothing.
    """
    room = 1 - tolerance if definition.is_ratio else tolerance
    error = _standard_error(definition, reserved_cells)
    if ndtri(confidence) * _HOPEFUL_ERROR * error > room:
        return tolerance
    room = max(room - _errors_of_margin(confidence) * error, _LEAST_SHARE_OF_TOLERANCE * room)
    return 1 - room if definition.is_ratio else room


def _errors_of_margin(confidence: float) -> float:
    return float(ndtri(confidence) + _PASSING_QUANTILE * np.sqrt(2))


def _standard_error(definition: Definition, cells: np.ndarray) -> float:
    """Of the gap between the two smallest groups, before any decision is known."""
    share = float(np.clip(cells[:, 1].sum() / max(cells.sum(), 1), 0.01, 0.99))
    counts = cells[:, :, None] * np.array([1 - share, share])
    variance = (1 - share) / share if definition.is_ratio else 0.25
    errors = [0.0]
    for rate in definition.rates:
        sizes = np.sort(rows_in(rate.denominator, counts))
        errors.append(np.sqrt(variance * (1 / sizes[sizes > 0][:2]).sum()))
    return float(max(errors))


Finding = Literal["passed", "no constraint", "too few rows", "not shown"]


@dataclass(frozen=True)
class Check:
    finding: Finding
    estimates: dict[str, Estimate]  # by constraint; `worst` is the bound that was tested
    # How many times the reserved rows would have given a failed check a good chance, if known.
    shortfall: float | None = None


def check(constraints: Mapping[str, float], confidence: float, reserved: Sequence[Tally]) -> Check:
    """Whether the reserved rows show, at `confidence`, that every constraint holds.

    This is an intersection-union test. A model that breaks a tolerance does so in some one pair of
    groups, and passes only if that pair's bound is wrong, so each bound is taken at the full level.
    That holds for a single look: a second candidate would need fresh rows.
    """
    tail = 1 - confidence
    estimates = {name: estimate(DEFINITIONS[name], reserved, tail) for name in constraints}
    if not constraints:
        return Check("no constraint", estimates)
    failed = [name for name in constraints if estimates[name].verdict(constraints[name]) != "met"]
    if not failed:
        return Check("passed", estimates)
    if any(estimates[name].partial or not estimates[name].comparisons for name in failed):
        return Check("too few rows", estimates)
    if any(estimates[name].unjudged_rows for name in failed):
        return Check("not shown", estimates)
    could = all(_could_pass(estimates[name], constraints[name], tail) for name in failed)
    shortfall = max(_shortfall(estimates[name], constraints[name], confidence) for name in failed)
    return Check(
        "not shown" if could else "too few rows",
        estimates,
        shortfall if 1 < shortfall < np.inf else None,
    )


def _could_pass(found: Estimate, tolerance: float, tail: float) -> bool:
    """Whether these many rows would have been enough, had every group had the same rate."""
    definition = found.definition
    for one in found.comparisons:
        equal = np.full_like(one.rates, one.mean_rate)
        _, bounds = pair_bounds(equal, one.sizes, tail, tail, definition.is_ratio)
        pairs = bounds[np.triu_indices(len(equal), 1)]
        if any(definition.excess(end, tolerance) > 0 for end in (pairs.min(), pairs.max())):
            return False
    return True


def _shortfall(found: Estimate, tolerance: float, confidence: float) -> float:
    """The factor on every group's rows at which the whole margin fits inside the tolerance."""
    is_ratio = found.definition.is_ratio
    room = 1 - tolerance if is_ratio else tolerance
    variances = []
    for one in found.comparisons:
        rate = (one.rates @ one.sizes + 1) / (one.sizes.sum() + 2)
        of_one_row = (1 - rate) / rate if is_ratio else rate * (1 - rate)
        variances.append(of_one_row * (1 / np.sort(one.sizes)[:2]).sum())
    return float(max(variances) * (_errors_of_margin(confidence) / room) ** 2) if room else np.inf
