"""A site's constraints as bounds on rates that follow from how many rows each cell selects.

A cell is the rows that share a label and every group. A family is one rate, compared across the
groups of one grouping. It holds when `scale · largest − smallest ≤ slack`, which says both
"the gap is within the tolerance" and "the ratio is above the floor".
"""

from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.constraints.running_maximum import Spans
from evenhand.dataset.holdings import Rows, SiteData
from evenhand.fairness.counts import confusion, divide
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED, ConfusionEntry
from evenhand.fairness.guarantee import training_tolerance

# Keeps a gap that equals its tolerance in exact arithmetic from passing it in floating point.
_ROUNDING = 1e-12
# A tolerance below this asks for rates that are equal, which whole rows seldom allow.
_FINEST_TOLERANCE = 0.001
# Up to this many entries, a table of every rate after every flip is the quicker way.
_SMALL_TABLE = 20_000


@dataclass(frozen=True)
class Counting:
    """Rows of some kind for each rate. Each positive decision in a cell adds `slope` to `rate`."""

    rate: np.ndarray  # (cells, families): a cell belongs to one rate of a family at most
    slope: np.ndarray  # (cells, families); 0 where it belongs to none
    intercept: np.ndarray  # (rates,)

    def __call__(self, positives: np.ndarray) -> np.ndarray:
        terms = (positives[:, None] * self.slope).ravel()
        return np.bincount(self.rate.ravel(), terms, len(self.intercept)) + self.intercept

    def along(self, positives: np.ndarray, cells: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """(flips, rates): the counts after each flip."""
        steps = np.zeros((len(cells), len(self.intercept)))
        steps[np.arange(len(cells))[:, None], self.rate[cells]] = signs[:, None] * self.slope[cells]
        return self(positives) + steps.cumsum(axis=0)

    def terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell, rate and slope of each entry that is not 0."""
        cell, family = np.nonzero(self.slope)
        return cell, self.rate[cell, family], self.slope[cell, family]


@dataclass(frozen=True)
class Constraints:
    cell: np.ndarray  # of each row
    cell_size: np.ndarray
    numerator: Counting
    denominator: Counting
    family: np.ndarray  # of each rate, ascending
    first_rate: np.ndarray  # of each family
    scale: np.ndarray
    slack: np.ndarray
    of_errors: np.ndarray  # the family's rate depends on the labels

    def positives(self, decisions: np.ndarray) -> np.ndarray:
        return np.bincount(self.cell, decisions, len(self.cell_size))

    def rates(self, positives: np.ndarray) -> np.ndarray:
        return divide(self.numerator(positives), self.denominator(positives))

    def excess(self, positives: np.ndarray) -> np.ndarray:
        """How far each family is from holding. A rate that the decisions leave undefined fails."""
        return self.excess_of(self.rates(positives))

    def excess_of(self, rates: np.ndarray) -> np.ndarray:
        largest = np.maximum.reduceat(rates, self.first_rate, axis=-1)
        smallest = np.minimum.reduceat(rates, self.first_rate, axis=-1)
        return self._excess_between(largest, smallest)

    def excess_along(
        self, positives: np.ndarray, cells: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """(flips, families): `excess` after each flip, which adds its sign to its cell."""
        countings = self.numerator, self.denominator
        if len(cells) * len(self.family) <= _SMALL_TABLE:
            parts, wholes = (counting.along(positives, cells, signs) for counting in countings)
            return self.excess_of(divide(parts, wholes))
        largest, smallest = np.zeros((2, len(cells), len(self.first_rate)))
        for family, moved in enumerate(self.numerator.rate[cells].T):
            spans = Spans(np.flatnonzero(self.family == family), moved)
            parts, wholes = (
                spans.totals(counting(positives), signs * counting.slope[cells, family])
                for counting in countings
            )
            rates = divide(parts, wholes)
            largest[:, family], smallest[:, family] = spans.largest(rates), -spans.largest(-rates)
        return self._excess_between(largest, smallest)

    def give_or_take_a_row(self) -> "Constraints | None":
        """With one row's room where a tolerance leaves next to none. None if none does."""
        one_row = 1 / np.maximum.reduceat(self.denominator.intercept, self.first_rate)
        too_fine = self.slack + (1 - self.scale) < np.minimum(one_row, _FINEST_TOLERANCE)
        if not too_fine.any():
            return None
        return replace(self, slack=np.where(too_fine, one_row, self.slack))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Every ordered pair of rates within a family."""
        same = self.family[:, None] == self.family
        np.fill_diagonal(same, False)
        higher, lower = np.nonzero(same)
        return higher, lower

    def _excess_between(self, largest: np.ndarray, smallest: np.ndarray) -> np.ndarray:
        excess = self.scale * largest - smallest - self.slack
        excess = np.where((excess > -_ROUNDING) & (largest > smallest), excess + _ROUNDING, 0)
        return np.where(largest == largest, excess, 1)


@dataclass(frozen=True)
class Rehearsal(SiteData):
    """A site that trains on a part of its rows, with the margin that it would take on them all."""

    whole: Rows = field(kw_only=True)


def tolerances(site: SiteData, grouping: str) -> dict[str, float]:
    """What the site trains at: with `guarantee`, a margin inside its own tolerances."""
    wanted, confidence = site.settings.fairness, site.settings.guarantee
    if not confidence:
        return wanted
    # The training rows stand for the reserved ones, which are as many and must stay unseen.
    rows = site.whole if isinstance(site, Rehearsal) else site.train
    groups = next(one for one in (*rows.groupings, rows.joint) if one.name == grouping)
    favourable = rows.label == site.favours_positive
    counts = confusion(groups.codes, len(groups.groups), favourable, favourable).sum(axis=-1)
    return {
        name: training_tolerance(DEFINITIONS[name], tolerance, confidence, counts)
        for name, tolerance in wanted.items()
    }


def constraints_of(
    site: SiteData, rows: Rows, *, with_margin: bool = True, least_rows: int = 1
) -> Constraints | None:
    """Over the rates that rest on `least_rows` or more. None when there is nothing to compare."""
    if not site.settings.fairness or not rows.groupings:
        return None
    favourable = rows.label == site.favours_positive
    cell = favourable.astype(np.int64)
    for grouping in rows.groupings:
        joined = cell * (len(grouping.groups) + 1) + grouping.codes + 1
        _, example, cell = np.unique(joined, return_index=True, return_inverse=True)
    size = np.bincount(cell).astype(float)

    def counted(cells: frozenset[ConfusionEntry]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each cell's rows are counted if decided negative, and if decided positive."""
        table = np.array([[(y, s) in cells for s in (False, True)] for y in (False, True)], float)
        unselected, selected = table[favourable[example].astype(int)].T
        return (unselected, selected) if site.favours_positive else (selected, unselected)

    def counting(
        cells: frozenset[ConfusionEntry], group: np.ndarray, defined: np.ndarray
    ) -> Counting:
        """Of one family, which has a rate for each of the `defined` groups."""
        if_negative, if_positive = counted(cells) * np.append(defined, False)[group]
        rate = np.maximum(defined.cumsum()[group] - 1, 0)
        intercept = np.bincount(rate, size * if_negative, defined.sum())
        return Counting(rate[:, None], (if_positive - if_negative)[:, None], intercept)

    numerators, denominators, bounds = [], [], []
    for grouping in rows.groupings:
        group = grouping.codes[example]
        wanted = tolerances(site, grouping.name) if with_margin else site.settings.fairness
        for name, bound in wanted.items():
            definition = DEFINITIONS[name]
            for rate in definition.rates:
                may_count = size * np.maximum(*counted(rate.denominator))
                most_rows = np.bincount(group + 1, may_count, len(grouping.groups) + 1)[1:]
                defined = most_rows >= least_rows
                if defined.sum() >= 2:
                    numerators.append(counting(rate.numerator, group, defined))
                    denominators.append(counting(rate.denominator, group, defined))
                    window = (bound, 0.0) if definition.is_ratio else (1.0, bound)
                    bounds.append((*window, rate != SHARE_SELECTED))
    if not bounds:
        return None
    rates = np.array([len(one.intercept) for one in numerators])
    first_rate = np.cumsum(rates) - rates
    return Constraints(
        cell,
        size,
        _side_by_side(numerators, first_rate),
        _side_by_side(denominators, first_rate),
        np.repeat(np.arange(len(rates)), rates),
        first_rate,
        *np.array(bounds).T,
    )


def _side_by_side(families: list[Counting], first_rate: np.ndarray) -> Counting:
    return Counting(
        np.hstack([one.rate for one in families]) + first_rate,
        np.hstack([one.slope for one in families]),
        np.hstack([one.intercept for one in families]),
    )
