"""How a host's sites answer shared prices.

    logit = unconstrained logit + lean + the site's own prices
    lean  = log (gain of flagging a positive row − its price) / (loss of a negative one + its price)

A row's price is that of the hits which flagging it would add. It is expected under the
site's models of its groups, so the rule reads no group and does not chase the luck of the site's
rows. Those models' intercepts carry the site's mix of groups, which is how a site that is fair by
itself can still narrow the federation's gap. Its own prices are solved last, so they win.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from evenhand.across_sites.offers import NO_BOUND
from evenhand.across_sites.rates import Column, SiteRates
from evenhand.dataset.holdings import Rows
from evenhand.learning import site_fit
from evenhand.learning.learner import Learner
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.prices import Pricing, SitePricing
from evenhand.learning.site_rows import SiteRows

_LOGITS_PER_PRICE = 4  # Near the threshold, regret falls by a quarter for each logit.
_RIDGE = 1e-5  # The models of all groups add up to a constant, or nearly.


class Responder:
    def __init__(
        self,
        learner: Learner,
        rows: SiteRows,
        unconstrained: np.ndarray,
        pretrained: Pretrained,
        rates: Sequence[SiteRates],
        *,
        is_free: bool = False,
    ) -> None:
        """`rows` have those that steer. Free sites drop their constraints and `decision.share`."""
        everyone = list(range(len(rates)))
        self._pricing = Pricing(rows, unconstrained, pretrained, everyone, may_lean=True)
        for at, site in self._pricing.sites.items():
            if is_free or not learner.mitigation_at(at).acts:
                problem = site.problem
                is_dropped = is_free | (problem.family < len(site.families))
                slack = np.where(is_dropped, NO_BOUND, problem.slack)
                site.problem = problem._replace(slack=slack, prices=np.zeros_like(problem.prices))
        self._pricing.converge()
        self._sites = [
            _Site(site, rows.sites.rows[at], rates[at]) for at, site in self._pricing.sites.items()
        ]

    def weights(self, prices: np.ndarray) -> np.ndarray:
        """Every site's, before its repair. `prices` are of a hit, by rate."""
        for site in self._sites:
            site.charge(prices)
        self._pricing.converge()
        return self._pricing.fair()

    def expected(self, position: int, priced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One site's `Response`, under the last `weights`."""
        site = self._sites[position]
        return site.hits()[priced], site.sensitivity(priced)


class _Site:
    def __init__(self, pricing: SitePricing, rows: Rows, rates: SiteRates) -> None:
        self._pricing, self._rates, self._first = pricing, rates, slice(pricing.rows)
        self._weight = rates.weight[self._first]
        self._per_priced_row = len(rows) / pricing.rows
        problem = pricing.problem
        closeness = site_fit.closeness(problem.margin) * self._weight + 1e-12
        self._closeness = closeness / closeness.sum()
        self._own_prices, self._at_first = problem.prices, self._following()

        self._memberships = [self._membership(rows, at) for at in range(len(rows.groupings))]
        # From a change of each row's logit to the nearest sum of the directions that the site has.
        weighed = problem.directions * self._closeness
        gram = weighed @ problem.directions.T + _RIDGE * np.eye(len(weighed))
        self._nearest = np.linalg.solve(gram, weighed)
        cut = expit(np.clip(pricing.threshold, -8, 8))
        # What a price takes from the worth of flagging a negative row, and a positive one.
        self._per_price = _LOGITS_PER_PRICE * np.array([cut - 1, cut])[:, None]
        self._worths = np.ones((2, pricing.rows))

    def charge(self, prices: np.ndarray) -> None:
        """The search starts where the bounds that bound the site before would hold it."""
        by_label = sum(
            np.outer(slopes, prices[column.places] @ membership)
            for column, slopes, membership in self._expected_slopes()
        )
        worths = 1 - self._per_price * by_label * np.ones(self._pricing.rows)
        # Below 1 the logarithm goes on straight, so that no price makes a logit infinite.
        self._worths = np.maximum(worths, 1)
        if_negative, if_positive = np.log(self._worths) + worths / self._worths - 1
        lean = self._nearest @ (if_positive - if_negative)
        self._pricing.lean(lean, start=self._own_prices + self._at_first @ lean - lean)

    def hits(self) -> np.ndarray:
        """Smoothing's bias grows with the bandwidth's square, so a wider one takes it out."""
        margin = self._margin()
        decisions = 2 * expit(margin) - expit(margin / np.sqrt(2))
        hits: np.ndarray = self._rates.hits(decisions) * self._per_priced_row
        return hits

    def sensitivity(self, priced: np.ndarray) -> np.ndarray:
        by_direction = np.array([self._rates.gained(each)[priced] for each in self._moving()])
        lean_by_price = np.zeros((len(self._nearest), self._rates.count))
        for column, slopes, membership in self._expected_slopes():
            by_row = (slopes * [1, -1]) @ (self._per_price / self._worths)
            lean_by_price[:, column.places] = self._nearest @ (membership * by_row).T
        moves = self._following() @ lean_by_price[:, priced]
        sensitivity: np.ndarray = -by_direction.T @ moves * self._per_priced_row
        return sensitivity

    def _following(self) -> np.ndarray:
        """How much of a little more lean is left once the site's own prices have answered it."""
        problem = self._pricing.problem
        of_cost = self._moving() @ problem.directions.T / (_LOGITS_PER_PRICE * self._pricing.rows)
        following: np.ndarray = np.linalg.solve(self._pricing.curvature, of_cost)
        return following

    def _moving(self) -> np.ndarray:
        """(directions, rows): how fast each moves each smoothed decision."""
        problem, decisions = self._pricing.problem, expit(self._margin())
        moving: np.ndarray = problem.directions * (decisions * (1 - decisions) / problem.bandwidth)
        return moving

    def _margin(self) -> np.ndarray:
        p = self._pricing.problem
        in_bandwidths: np.ndarray = (p.margin + p.shift + p.prices @ p.directions) / p.bandwidth
        return in_bandwidths

    def _membership(self, rows: Rows, at: int) -> np.ndarray:
        """(groups, rows): each row's chance of being in each, by the site's model or its share."""
        grouping, pricing = rows.groupings[at], self._pricing
        is_member = grouping.codes[self._first] == np.arange(len(grouping.groups))[:, None]
        shares = is_member @ self._closeness
        membership: np.ndarray = np.repeat(shares[:, None], pricing.rows, axis=1)
        scored = np.zeros(len(shares), bool)
        for score, direction in zip(pricing.scores, pricing.problem.directions, strict=False):
            if score.grouping is grouping:
                membership[score.group] += (direction - direction @ self._closeness) * shares.sum()
                scored[score.group] = True
        # What the models give one group they take from the others.
        if (others := shares[~scored].sum()) > 0:
            given = membership.sum(axis=0) - shares.sum()
            membership[~scored] -= np.outer(shares[~scored] / others, given)
        return membership

    def _expected_slopes(self) -> Iterator[tuple[Column, np.ndarray, np.ndarray]]:
        """For each column, two factors of a row's slope: by its label, and by group and row."""
        for column in self._rates.columns:
            if column.slope_by_label.prod() < 0:
                # At the threshold either decision is as likely to be right, so the models see no
                # way to move an accuracy. Only the rows themselves can show one.
                is_member = column.rate[self._first] == column.places[:, None]
                yield column, np.ones(2), is_member * column.slope[self._first]
            else:
                share_counted = column.may_count[self._first] @ self._closeness
                slopes = column.slope_by_label * share_counted
                yield column, slopes, self._memberships[column.grouping]
