"""How many people are behind a site's results. A person is a row, or all the rows of one unit."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from evenhand.dataset.holdings import SiteData
from evenhand.fairness.counts import is_among
from evenhand.fairness.definitions import Definition
from evenhand.runs.held_out import HeldOut


@dataclass(frozen=True)
class HeadCounts:
    """Where nobody has been counted, all are 0."""

    held_out: int = 0
    positive: int = 0
    negative: int = 0
    # By definition: the fewest behind any one group's rate. A group with none has no rate.
    in_smallest_group: dict[str, int] = field(default_factory=dict)
    # With `classes`, in the place of `positive` and `negative`: in each class, and in the others.
    by_class: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, held_out: HeldOut) -> Self:
        site, person = held_out.site, _person_of(held_out)
        is_labelled, label = held_out.is_labelled, held_out.rows.label

        def people(among: np.ndarray) -> int:
            return len(np.unique(person[among]))

        def in_and_outside(place: int) -> tuple[int, int]:
            return people(is_labelled & (label == place)), people(is_labelled & (label != place))

        positive, negative = (0, 0) if site.classes else in_and_outside(True)
        return cls(
            people(is_labelled),
            positive,
            negative,
            {
                name: _in_smallest_group(site.definitions[name], site, held_out, person)
                for name in site.settings.fairness
            },
            tuple(map(in_and_outside, range(len(site.classes)))),
        )

    def of_class(self, place: int) -> "HeadCounts":
        """As if that class were the positive label."""
        positive, negative = self.by_class[place] if self.by_class else (0, 0)
        return HeadCounts(self.held_out, positive, negative)


def _person_of(held_out: HeldOut) -> np.ndarray:
    rows = held_out.rows
    return np.arange(len(rows)) if rows.unit is None else rows.unit


def _in_smallest_group(
    definition: Definition, site: SiteData, held_out: HeldOut, person: np.ndarray
) -> int:
    label, decided = held_out.rows.label, held_out.decided
    if not site.classes:
        label, decided = label == site.favours_positive, decided == site.favours_positive
    counts = []
    for rate in definition.rates:
        is_counted = is_among(rate.denominator, label, decided)
        is_counted &= held_out.is_labelled | (not definition.needs_label)
        for grouping in held_out.rows.groupings:
            pairs = np.column_stack([grouping.codes, person])[is_counted & (grouping.codes >= 0)]
            _, by_group = np.unique(np.unique(pairs, axis=0)[:, 0], return_counts=True)
            counts += by_group.tolist()
    return min(counts, default=0)
