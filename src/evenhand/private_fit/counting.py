"""Asking the sites for noisy counts, and reading them as numbers of people."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evenhand.privacy.accountant import Budget, NoisySum
from evenhand.private_fit.messages import AskNoisyCounts
from evenhand.private_fit.noisy_histogram import Grid, NoisyHistogram
from evenhand.private_fit.sums import unit_length
from evenhand.protocol.sites import Sites

GROUPS = ""  # stands for the groups among the keys of columns
_FILLED = 3.3  # deviations of the noise


@dataclass
class Counted:
    """By key."""

    deviations: dict[str, float] = field(default_factory=dict)
    histograms: dict[str, NoisyHistogram] = field(default_factory=dict)
    others: dict[str, np.ndarray] = field(default_factory=dict)  # after the bins: text and blanks
    categories: dict[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None

    def people(self) -> float:
        """Roughly, and at least 1: the most that any column has placed."""
        totals = [
            each.counts.sum() + self.others[key].sum() for key, each in self.histograms.items()
        ]
        totals += [
            counts[counts > _FILLED * self.deviations[key]].sum()
            for key, counts in self.categories.items()
        ]
        return float(np.quantile(totals, 0.75).clip(1)) if totals else 1.0


class Counter:
    def __init__(self, budget: Budget, sites: Sites) -> None:
        self._budget, self._sites = budget, sites
        self.buckets: dict[str, int] = {}

    def deviation(self, step: int, columns: float) -> float:
        """Of a count, where this many columns share the sum equally."""
        in_sum = self._budget.noise_in_sum(f"counts {step + 1}", len(self._sites.names))
        return float(in_sum * np.sqrt(max(columns, 1)))

    def count(
        self,
        step: int,
        grids: dict[str, Grid],
        categories: dict[str, list[str]],
        *,
        with_groups: bool = False,
        emphasis: Mapping[str, float] | None = None,
    ) -> Counted:
        keys, counted = [*grids, *categories, *[GROUPS] * with_groups], Counted()
        if not keys:
            return counted
        scales = unit_length(np.array([(emphasis or {}).get(key, 1.0) for key in keys]))
        counted.deviations = dict(zip(keys, self.deviation(step, 1) / scales, strict=True))
        edges = [grid.edges for grid in grids.values()]
        lengths = [*map(len, edges)]
        request = AskNoisyCounts(
            step,
            [*grids],
            np.hstack([[], *edges]),
            lengths,
            categories,
            self.buckets,
            with_groups,
            scales,
        )
        sizes = [
            *(length + 1 for length in lengths),
            *(len(names) + 2 for names in categories.values()),
        ]
        parts = np.split(
            self._sites.total(request, NoisySum).in_people, np.cumsum(sizes, dtype=int)
        )
        for key, part, scale in zip(keys, parts, scales, strict=False):
            people = part / scale
            if key in grids:
                counted.others[key] = people[-2:]
                counted.histograms[key] = NoisyHistogram(
                    grids[key], people[:-2], counted.deviations[key]
                )
            elif key in categories:
                counted.categories[key] = people
            else:
                counted.groups = people
        return counted
