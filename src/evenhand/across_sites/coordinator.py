"""The coordinator's side of `federation_fairness`. It sees only sums over sites.

    line up the groups → search for prices → settle → take offers → conclude

Every draft keeps the sites' own constraints, so whichever is chosen, those win.
"""

from collections.abc import Collection
from dataclasses import asdict, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from evenhand.across_sites import dual, messages
from evenhand.across_sites.groups import check_labels_agree
from evenhand.across_sites.offers import cheapest_order
from evenhand.across_sites.outcome import SharedBound
from evenhand.across_sites.rates import SharedRates
from evenhand.across_sites.tally import Counts, Tally
from evenhand.config.plan import Plan
from evenhand.constraints.repair_line import budget_of
from evenhand.constraints.strata import SIZEABLE
from evenhand.encoding.union import union
from evenhand.fairness import aim
from evenhand.fairness.counts import divide
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.protocol.messages import Done
from evenhand.protocol.sites import Sites

_FIRST_TABLE_CELLS = 192
_ATTEMPTS = 4  # each a search for prices, aimed by what the last one missed
_ORDERS = 6  # in a row, since a site may fail to make its offer good
_HIGHEST_PRICE = 2 * aim.HIGHEST_PRICE
# For a bound that cannot be met: a point of gap may cost a fifth of a point of accuracy.
_GENTLE_PRICE = 0.1
# The features say little of who is in a small group, so a price would change many decisions for
# each hit. Such a group is left to the offers, and its price rises only if they fail.
_FIRST_PRICE_OF_A_HIT, _GENTLE_PRICE_OF_A_HIT, _RISE = 6.0, 1.0, 4.0
_AT_A_LIMIT = 0.99
_NEAR = aim.ERRORS_INSIDE / 2  # standard errors; hard decisions this near keep half the margin


class _Draft(NamedTuple):
    step: int
    hits: np.ndarray
    cost: float
    prices: np.ndarray  # of a hit, by rate


def steer(plan: Plan, sites: Sites) -> Tally:
    """Call it once every site has repaired its model. Their final models then bear the bounds."""

    def summed_table(cells: int) -> np.ndarray:
        return sites.total(messages.AskGroupTable(cells), messages.GroupTable).table

    groups = sorted(union(summed_table, _FIRST_TABLE_CELLS, "groups"))
    check_labels_agree(groups)
    steering = _Steering(plan, sites, SharedRates(plan.federation_fairness, groups))
    draft, bounds = steering.conclusion()
    sites.broadcast(messages.Conclude(draft.step, [asdict(bound) for bound in bounds]), Done)
    counts = Counts(groups, draft.hits.tolist(), steering.sizes.tolist())
    return Tally(counts, draft.prices.tolist(), bounds)


def welcome(tally: Tally, newcomers: Sites) -> None:
    """Call it once they have repaired their models."""
    newcomers.broadcast(messages.JoinBounds(tally.without(newcomers.names).to_json()), Done)


