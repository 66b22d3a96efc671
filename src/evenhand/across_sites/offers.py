"""Closes what gap the prices leave on hard decisions, by changing the cheapest few.

Each site offers the hits that it could gain or lose, binned by how far their rows are from the
threshold. From the sum, the coordinator finds the cheapest band for each family of rates. A site
then knows its own part, and its repair takes that as one more bound.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.rates import Family, SiteRates
from evenhand.constraints.excess import Constraints, LinearCounts

# The far edge of each bin, in logits.
EFFORTS = np.geomspace(1e-4, 30, 64)
LOST, GAINED = 0, 1
_ROUNDING = 1e-9


class Order(NamedTuple):
    """As in `TakeOffers`."""

    bins: np.ndarray
    room: np.ndarray
    taken: float


def offered(rates: SiteRates, margin: np.ndarray) -> np.ndarray:
    """(lost or gained, rates, bins). `margin` is each row's logit less the threshold."""
    offers = np.zeros((2, rates.count, len(EFFORTS)))
    bins = np.searchsorted(EFFORTS[:-1], np.abs(margin))
    for column in rates.columns:
        change = np.where(margin > 0, -column.slope, column.slope)
        side = np.where(change > 0, GAINED, LOST)
        np.add.at(offers, (side, column.rate, bins), np.abs(change) * rates.weight)
    return offers


def cheapest_order(
    families: Iterable[Family], hits: np.ndarray, sizes: np.ndarray, offers: np.ndarray
) -> Order | None:
    """None if the offers cannot bring a family within its bound. A size of 0 leaves a rate out."""
    reachable, efforts = hits[:, None] + _running(offers), np.abs(_running(offers * EFFORTS))
    chosen = np.full(len(hits), len(EFFORTS))
    fewest, most = np.zeros(len(hits)), np.where(sizes > 0, sizes, np.inf)
    for family in families:
        members = family.members[sizes[family.members] > 0]
        if len(members) < 2:
            continue
        size = sizes[members, None]
        rates = reachable[members] / size
        now = rates[np.arange(len(members)), chosen[members]]
        # A band starts at a value that some rate can reach, or else has room on both sides.
        centred = (now.min() + family.bound.scale * now.max() - family.bound.slack) / 2
        lowest = np.append(centred, np.unique(rates))
        highest = (lowest + family.bound.slack - 3 * _ROUNDING) / family.bound.scale
        # Two families may share a rate, which must then lie in both their bands.
        lows = np.maximum(lowest * size, fewest[members, None])
        highs = np.minimum(np.maximum(highest, lowest) * size, most[members, None])
        places, costs = _nearest_within(reachable[members], efforts[members], lows, highs)
        best = int(costs.argmin())
        if np.isinf(costs[best]):
            return None
        chosen[members] = places[:, best]
        fewest[members], most[members] = lows[:, best], highs[:, best]
    planned = reachable[np.arange(len(hits)), chosen]
    room = np.clip([planned - fewest, most - planned], 0, hits.sum() + sizes.sum())
    return Order(chosen - len(EFFORTS), room, float(np.abs(planned - hits).sum()))


def own_part(order: Order, offers: np.ndarray) -> np.ndarray:
    """By rate: the hits that a site with these offers is to gain, or if negative to lose."""
    part: np.ndarray = _running(offers)[np.arange(len(order.bins)), order.bins + len(EFFORTS)]
    return part


def with_part(
    own: Constraints | None, rates: SiteRates, fewest: np.ndarray, most: np.ndarray
) -> Constraints:
    """A site's own constraints, and one more for each rate: its hits lie between these two.

    That is a family of two, the site's hits and a constant, both as shares of its rows.
    """
    rows = len(rates.weight)
    signatures = [each for column in rates.columns for each in (column.rate, column.slope)]
    signatures += [own.stratum] if own else []
    _, example, stratum = np.unique(signatures, axis=1, return_index=True, return_inverse=True)
    (moving,) = np.nonzero(rates.sizes())
    first_rate = 2 * np.arange(len(moving))
    rate_of = np.array([column.rate[example] for column in rates.columns]).T
    slope_of = np.array([column.slope[example] for column in rates.columns]).T
    slope = (slope_of[:, :, None] * (rate_of[:, :, None] == moving)).sum(axis=1)
    rate = np.broadcast_to(first_rate, slope.shape)
    starts = np.column_stack([rates.hits(np.zeros(rows)), (fewest + most) / 2])[moving].ravel()
    part = Constraints(
        stratum=stratum,
        strata=len(example),
        numerator=LinearCounts(rate, slope, starts),
        denominator=LinearCounts(rate, np.zeros_like(slope), np.full(len(starts), float(rows))),
        family=np.repeat(np.arange(len(moving)), 2),
        first_rate=first_rate,
        scale=np.ones(len(moving)),
        slack=(most - fewest)[moving] / 2 / rows + _ROUNDING / rows + 2e-12,
        is_error_rate=np.zeros(len(moving), bool),
        # With weights, the repair does not take a denominator for a number of the site's rows.
        weight=rates.weight,
    )
    return _beside(part, own, own.stratum[example]) if own else part


def _beside(first: Constraints, second: Constraints, strata: np.ndarray) -> Constraints:
    """`strata` has the second's stratum for each of the first's."""
    rates = len(first.family)

    def both(ours: LinearCounts, theirs: LinearCounts) -> LinearCounts:
        return LinearCounts(
            np.hstack([ours.rate, rates + theirs.rate[strata]]),
            np.hstack([ours.slope, theirs.slope[strata]]),
            np.append(ours.intercept, theirs.intercept),
        )

    return replace(
        first,
        numerator=both(first.numerator, second.numerator),
        denominator=both(first.denominator, second.denominator),
        family=np.append(first.family, len(first.first_rate) + second.family),
        first_rate=np.append(first.first_rate, rates + second.first_rate),
        scale=np.append(first.scale, second.scale),
        slack=np.append(first.slack, second.slack),
        is_error_rate=np.append(first.is_error_rate, second.is_error_rate),
    )


def _running(offers: np.ndarray) -> np.ndarray:
    """(rates, places): the change from taking all bins of losses, then fewer, up to all gains."""
    lost, gained = offers.cumsum(axis=-1)
    return np.hstack([-lost[:, ::-1], np.zeros((len(lost), 1)), gained])


def _nearest_within(
    reachable: np.ndarray, efforts: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each rate's cheapest place in each band, and each band's cost, infinite if out of reach."""
    places, costs = np.zeros(lows.shape, np.intp), np.zeros(lows.shape[1])
    for at, (own, effort) in enumerate(zip(reachable, efforts, strict=True)):
        first = np.searchsorted(own, lows[at] - _ROUNDING)
        last = np.searchsorted(own, highs[at] + _ROUNDING, side="right") - 1
        places[at] = np.clip(len(EFFORTS), first, last).clip(0)
        costs += np.where(first <= last, effort[places[at]], np.inf)
    return places, costs
