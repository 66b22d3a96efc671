"""Closes what gap the prices leave on hard decisions, by changing the cheapest few.

Each site offers the hits that it could gain or lose, binned by how far their rows are from the
threshold. From the sum, the coordinator finds the cheapest band for each family of rates. A site
then knows its own part. Its repair meets the federation's bounds, as if the others did theirs.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.rates import SharedRates, SiteRates
from evenhand.constraints.excess import Constraints, LinearCounts

# The far edge of each bin, in logits.
EFFORTS = np.geomspace(1e-4, 30, 64)
LOST, GAINED = 0, 1
NO_BOUND = 2.0  # a slack that no gap can pass
_ROUNDING = 1e-9


class Order(NamedTuple):
    """As in `TakeOffers`."""

    bins: np.ndarray
    planned: np.ndarray
    sizes: np.ndarray
    slacks: np.ndarray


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
    shared: SharedRates,
    firm: Collection[str],
    hits: np.ndarray,
    sizes: np.ndarray,
    offers: np.ndarray,
) -> Order | None:
    """None if the offers cannot meet the `firm` definitions. A size of 0 leaves a rate out."""
    reachable, efforts = hits[:, None] + _running(offers), np.abs(_running(offers * EFFORTS))
    chosen = np.full(len(hits), len(EFFORTS))
    fewest, most = np.zeros(len(hits)), np.where(sizes > 0, sizes, np.inf)
    members_of = {
        at: members
        for at, family in enumerate(shared.families)
        if family.definition in firm
        and len(members := family.members[sizes[family.members] > 0]) > 1
    }
    for at, members in members_of.items():
        family = shared.families[at]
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
    return Order(chosen - len(EFFORTS), *_without_room(shared, members_of, hits, planned, sizes))


def _without_room(
    shared: SharedRates,
    members_of: dict[int, np.ndarray],
    hits: np.ndarray,
    planned: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Any room that a plan left, every site would take for its own, and none would do its part.

    So a band narrows to the planned rates, and a rate that is to move is told as just reaching it.
    """
    told, slacks = planned.copy(), np.full(len(shared.families), NO_BOUND)
    for at, members in members_of.items():
        bound, rates = shared.families[at].bound, planned[members] / sizes[members]
        slacks[at], change = bound.slack, (planned - hits)[members]
        if change.any():
            slacks[at] = min(bound.scale * rates.max() - rates.min() + _ROUNDING, bound.slack)
            edge = np.where(change > 0, rates.min(), rates.max()) * sizes[members]
            told[members] = np.where(change != 0, edge, planned[members])
    return told, sizes, slacks


def own_part(order: Order, offers: np.ndarray) -> np.ndarray:
    """By rate: the hits that a site with these offers is to gain, or if negative to lose."""
    part: np.ndarray = _running(offers)[np.arange(len(order.bins)), order.bins + len(EFFORTS)]
    return part


def with_part(
    own: Constraints | None, shared: SharedRates, rates: SiteRates, others: np.ndarray, order: Order
) -> Constraints:
    """A site's own constraints, and the federation's if all other sites have `others` hits."""
    signatures = [each for column in rates.columns for each in (column.rate, column.slope)]
    signatures += [own.stratum] if own else []
    _, example, stratum = np.unique(signatures, axis=1, return_index=True, return_inverse=True)
    if_negative = others + rates.hits(np.zeros(len(stratum)))
    # In this unit a changed decision weighs about as much as in the site's own constraints.
    unit = max(order.sizes.max() / len(stratum), 1)

    constraints = own and own.in_finer_strata(stratum, example)
    for family, slack in zip(shared.families, order.slacks, strict=True):
        members = family.members[order.sizes[family.members] > 0]
        if len(members) < 2 or slack >= NO_BOUND:
            continue
        rate, slope = np.zeros((len(example), 1), np.intp), np.zeros((len(example), 1))
        for column in rates.columns:
            is_member = np.isin(column.rate[example], members)
            rate[is_member, 0] = np.searchsorted(members, column.rate[example][is_member])
            slope[is_member, 0] = column.slope[example][is_member]
        one = Constraints(
            stratum=stratum,
            strata=len(example),
            numerator=LinearCounts(rate, slope, if_negative[members]),
            denominator=LinearCounts(rate, np.zeros_like(slope), order.sizes[members] / unit),
            family=np.zeros(len(members), np.intp),
            first_rate=np.zeros(1, np.intp),
            scale=np.array([family.bound.scale]),
            slack=np.array([slack * unit]),
            is_error_rate=np.array([family.bound.rate.needs_label]),
        )
        constraints = constraints.beside(one) if constraints else one
    assert constraints is not None, "an order bounds some family"
    # With weights, the repair does not take a denominator for a number of the site's own rows.
    return replace(constraints, weight=rates.weight)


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
