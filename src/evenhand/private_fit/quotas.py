"""From noisy counts to each site's quota of a bound. Everyone works it out alike, from no row.

A site's level is the rate that the shared model gives its rows, drawn toward the federation's:

    level = common + kept · (the site's rate − common)

Were each site to give all of its groups its level, the federation's rates would be `targets`. They
differ only because groups live at different sites, and `kept` is as high as leaves them well within
the tolerance. A site's surplus in a group is its hits less its level times its people. For each
pair of groups it keeps

    scale · surplus of one / its people in all − surplus of the other / its people in all
        ≤ the site's part · (limit − (scale · one's target − the other's))

where its part is its mean share of the two groups' people. The parts add up to 1, so the
federation's gap is within the limit but for the noise, which the allowance covers. Equal rates at
its level meet a site's quota, so a constraint of its own on the same rate leaves it a way to do so.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.constraints.bounds import Bound, bounds_of
from evenhand.fairness import aim
from evenhand.fairness.definitions import ACCURACY, DEFINITIONS
from evenhand.private_fit.group_counts import GroupCounts
from evenhand.private_fit.messages import rates_in

CONFIDENCE = 0.95
NO_PROMISE = 1.0  # as an allowance
# A site may miss its quota by this many people in each group, since decisions are whole.
LEEWAY = 0.5
_SURE_RATE = 4.0  # A group's people must pass this many deviations of their noise.
_ROOM_FOR_LEVELS = 0.5  # of a tolerance. The rest is for the gaps within sites.

NOT_COUNTED = (
    "Under `epsilon` no count of a site's final decisions leaves it, so this gap is not measured."
)
AFTER_A_JOIN = (
    "Under `epsilon` no count of the earlier sites' final decisions was kept, and a newcomer sends "
    "nothing, so its effect on this gap cannot be measured. Train again to bound it."
)


class Quota(NamedTuple):
    """For one rate over one grouping. Arrays are by group, or by pair of groups."""

    definition: str
    bound: Bound
    asked: list[int]  # the tags of the groups that were counted
    tags: list[int]  # of those whose people stood out of the noise
    people: np.ndarray  # the rate's denominators, with their noise
    common: float
    kept: float
    targets: np.ndarray
    limits: np.ndarray  # on scale · the larger rate − the smaller
    aims: np.ndarray  # likewise, under `aim = "new-rows"`
    allowance: float  # in the units of the definition's gap


def quotas_of(counts: GroupCounts, tolerances: dict[str, float]) -> list[Quota]:
    # Each group's two errors are Gaussian, so their squared length is exponential. All lie within
    # this many deviations at once, and so the allowance holds whatever is chosen from the counts.
    groups = max(sum(len(by_group) for table in counts.tables for by_group in table), 1)
    radius = float(np.sqrt(-2 * np.log(1 - CONFIDENCE ** (1 / groups))))
    rates = rates_in(counts.definitions)
    found = (
        _quota(name, bound, tags, np.array(table[rates.index(bound.rate)]), counts, radius)
        for name, tolerance in tolerances.items()
        for bound in bounds_of({name: tolerance})
        for tags, table in zip(counts.groupings, counts.tables, strict=True)
        if bound.rate in rates
    )
    return [quota for quota in found if quota]


def allowance_of(definition: str, quotas: Sequence[Quota]) -> float:
    own = [quota for quota in quotas if quota.definition == definition]
    if {quota.bound.rate for quota in own} != {*DEFINITIONS[definition].rates}:
        return NO_PROMISE
    return max(quota.allowance for quota in own)


def unmeasured(tolerances: dict[str, float], quotas: Sequence[Quota]) -> tuple[SharedBound, ...]:
    return tuple(
        SharedBound(
            name,
            tolerance,
            gap=None,
            holds=False,
            allowance=allowance_of(name, quotas),
            why_unmeasured=f"{NOT_COUNTED} Each site's report says if it kept to its quota.",
        )
        for name, tolerance in tolerances.items()
    )


def _quota(
    name: str, bound: Bound, asked: list[int], table: np.ndarray, counts: GroupCounts, radius: float
) -> Quota | None:
    """None unless two groups have the rate."""
    is_sure = table.sum(axis=1) > _SURE_RATE * np.sqrt(2) * counts.noise
    if is_sure.sum() < 2:
        return None
    hits, people = table[is_sure, 0], table[is_sure].sum(axis=1)
    rates, errors = hits / people, counts.noise / people
    common = hits.sum() / people.sum()
    if bound.rate == ACCURACY:  # It can only be levelled down.
        common = (rates + errors).min()
    common = float(np.clip(common, 0, 1))

    # The limit that asks for equal rates, which is below 0 for a ratio.
    parity, apart = (bound.scale - 1) * common, rates - common
    of_noise = np.hypot(common, 1 - common) * np.hypot(errors[:, None], errors)
    needed = _of_pairs(bound.scale * apart[:, None] - apart + aim.ERRORS_INSIDE * of_noise)
    kept = min(_ROOM_FOR_LEVELS * (bound.slack - parity) / max(needed.max(), 1e-12), 1)
    kept *= bound.rate != ACCURACY
    targets = common + kept * apart
    limits = bound.slack - aim.ERRORS_INSIDE * kept * of_noise
    of_sampling = aim.rate_variance(targets, people)
    deviation = np.sqrt((kept * of_noise) ** 2 + of_sampling[:, None] + of_sampling)
    aims = np.maximum(bound.slack - aim.ERRORS_INSIDE * deviation, parity)

    room = limits - (bound.scale * targets[:, None] - targets)
    reach = (
        radius * errors[:, None] * (_lever(common, kept) + np.maximum(room, room.T) / np.sqrt(2))
    )
    reach += (LEEWAY * counts.sites / people)[:, None]
    past = _of_pairs(limits + reach + reach.T - bound.slack).max()
    if DEFINITIONS[name].is_ratio:
        past /= max(targets.max(), 1e-12)
    tags = np.array(asked)[is_sure].tolist()
    allowance = float(np.clip(past, 0, NO_PROMISE))
    return Quota(name, bound, asked, tags, people, common, kept, targets, limits, aims, allowance)


def _lever(common: float, kept: float) -> float:
    """The most that errors of length 1 in a group's counts move its rate, times its people.

    Let its hits be off by e and its misses by f. Adding up the sites' quotas leaves the term
    (y − kept) e + y f, where y = the group's true final rate − (1 − kept) · common. That rate is
    unknown, but from 0 to 1.
    """
    ends = np.array([0, 1]) - (1 - kept) * common
    return float(np.hypot(ends - kept, ends).max())


def _of_pairs(by_two_groups: np.ndarray) -> np.ndarray:
    by_pair: np.ndarray = by_two_groups[~np.eye(len(by_two_groups), dtype=bool)]
    return by_pair
