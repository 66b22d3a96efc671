"""Whether a guarantee's check could pass, told from counts before any model exists.

This only decides whether to try. A site that does not try claims nothing, so the chance of a wrong
guarantee can only fall, whatever the counts show of the rows that would be reserved.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS, Definition, Rate
from evenhand.fairness.guarantee import RATE_LIMITS, factor_on_rows
from evenhand.fairness.intervals import pair_bounds

# Rates near 0 or 1 have the narrowest bounds. To rule out only what is hopeless, the odds of being
# selected are taken to be this many times more convenient than expected.
_HOPEFUL_ODDS = 3
_HOPEFUL_ERROR_RATE = 0.1


class _Comparison(NamedTuple):
    definition: Definition
    tolerance: float
    rate: Rate
    sizes: np.ndarray  # of the two smallest groups, which have the widest bound


class Prospects:
    def __init__(
        self,
        constraints: Mapping[str, float],
        confidence: float,
        strata: list[np.ndarray],
        selected_share: float,
    ) -> None:
        """`strata` has, for each grouping, the people to reserve by [group, label is favourable].

        `selected_share` is how many of them a model is expected to select.
        """
        self._confidence = confidence
        self._selected = float(np.clip(selected_share, *RATE_LIMITS))
        self._comparisons = [
            compared for people in strata for compared in self._compared(constraints, people)
        ]

    @property
    def could_pass(self) -> bool:
        """Whether a model would pass that gave every group the same, convenient rates."""
        return self._has_every_rate and all(map(self._is_narrow_enough, self._comparisons))

    @property
    def shortfall(self) -> float | None:
        """How many times the rows would give the check a good chance. None if none would."""
        if not self._has_every_rate:
            return None
        # Nothing is known of an error rate yet, and one of 0.5 varies most.
        factor = max(
            factor_on_rows(
                definition,
                tolerance,
                self._confidence,
                0.5 if rate.needs_label else self._selected,
                sizes,
            )
            for definition, tolerance, rate, sizes in self._comparisons
        )
        return factor if 1 < factor < math.inf else None

    @property
    def _has_every_rate(self) -> bool:
        sizes = [compared.sizes for compared in self._comparisons]
        return bool(sizes) and all(len(two) == 2 and two.all() for two in sizes)

    def _compared(
        self, constraints: Mapping[str, float], people: np.ndarray
    ) -> Iterator[_Comparison]:
        counts = people[:, :, None] * np.array([1 - self._selected, self._selected])
        for name, tolerance in constraints.items():
            for rate in DEFINITIONS[name].rates:
                sizes = np.sort(rows_in(rate.denominator, counts))[:2]
                yield _Comparison(DEFINITIONS[name], tolerance, rate, sizes)

    def _is_narrow_enough(self, compared: _Comparison) -> bool:
        definition, tolerance, rate, sizes = compared
        rates, tail = np.full(2, self._hopeful(definition, rate)), 1 - self._confidence
        _, unfair_end = pair_bounds(rates, sizes, tail, tail, definition.is_ratio)
        return definition.excess(unfair_end[0, 1], tolerance) <= 0

    def _hopeful(self, definition: Definition, rate: Rate) -> float:
        """A ratio's bound narrows as the rate nears 1, and a difference's near either end."""
        odds = self._selected / (1 - self._selected)
        odds = odds * _HOPEFUL_ODDS if definition.is_ratio else min(odds, 1 / odds) / _HOPEFUL_ODDS
        share = odds / (1 + odds)
        return min(share, _HOPEFUL_ERROR_RATE) if rate.needs_label else share
