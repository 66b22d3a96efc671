"""A site's constraints as bounds on rates that follow from how many rows each cell selects.

A cell is the rows that share a label and every group. A family is one rate, compared across the
groups of one grouping. It holds when `scale · largest − smallest ≤ slack`, which says both
"the gap is within the tolerance" and "the ratio is above the floor".
"""

from dataclasses import dataclass

import numpy as np

from evenhand.data.holdings import Grouping, Rows, SiteData
from evenhand.fairness.counts import confusion
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED, Cell
from evenhand.fairness.guarantee import training_tolerance

# Keeps a gap that equals its tolerance in exact arithmetic from passing it in floating point.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Counting:
    """Rows of some kind for each rate: `positives @ slope + intercept`."""

    slope: np.ndarray  # (cells, rates)
    intercept: np.ndarray  # (rates,)

    def __call__(self, positives: np.ndarray) -> np.ndarray:
        return positives @ self.slope + self.intercept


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
        rows = self.denominator(positives)
        return self.numerator(positives) / np.where(rows > 0, rows, np.nan)

    def excess(self, positives: np.ndarray) -> np.ndarray:
        """How far each family is from holding. A rate that the decisions leave undefined fails."""
        rates = self.rates(positives)
        largest = np.maximum.reduceat(rates, self.first_rate, axis=-1)
        smallest = np.minimum.reduceat(rates, self.first_rate, axis=-1)
        excess = self.scale * largest - smallest - self.slack
        excess = np.where((excess > -_ROUNDING) & (largest > smallest), excess + _ROUNDING, 0)
        return np.where(largest == largest, excess, 1)

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Every ordered pair of rates within a family."""
        same = self.family[:, None] == self.family
        np.fill_diagonal(same, False)
        higher, lower = np.nonzero(same)
        return higher, lower


def tolerances(site: SiteData, rows: Rows, grouping: Grouping) -> dict[str, float]:
    """What the site trains at: with `guarantee`, a margin inside its own tolerances."""
    wanted, confidence = site.settings.fairness, site.settings.guarantee
    if not confidence:
        return wanted
    favourable = rows.label == site.favours_positive
    counts = confusion(grouping.codes, len(grouping.groups), favourable, favourable).sum(axis=-1)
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

    def counting(cells: frozenset[Cell], members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counted = np.array([[(y, s) in cells for s in (False, True)] for y in (False, True)], float)
        by_cell = counted[favourable[example].astype(int)]
        if_negative, if_positive = by_cell.T if site.favours_positive else by_cell.T[::-1]
        return members * (if_positive - if_negative)[:, None], (size * if_negative) @ members

    numerators, denominators, bounds = [], [], []
    for grouping in rows.groupings:
        members = grouping.codes[example, None] == np.arange(len(grouping.groups))
        wanted = tolerances(site, rows, grouping) if with_margin else site.settings.fairness
        for name, bound in wanted.items():
            definition = DEFINITIONS[name]
            for rate in definition.rates:
                slope, intercept = counting(rate.denominator, members)
                defined = intercept + size @ np.maximum(slope, 0) >= least_rows
                if defined.sum() >= 2:
                    numerators.append(counting(rate.numerator, members[:, defined]))
                    denominators.append((slope[:, defined], intercept[defined]))
                    window = (bound, 0.0) if definition.is_ratio else (1.0, bound)
                    bounds.append((*window, rate != SHARE_SELECTED))
    if not bounds:
        return None
    rates = np.array([len(intercept) for _, intercept in numerators])
    return Constraints(
        cell,
        size,
        Counting(*map(np.hstack, zip(*numerators, strict=True))),
        Counting(*map(np.hstack, zip(*denominators, strict=True))),
        np.repeat(np.arange(len(rates)), rates),
        np.cumsum(rates) - rates,
        *np.array(bounds).T,
    )
