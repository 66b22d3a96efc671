"""From each site's unconstrained model to one whose gaps are at its aim.

    fair weights = unconstrained weights + Σ price · model of a group + intercept

That is the plug-in rule of Xian and Zhao (2024), kept linear so that the model stays a sum of
terms. A few prices overfit far less than a constraint steered through every weight. With
classes, each class's weights have prices and an intercept of their own.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from evenhand.constraints import operating_point, price_search
from evenhand.constraints.bounds import bounds_of
from evenhand.constraints.price_search import PriceProblem
from evenhand.constraints.smoothing import smoothing_of
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.dataset.weights import relative
from evenhand.fairness import aim
from evenhand.learning import borrowing, risk, site_fit
from evenhand.learning.group_scores import GroupScore, group_scores
from evenhand.learning.linear_rates import Families, own_families
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.site_rows import SiteRows
from evenhand.models.basis import moved

# Near Silverman's rule: this share of the logits' spread, over the fifth root of the rows.
_BANDWIDTH = 0.4
_LEAST_SPREAD = 0.05
_MOST_NUMBERS = 2**25  # rates times rows; past that, a site prices a random sample of its rows
_ROWS_BEHIND_A_SHARE = 10_000  # as if: it makes `decision.share` as firm as a large group's rate
_MONOTONE_PASSES = 4
_MOST_SEARCHES = 6
_SETTLED = 0.25  # bandwidths: the most that the last search may move a logit, on average


class Priced(NamedTuple):
    weights: np.ndarray
    warnings: dict[int, tuple[str, ...]]  # by position


def priced(
    rows: SiteRows,
    weights: np.ndarray,
    pretrained: Pretrained,
    positions: list[int],
    families: Families = own_families,
) -> Priced:
    """`weights` are every stacked site's. Only those at `positions` change."""
    pricing = Pricing(rows, weights, pretrained, positions, families)
    return Priced(pricing.fair(), {at: site.warnings for at, site in pricing.sites.items()})


class Pricing:
    """The sites' searches for prices, which can be taken up again from another lean."""

    def __init__(
        self,
        rows: SiteRows,
        weights: np.ndarray,
        pretrained: Pretrained,
        positions: list[int],
        families: Families = own_families,
        *,
        may_lean: bool = False,
    ) -> None:
        """Unless it `may_lean` for the federation, a site with nothing to compare is left out."""
        self._rows, self._weights = rows, weights
        sites, logits = rows.sites, rows.logits(weights)
        thresholds = [
            operating_point.threshold(site, own, logits[span])
            for site, own, span in zip(sites.sites, sites.rows, sites.spans, strict=True)
        ]
        closeness = site_fit.closeness(
            _lead(logits) if sites.classes else logits - np.repeat(thresholds, sites.sizes)
        )
        if sites.weight is not None:
            closeness *= sites.weight
        scores = group_scores(rows, closeness, pretrained, positions)
        self.sites: dict[int, SitePricing] = {}
        # With no group to price, only the intercept can move, which is no use to an own bound.
        needs_scores = families is own_families and not may_lean
        for at in (at for at in positions if scores[at] or not needs_scores):
            site = SitePricing(
                sites.sites[at], sites.rows[at], scores[at], families, rows.basis.slots
            )
            if site.families or may_lean:
                site.pose(logits[sites.spans[at]], thresholds[at])
                self.sites[at] = site

        # The first prices show which evidence bears on each site, and the rates that set its
        # margin.
        self._solved()
        for site in self.sites.values():
            site.undo_smoothing()
        if len(pretrained.gaps):
            shared, _ = site_fit.with_intercepts(sites, rows.shared_logits(pretrained.weights))
            for at, site in self.sites.items():
                site.borrow(pretrained, shared[sites.spans[at]])

    def fair(self) -> np.ndarray:
        """Every stacked site's weights, at the best prices from where its search stands."""
        rows, fair = self._rows, self._solved()
        if not rows.model.has_monotone:
            return fair
        for _ in range(_MONOTONE_PASSES):
            shift = rows.logits(risk.in_order(rows, fair)) - rows.logits(fair)
            for at, site in self.sites.items():
                site.problem = site.problem._replace(shift=shift[rows.sites.spans[at]][: site.rows])
            fair = self._solved()
        return risk.in_order(rows, fair)

    def converge(self) -> None:
        """A lean can carry a site further than one search goes."""
        moving = list(self.sites.values())
        for _ in range(_MOST_SEARCHES):
            solutions = price_search.solve([site.problem for site in moving])
            far = [site.is_far_from(each) for site, each in zip(moving, solutions, strict=True)]
            for site, solution in zip(moving, solutions, strict=True):
                site.take(solution)
            moving = list(compress(moving, far))

    def _solved(self) -> np.ndarray:
        change = np.zeros((*self._weights.shape[:-2], self._rows.basis.slots))
        solutions = price_search.solve([site.problem for site in self.sites.values()])
        for (at, site), solution in zip(self.sites.items(), solutions, strict=True):
            change[at] = site.take(solution)
        return moved(self._weights, change)


