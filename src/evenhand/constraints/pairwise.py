"""The linear constraints of all the stacked sites, as one inequality for each ordered pair:

    violation = scale · rate of the higher − rate of the lower − slack ≤ 0

Strata, rates and pairs are numbered through all the sites, so that NumPy works on all at once.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from evenhand.constraints.excess import Constraints, SparseSlopes
from evenhand.encoding.stacked import StackedSites


class Rates(NamedTuple):
    intercept: np.ndarray  # the rate if every row is decided negative
    rows: np.ndarray  # its denominator
    site_rows: np.ndarray


class Pairs(NamedTuple):
    site: np.ndarray
    higher: np.ndarray
    lower: np.ndarray
    scale: np.ndarray
    slack: np.ndarray
    is_error_rate: np.ndarray
    other_groups: np.ndarray  # with how many groups each of the two is compared


Table = TypeVar("Table", SparseSlopes, Rates, Pairs)


class PairwiseConstraints:
    def __init__(self, sites: StackedSites, constraints: Sequence[Constraints | None]) -> None:
        # Stratum 0 holds the rows of the sites that have no linear constraint.
        self._stratum = np.zeros(len(sites.site), np.intp)
        self._weight, self._strata, first_rate = sites.weight, 1, 0
        nothing = np.zeros(0, np.intp)
        slopes = [SparseSlopes._make([nothing] * len(SparseSlopes._fields))]
        rates = [Rates._make([nothing] * len(Rates._fields))]
        pairs = [Pairs._make([nothing] * len(Pairs._fields))]

        for position, of_site in enumerate(constraints):
            if of_site is None or not of_site.is_linear:
                continue
            self._stratum[sites.spans[position]] = of_site.stratum + self._strata
            rows = of_site.denominator.intercept
            stratum, rate, slope = of_site.numerator.nonzero_slopes()
            slopes.append(
                SparseSlopes(stratum + self._strata, rate + first_rate, slope / rows[rate])
            )
            site_rows = np.full(len(rows), sites.sizes[position])
            rates.append(Rates(of_site.numerator.intercept / rows, rows, site_rows))
            pairs.append(_pairs(of_site, position, first_rate))
            self._strata += of_site.strata
            first_rate += len(rows)

        self._slopes, self.rates, self.pairs = _joined(slopes), _joined(rates), _joined(pairs)

    def rates_of(self, decided_positive: np.ndarray) -> np.ndarray:
        weighed = decided_positive if self._weight is None else decided_positive * self._weight
        positives = np.bincount(self._stratum, weighed, self._strata)
        added = positives[self._slopes.stratum] * self._slopes.slope
        rates: np.ndarray = (
            np.bincount(self._slopes.rate, added, len(self.rates.rows)) + self.rates.intercept
        )
        return rates

    def violations(self, rates: np.ndarray) -> np.ndarray:
        pairs = self.pairs
        by_pair: np.ndarray = pairs.scale * rates[pairs.higher] - rates[pairs.lower] - pairs.slack
        return by_pair

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """For each row, n · ∂(Σ multiplier · violation) / ∂(its decision), at a site of n rows.

        That is for each unit of the row's weight.
        """
        pairs, slopes, rates = self.pairs, self._slopes, len(self.rates.rows)
        as_higher = np.bincount(pairs.higher, multipliers * pairs.scale, rates)
        by_rate = as_higher - np.bincount(pairs.lower, multipliers, rates)
        by_slope = by_rate[slopes.rate] * slopes.slope * self.rates.site_rows[slopes.rate]
        by_stratum = np.bincount(slopes.stratum, by_slope, self._strata)
        return by_stratum.astype(np.float32)[self._stratum]


def _pairs(constraints: Constraints, position: int, first_rate: int) -> Pairs:
    higher, lower = constraints.pairs()
    family = constraints.family[higher]
    return Pairs(
        site=np.full(len(higher), position),
        higher=higher + first_rate,
        lower=lower + first_rate,
        scale=constraints.scale[family],
        slack=constraints.slack[family],
        is_error_rate=constraints.is_error_rate[family],
        other_groups=np.bincount(constraints.family)[family] - 1,
    )


def _joined(tables: list[Table]) -> Table:
    """Tables with the same columns, end to end."""
    return type(tables[0])(*(np.concatenate(column) for column in zip(*tables, strict=True)))