class _Steering:
    def __init__(self, plan: Plan, sites: Sites, rates: SharedRates) -> None:
        self._sites, self._rates, self._steps = sites, rates, count(messages.OWN_ONLY + 1)
        self._errors_inside = aim.ERRORS_INSIDE * (plan.aim == "new-rows")
        sums = sites.total(messages.AskGroupSizes(rates.groups), messages.GroupSizes)
        self.sizes, self._rows = sums.sizes, float(sums.rows[0])
        effective_rows = np.nan_to_num(divide(sums.sizes**2, sums.squares))
        self._sizeable = np.where(effective_rows >= SIZEABLE, sums.sizes, 0)
        self._pairs = dual.Pairs(rates, effective_rows)

        first = sites.total(messages.AskHits(), messages.Hits)
        self._own_only = _Draft(messages.OWN_ONLY, first.hits, first.cost[0], np.zeros(len(rates)))
        all_positive, all_wrong = sums.costs
        lead = min(0, all_positive) - self._own_only.cost
        self._highest_cost = self._own_only.cost + budget_of(lead, all_wrong)
        self._was_too_dear = False

    def conclusion(self) -> tuple[_Draft, tuple[SharedBound, ...]]:
        draft = self._best_draft()
        bounds = self._rates.standing(draft.hits, self.sizes)
        if not (unmet := self._unmet(draft, self.sizes)):
            return draft, bounds
        # If cost was not what stood in the way, it is not asked what the free sites would pay.
        if not self._was_too_dear:
            self._highest_cost = np.inf
        everything = self._rates.tolerances
        free = self._with_tiny_groups(self._attempt(everything, is_free=True), everything)
        blocked = unmet.keys() - self._unmet(free, self.sizes) if self._is_useful(free) else set()
        return draft, tuple(replace(each, is_blocked=each.definition in blocked) for each in bounds)

    def _best_draft(self) -> _Draft:
        """Bounds that cannot be met are given up one by one, and then pursued only gently."""
        firm, own_only = set(self._rates.tolerances), self._own_only
        rates = self._priced_rates(own_only)
        is_at_aim = (self._pairs.gaps(rates) <= self._pairs.aims(rates, self._errors_inside)).all()
        if is_at_aim and not self._unmet(own_only, self._sizeable):
            return self._with_tiny_groups(own_only, firm)
        while firm:
            draft = self._attempt(firm)
            if self._meets(draft, self._sizeable, firm):
                return self._with_tiny_groups(draft, firm)
            self._was_too_dear |= not self._is_useful(draft)
            unmet = self._unmet(own_only, self._sizeable)
            if not unmet:  # Only the margin was out of reach.
                return self._with_tiny_groups(own_only, self._rates.tolerances)
            at_fault = {name: by for name, by in unmet.items() if name in firm}
            at_fault = self._unmet(draft, self._sizeable, firm) or at_fault
            firm.remove(max(sorted(firm), key=lambda name: at_fault.get(name, 0)))
        gentle = self._attempt(())
        before, after = (sum(self._unmet(d, self._sizeable).values()) for d in (own_only, gentle))
        return gentle if after < before and self._is_useful(gentle) else own_only

    def _attempt(self, firm: Collection[str], *, is_free: bool = False) -> _Draft:
        """The first draft that meets the firm bounds among the sizeable rates, or else the last."""
        pairs, is_firm = self._pairs, self._pairs.of(firm)
        if not len(pairs):
            draft = self._settled(np.zeros(0), is_free, may_stay=False)
            return self._closed(draft, self._sizeable, firm)
        highest = np.where(is_firm, _HIGHEST_PRICE, _GENTLE_PRICE)
        smaller_share = pairs.smaller(self.sizes[pairs.priced]) / self._rows
        at_first = np.where(is_firm, _FIRST_PRICE_OF_A_HIT, _GENTLE_PRICE_OF_A_HIT) * smaller_share
        no_offsets = np.zeros(len(pairs.priced))
        goal = dual.Goal(
            self._errors_inside, pairs.slack, np.minimum(at_first, highest), no_offsets
        )
        point = None
        for attempt in range(_ATTEMPTS):
            point = dual.search(pairs, goal, lambda at: self._response(at, is_free), point)
            draft = self._settled(point.multipliers, is_free, may_stay=attempt == 0)
            hard = self._priced_rates(draft)
            errors, paid = pairs.errors(hard), point.multipliers * pairs.others
            surprise = hard - point.rates - goal.offsets
            astray = pairs.heeded(surprise, point.rates, goal.errors_inside) / errors
            is_binding = is_firm & (paid > 0) & (paid < _AT_A_LIMIT * goal.highest_prices)
            counts_for = is_binding * smaller_share  # Offers mend a small group cheaply anyway.
            is_near = astray**2 @ counts_for <= _NEAR**2 * counts_for.sum()
            if is_near and not self._is_useful(draft):
                if not goal.errors_inside:
                    break
                goal = goal._replace(errors_inside=0)  # A margin is not worth that much.
            elif is_near or attempt > 0:
                closed = self._closed(draft, self._sizeable, firm)
                is_past = is_firm & (pairs.gaps(hard) > pairs.slack)
                is_hopeless = (is_past & (paid >= _AT_A_LIMIT * highest)).any()
                if self._meets(closed, self._sizeable, firm) or is_hopeless:
                    return closed
                # Single decisions could not close it, so the prices must go further.
                further = pairs.slack - _NEAR * errors * (attempt + 1) / _ATTEMPTS
                higher = np.minimum(goal.highest_prices * _RISE**is_firm, highest)
                ceilings = np.where(is_past, further, goal.ceilings)
                goal = goal._replace(ceilings=ceilings, highest_prices=higher)
            # Hard decisions will stray from the expected ones much as they just did.
            goal = goal._replace(offsets=hard - point.rates)
        return draft

    def _with_tiny_groups(self, draft: _Draft, firm: Collection[str]) -> _Draft:
        """A near miss meets nothing, so without success the draft stays as it is."""
        closed = self._closed(draft, self.sizes, firm)
        return closed if self._meets(closed, self.sizes, firm) else draft

    def _closed(self, draft: _Draft, sizes: np.ndarray, firm: Collection[str]) -> _Draft:
        for _ in range(_ORDERS):
            if not self._unmet(draft, sizes, firm) or not self._is_useful(draft):
                break
            asked = messages.AskOffers(next(self._steps), draft.step)
            offers = self._sites.total(asked, messages.Offers).hits
            if (order := cheapest_order(self._rates, firm, draft.hits, sizes, offers)) is None:
                break
            request = messages.TakeOffers(next(self._steps), draft.step, *order)
            sums = self._sites.total(request, messages.Hits)
            draft = _Draft(request.step, sums.hits, sums.cost[0], draft.prices)
        return draft

    def _response(self, prices: np.ndarray, is_free: bool) -> tuple[np.ndarray, np.ndarray]:
        priced = self._pairs.priced
        request = messages.AskResponse(next(self._steps), priced, self._of_a_hit(prices), is_free)
        sums, sizes = self._sites.total(request, messages.Response), self.sizes[priced]
        return sums.hits / sizes, self._rows * sums.sensitivity / np.outer(sizes, sizes)

    def _settled(self, multipliers: np.ndarray, is_free: bool, *, may_stay: bool) -> _Draft:
        priced, prices = self._pairs.priced, np.zeros(len(self._rates))
        prices[priced] = self._of_a_hit(self._pairs.prices(multipliers))
        request = messages.Settle(next(self._steps), priced, prices[priced], is_free, may_stay)
        sums = self._sites.total(request, messages.Hits)
        return _Draft(request.step, sums.hits, sums.cost[0], prices)

    def _of_a_hit(self, of_a_rate: np.ndarray) -> np.ndarray:
        prices: np.ndarray = of_a_rate * self._rows / self.sizes[self._pairs.priced]
        return prices

    def _priced_rates(self, draft: _Draft) -> np.ndarray:
        rates: np.ndarray = draft.hits[self._pairs.priced] / self.sizes[self._pairs.priced]
        return rates

    def _unmet(
        self, draft: _Draft, sizes: np.ndarray, among: Collection[str] | None = None
    ) -> dict[str, float]:
        """By how much, for each bound that does not hold, unless no draft could define it."""
        at_first = self._rates.standing(self._own_only.hits, sizes)
        unmet = {}
        for first, bound in zip(at_first, self._rates.standing(draft.hits, sizes), strict=True):
            name = bound.definition
            if bound.holds or (among is not None and name not in among):
                continue
            if bound.gap is not None:
                unmet[name] = DEFINITIONS[name].excess(bound.gap, bound.tolerance)
            elif first.gap is not None:  # To select nobody is no way to meet a ratio.
                unmet[name] = 1.0
        return unmet

    def _meets(self, draft: _Draft, sizes: np.ndarray, firm: Collection[str]) -> bool:
        return self._is_useful(draft) and not self._unmet(draft, sizes, firm)

    def _is_useful(self, draft: _Draft) -> bool:
        return bool(draft.cost <= self._highest_cost)