def _lead(logits: np.ndarray) -> np.ndarray:
    """Of each row's highest logit over its next."""
    lead: np.ndarray = np.diff(np.sort(logits)[:, -2:])[:, 0]
    return lead


def _spread(logits: np.ndarray) -> float:
    """About their standard deviation. With classes, that of the difference of two."""
    if logits.ndim > 1:
        centred = logits - logits.mean(axis=1, keepdims=True)
        return float(np.sqrt(2) * np.mean([_spread(of_class) for of_class in centred.T]))
    ordered, rows = np.sort(logits), len(logits)
    return float(max((ordered[rows * 5 // 6] - ordered[rows // 6]) / 2, _LEAST_SPREAD))


class SitePricing:
    def __init__(
        self, site: SiteData, rows: Rows, scores: list[GroupScore], families: Families, slots: int
    ) -> None:
        self.scores, self._is_for_new_rows = scores, site.settings.aim == "new-rows"
        self._share, self._slots = site.settings.decision.share, slots
        self.warnings: tuple[str, ...] = ()
        groups = sum(len(grouping.groups) for grouping in rows.groupings)
        bounds = bounds_of(site.settings.fairness, site.definitions)
        self.rows = min(len(rows), _MOST_NUMBERS // (max(groups, 1) * max(len(bounds), 1)))
        self._priced = rows.take(np.arange(self.rows))
        self._favours_positive = site.favours_positive
        self._weight = relative(
            np.ones(self.rows) if rows.weight is None else rows.weight[: self.rows]
        )
        self.families = families(site, self._priced)

    def pose(self, logits: np.ndarray, threshold: float) -> None:
        self.threshold = threshold
        self.problem = self._problem(logits[: self.rows], threshold, self._share)
        self._upright, self._lean = self.problem.margin, np.zeros_like(self.problem.prices)

    def lean(self, lean: np.ndarray, start: np.ndarray) -> None:
        """Moves the model by these prices, and sets the site's own on top, from `start`."""
        margin, self._lean = self._upright + lean @ self.problem.directions, lean
        regret = self._regret(margin + self.threshold, self.threshold)
        self.problem = self.problem._replace(
            margin=margin, shift=np.zeros_like(margin), regret=regret, prices=start
        )

    def take(self, solution: price_search.Solution) -> np.ndarray:
        """Keeps the prices, and returns what they add to the weights."""
        self.problem = self.problem._replace(prices=solution.prices)
        self.curvature = solution.curvature
        too_tight = self.problem.family[solution.is_too_tight].tolist()
        names = {self.families[family].definition for family in too_tight}
        self.warnings = (aim.too_tight(names),) if names else ()
        prices = (self._lean + solution.prices).reshape(*self.problem.margin.shape[:-1], -1)
        change: np.ndarray = prices[..., :-1] @ self._directions_by_slot
        change[..., -1] += prices[..., -1]
        return change

    def is_far_from(self, solution: price_search.Solution) -> bool:
        moves = (solution.prices - self.problem.prices) @ self.problem.directions
        return bool(np.abs(moves).mean() > _SETTLED * self.problem.bandwidth[0])

    def undo_smoothing(self) -> None:
        """Smoothing's bias grows with the bandwidth's square, so a wider one shows what it is."""
        problem, smooth = self.problem, smoothing_of(self.problem)
        margin = problem.margin + smooth.moves(problem.prices)
        bias = smooth.counted(smooth.decisions(margin / np.sqrt(2)) - smooth.decisions(margin))
        is_of_a_group = problem.family < len(self.families)
        self.problem = problem._replace(intercept=problem.intercept - bias * is_of_a_group)

    def borrow(self, pretrained: Pretrained, shared_logits: np.ndarray) -> None:
        """Takes out of each rate the luck that the federation's evidence shows to be in it."""
        if not self._is_for_new_rows:
            return
        problem = self.problem
        margin = problem.margin + problem.prices @ problem.directions
        decisions = expit(margin / problem.bandwidth)
        intercept, doubt = problem.intercept.copy(), problem.doubt.copy()
        for score in (score for score in self.scores if score.borrowed is not None):
            reference = borrowing.nearest_rule(pretrained, score, shared_logits, margin)
            is_only = sum(other.grouping is score.grouping for other in self.scores) == 1
            for place, family in enumerate(self.families):
                if family.grouping.name != score.grouping.name:
                    continue
                luck = reference.luck(
                    family.bound.rate, self._favours_positive, self._priced, decisions
                )
                is_inside = family.groups == score.group
                outside_share = family.rows[~is_inside].sum() / family.rows.sum()
                is_corrected = is_inside | is_only
                rates = np.flatnonzero(problem.family == place)[is_corrected]
                intercept[rates] -= luck.gap * (outside_share - ~is_inside)[is_corrected]
                doubt[rates] = luck.doubt
        self.problem = problem._replace(intercept=intercept, doubt=doubt)

    def _regret(self, logits: np.ndarray, threshold: float) -> np.ndarray:
        """So scaled, a price shifts a logit alike at every operating point."""
        cut = expit(np.clip(threshold, -8, 8))
        regret: np.ndarray = (
            self._weight * (cut - expit(logits)) / (4 * cut * (1 - cut) * self.rows)
        )
        return regret

    def _problem(self, logits: np.ndarray, threshold: float, share: float | None) -> PriceProblem:
        families, rows, margin = self.families, self.rows, logits.T - threshold
        by_row = np.array(
            [
                (score.left_out if self._is_for_new_rows else score.fitted)[:rows]
                for score in self.scores
            ]
        ).reshape(-1, rows)
        means = by_row.mean(axis=1)
        self._directions_by_slot = np.reshape(
            [each.weights for each in self.scores], (-1, self._slots)
        )
        self._directions_by_slot[:, -1] -= means
        bandwidth = _BANDWIDTH * _spread(logits) * rows**-0.2
        if logits.ndim > 1:
            # Halved, as a yes or no decision's is, so that the highest price means the same.
            regret = -self._weight * softmax(margin, axis=0) / (2 * rows)
        else:
            regret = self._regret(logits, threshold)

        slopes = [family.slopes for family in families]
        intercept = [family.intercept for family in families]
        counts = [family.rows for family in families]
        by_family = [
            (each.bound.scale, each.bound.slack, each.errors_inside, each.judging_ratio)
            for each in families
        ]
        places: dict[tuple[str, str, int], int] = {}
        judged_with = [
            places.setdefault((each.definition, each.grouping.name, group), len(places))
            for each in families
            for group in each.groups.tolist()
        ]
        if share:
            judged_with += [len(places)] * 2
            # A family of two: the share that is flagged, and what it must stay.
            slopes.append(np.outer([1, 0], self._weight / rows))
            intercept.append(np.array([0, (self._weight * expit(margin / bandwidth)).mean()]))
            counts.append(np.full(2, _ROWS_BEHIND_A_SHARE))
            by_family.append((1, 0, 0, 0))
        if not counts:  # Only a lean can move this site. A family of one compares nothing.
            judged_with, by_family = [0], [(1, 0, 0, 0)]
            slopes, intercept, counts = [np.zeros((1, rows))], [np.zeros(1)], [np.ones(1)]
        family = np.repeat(np.arange(len(counts)), [len(each) for each in counts])
        scale, slack, errors_inside, ratio = np.array(by_family)[family].T
        return PriceProblem(
            margin=margin,
            shift=np.zeros(margin.shape),
            regret=regret,
            directions=np.vstack([by_row - means[:, None], np.ones(rows)]),
            slopes=np.vstack(slopes),
            intercept=np.concatenate(intercept),
            rows=np.concatenate(counts),
            doubt=np.ones(len(family)),
            family=family,
            judged_with=np.array(judged_with),
            scale=scale,
            slack=slack,
            errors_inside=errors_inside,
            judging_ratio=ratio,
            bandwidth=np.array([bandwidth]),
            prices=np.zeros((len(by_row) + 1) * (margin.size // rows)),
            given=np.array([each.given for each in families for _ in each.groups]),
        )
