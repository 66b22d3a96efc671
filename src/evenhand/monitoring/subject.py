"""The site that is monitored: its model, and what its run knows of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from evenhand.config import SiteSettings, Value
from evenhand.dataset.groups import GroupFinder
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.features import Encoding
from evenhand.evidence.details import SiteDetails
from evenhand.evidence.results import SiteResults
from evenhand.fairness.counts import divide
from evenhand.fairness.definitions import Rate, accuracy_for
from evenhand.fairness.tally import Tally
from evenhand.models.fitted import FittedModel
from evenhand.monitoring.reference import Reference
from evenhand.tables import cells


class ServedModel(Protocol):
    """What monitoring uses of `serving.site_model.SiteModel`, which is in a higher layer."""

    @property
    def name(self) -> str: ...
    @property
    def settings(self) -> SiteSettings: ...
    @property
    def labels(self) -> LabelValues: ...
    @property
    def encoding(self) -> Encoding: ...
    @property
    def fitted(self) -> FittedModel: ...
    @property
    def risk(self) -> FittedModel | None: ...
    @property
    def typical(self) -> np.ndarray: ...
    @property
    def profile(self) -> np.ndarray: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    def groups(self, finder: GroupFinder, rows: np.ndarray | None = None) -> np.ndarray | None: ...


@dataclass(frozen=True)
class Subject:
    model: ServedModel
    results: SiteResults
    details: SiteDetails
    reference: Reference | None  # A site that trained before run format 4 has none.
    label: str
    positive: tuple[Value, ...]  # as the settings list them, with any that no training row had
    site_column: str | None
    joined: bool
    floor: int  # the fewest of its rows, or units, that gave a category a name

    @cached_property
    def positive_keys(self) -> set[str]:
        labels = self.model.labels
        return set(cells.value_keys([labels.positive, *labels.positives, *self.positive]))

    @cached_property
    def negative_keys(self) -> set[str]:
        labels = self.model.labels
        return set(cells.value_keys([labels.negative, *labels.negatives]))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.labels.class_names

    @cached_property
    def favourable_code(self) -> int | None:
        """As a label or a decision. With classes, a site may favour none."""
        if self.results.favourable is None:
            return None
        (key,) = cells.value_keys([self.results.favourable])
        return self.codes[key] if self.classes else int(key in self.positive_keys)

    @cached_property
    def codes(self) -> dict[str, int]:
        """By the key of each value of the label."""
        if classes := self.model.labels.classes:
            return {key: place for place, key in enumerate(cells.value_keys(classes))}
        return dict.fromkeys(self.negative_keys, 0) | dict.fromkeys(self.positive_keys, 1)

    @property
    def favours_positive(self) -> bool:
        """False only for a binary label whose negative value is the favourable one."""
        return bool(self.classes) or self.favourable_code == 1

    @cached_property
    def held_out_design_effect(self) -> float:
        """How many held-out rows are worth one independent row."""
        effects, accuracy = [1.0], accuracy_for(self.classes)
        shares = self.results.definitions["demographic_parity"].rates
        if self.reference is not None:
            effects.append(float(self.reference.scores[0].counts.design_effect))
        for tally in self.results.tallies():
            if (size := tally.sizes(accuracy).sum()) > 0:
                effects.append(tally.counts.sum() / size)
            if tally.is_weighted:
                effects += [_across_groups(tally, rate) for rate in (accuracy, *shares)]
        return float(max(effects))


def _across_groups(tally: Tally, rate: Rate) -> float:
    """The design effect of a rate of all the rows, where some groups may weigh more than others."""
    weights = tally.counts.sum(axis=(1, 2))
    return float(np.nansum(divide(weights**2, tally.sizes(rate))) / max(weights.sum(), 1))
