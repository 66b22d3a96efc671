"""One site's quotas, as pairs of rates that are linear in its decisions. Nothing here is sent.

Divided by the site's part, a quota is a bound like any other, on the two rates

    target + the site's people / (part · all people) · (its own rate − its level)

So the same prices and the same repair meet it, beside the site's own constraints.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from evenhand.constraints.excess import Constraints, LinearCounts
from evenhand.dataset.holdings import Grouping, Holdings, Rows
from evenhand.fairness.definitions import SHARE_SELECTED, Rate
from evenhand.learning.linear_rates import Family
from evenhand.private_fit.columns import group_tag
from evenhand.private_fit.host_rows import counting, hashed, places_among, shares_of_people
from evenhand.private_fit.messages import AskNoisyLevels
from evenhand.private_fit.quotas import LEEWAY, Quota
from evenhand.private_fit.sums import BoundedSums


class Pair(NamedTuple):
    """Two groups' rates under one quota, each intercept + slopes @ decisions."""

    quota: Quota
    groups: list[int]
    slopes: np.ndarray  # (2, rows)
    intercept: np.ndarray
    people: np.ndarray  # part · all people: the hits that move each rate by 1
    limit: float
    aim: float
    leeway: float

    def past(self, bound: float, decided: np.ndarray) -> float:
        rates = self.intercept + self.slopes @ decided
        return float(self.quota.bound.scale * rates.max() - rates.min() - bound)


class OwnQuotas:
    def __init__(
        self, own: Holdings, request: AskNoisyLevels, quotas: Sequence[Quota], aim: str
    ) -> None:
        """`own` are one site's holdings, and `request` is what the counts answered."""
        (self._site,), sums = own.sites, BoundedSums(own)
        self._is_for_new_rows, self._quotas = aim == "new-rows", []
        for quota in quotas:
            (people,), (hits,) = sums.at_sites(request, quota.asked, quota.bound.rate)
            rate = hits.sum() / people.sum() if people.any() else quota.common
            level = quota.common + quota.kept * (rate - quota.common)
            self._quotas.append((quota, people[np.isin(quota.asked, quota.tags)], level))

    def pairs(self, rows: Rows) -> Iterator[Pair]:
        """Over the site's training rows, with any that only steer, or over a sample of those."""
        tags = hashed(rows, group_tag)
        for quota, people, level in self._quotas:
            weight, if_negative, if_positive = counted(
                rows, quota.bound.rate, self._site.favours_positive
            )
            places = np.flatnonzero(np.isin(quota.asked, quota.tags))
            shares = weight * (places_among(quota.asked, tags) == places[:, None])
            is_here = shares.any(axis=1)
            shares[is_here] /= shares[is_here].sum(axis=1, keepdims=True)
            for two in map(list, combinations(range(len(people)), 2)):
                if not is_here[two].any():
                    continue
                all_people = quota.people[two] * np.mean(people[two] / quota.people[two])
                lever = is_here[two] * people[two] / all_people
                limit, aim = quota.limits[*two], quota.aims[*two]
                yield Pair(
                    quota,
                    two,
                    slopes=lever[:, None] * shares[two] * (if_positive - if_negative),
                    intercept=quota.targets[two] + lever * (shares[two] @ if_negative - level),
                    people=all_people,
                    limit=limit,
                    aim=aim if self._is_for_new_rows else limit,
                    leeway=LEEWAY * is_here[two] @ (1 / all_people),
                )

    def families(self, rows: Rows) -> list[Family]:
        """For the search for prices. Their margin is the federation's, and is in their bounds."""
        return [
            Family(
                definition=pair.quota.definition,
                bound=pair.quota.bound._replace(slack=pair.aim),
                errors_inside=0,
                judging_ratio=0,
                grouping=Grouping(f"quota {place}", (), np.zeros(0, np.int32)),
                groups=np.arange(2),
                slopes=pair.slopes,
                intercept=pair.intercept,
                # Firmer than an own bound, since small misses at many sites add up. As there, the
                # pairs that push on one group share their force.
                rows=np.sqrt(pair.people * pair.quota.people[pair.groups])
                / (len(pair.quota.tags) - 1),
                given=1,
            )
            for place, pair in enumerate(self.pairs(rows))
        ]


def counted(rows: Rows, rate: Rate, favours_positive: bool) -> np.ndarray:
    """`counting`, as in the sums: a person counts once, and a row with no label not at all."""
    by_row = counting(rate, rows.label, favours_positive)
    labelled = np.arange(len(rows)) if rows.has_label is None else np.flatnonzero(rows.has_label)
    weight = np.zeros(len(rows))
    weight[labelled] = 1 if rows.unit is None else shares_of_people(rows.unit[labelled])
    by_row[0] *= weight
    return by_row


def with_quotas(own: Constraints | None, pairs: Sequence[Pair], rows: Rows) -> Constraints:
    """For the repair: each pair is one more family, of hits over `Pair.people`."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    # A row is in one group at most, so its pair's two slopes can share a column.
    hits = np.array([pair.people @ pair.slopes for pair in pairs]).T / weight[:, None]
    is_second = np.array([pair.slopes[1] != 0 for pair in pairs]).T
    own_stratum = np.zeros(len(rows), np.intp) if own is None else own.stratum
    _, example, stratum = np.unique(
        np.c_[own_stratum, hits, is_second], axis=0, return_index=True, return_inverse=True
    )
    first_rate = 2 * np.arange(len(pairs))
    rate, people = first_rate + is_second[example], np.concatenate([pair.people for pair in pairs])
    intercept = people * np.concatenate([pair.intercept for pair in pairs])
    quotas = Constraints(
        stratum=stratum,
        strata=len(example),
        numerator=LinearCounts(rate, hits[example], intercept),
        denominator=LinearCounts(rate, np.zeros(rate.shape), people),
        family=np.repeat(np.arange(len(pairs)), 2),
        first_rate=first_rate,
        scale=np.array([pair.quota.bound.scale for pair in pairs]),
        slack=np.array([pair.limit + pair.leeway for pair in pairs]),
        is_error_rate=np.array([pair.quota.bound.rate != SHARE_SELECTED for pair in pairs]),
        weight=rows.weight,
        has_quotas=True,
    )
    return quotas if own is None else quotas.beside(own.in_finer_strata(stratum, example))
