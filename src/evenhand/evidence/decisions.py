"""A model's decisions on some of a site's rows, and what they show of its constraints."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData, united
from evenhand.dataset.weights import relative
from evenhand.encoding.design import Design
from evenhand.evidence.groups import tally_groupings
from evenhand.evidence.performance import Performance, performance
from evenhand.fairness.definitions import Definition
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import TAIL, Estimate, estimate
from evenhand.models.fitted import FittedModel

# What the two kinds of rows are called in `Estimate.violated_on`.
LABELLED, UNLABELLED = "labelled", "unlabelled"


@dataclass(frozen=True)
class DecidedRows:
    logits: np.ndarray
    decided: np.ndarray  # as `Rows.label`
    tallies: list[Tally]
    classes: tuple[str, ...] = ()

    def performance(self, rows: Rows) -> Performance:
        """`rows` are those that were decided."""
        return performance(
            rows.label,
            self.decided,
            self.logits,
            weight=rows.weight,
            unit=rows.unit,
            classes=self.classes,
        )


@dataclass(frozen=True)
class DecidedSplit:
    """One of a site's splits, and the unlabelled rows that join it where no label is needed."""

    site: SiteData
    rows: Rows
    labelled: DecidedRows
    unlabelled_rows: Rows | None
    unlabelled_decided: np.ndarray | None

    def joining(self, definition: Definition) -> int:
        """How many unlabelled rows count in this definition's gap."""
        rows = self.unlabelled_rows
        return 0 if rows is None or definition.needs_label else len(rows)

    def tallies(self, definition: Definition) -> list[Tally]:
        return self.together if self.joining(definition) else self.labelled.tallies

    def estimate(self, name: str, tail: float = TAIL) -> Estimate:
        """The two kinds of rows may be of different people, so neither can outvote the other."""
        definition, tolerance = self.site.definitions[name], self.site.settings.fairness[name]
        whole = estimate(definition, self.tallies(definition), tail)
        if not (self.joining(definition) and len(self.rows)):
            return whole
        apart = {LABELLED: self.labelled.tallies, UNLABELLED: self.unlabelled}
        return whole.heeding(
            {kind: estimate(definition, tallies, tail) for kind, tallies in apart.items()},
            tolerance,
        )

    def estimates(self, tail: float = TAIL) -> dict[str, Estimate]:
        return {name: self.estimate(name, tail) for name in self.site.settings.fairness}

    @cached_property
    def unlabelled(self) -> list[Tally]:
        assert self.unlabelled_rows is not None and self.unlabelled_decided is not None
        return self._selections(self.unlabelled_rows, self.unlabelled_decided)

    @cached_property
    def together(self) -> list[Tally]:
        assert self.unlabelled_rows is not None and self.unlabelled_decided is not None
        decided = np.concatenate([self.labelled.decided, self.unlabelled_decided])
        in_table_order = np.argsort(np.concatenate([self.rows.source, self.unlabelled_rows.source]))
        return self._selections(united(self.rows, self.unlabelled_rows), decided[in_table_order])

    def _selections(self, rows: Rows, decided: np.ndarray) -> list[Tally]:
        """Every label is counted as unfavourable, so only the share selected has a meaning."""
        unfavourable = np.full(len(rows), not self.site.favours_positive)
        is_training = self.rows is self.site.train
        return _tallies(self.site, replace(rows, label=unfavourable), decided, is_training)


def logits_of(model: FittedModel, design: Design, rows: Rows) -> np.ndarray:
    group = None
    if model.groups:
        position = {name: index for index, name in enumerate(model.groups)}
        # From the rows' groups to the model's. The last place takes the code -1, a missing group.
        in_model = [position.get(name, -1) for name in rows.joint.groups] + [-1]
        group = np.array(in_model)[rows.joint.codes]
    return model.logits(design.take(rows.source), group)


def decide(model: FittedModel, design: Design, site: SiteData, rows: Rows) -> DecidedRows:
    """The logits and decisions for `rows`, one of the site's splits, and their counts by group."""
    logits = logits_of(model, design, rows)
    decided = model.decide(logits)
    tallies = _tallies(site, rows, decided, rows is site.train)
    return DecidedRows(logits, decided, tallies, site.classes)


def decide_split(model: FittedModel, design: Design, site: SiteData, rows: Rows) -> DecidedSplit:
    """The steering rows join the training rows, and the judging rows any other split."""
    others = decided = None
    if site.unlabelled is not None:
        others = site.unlabelled.steering if rows is site.train else site.unlabelled.judging
        decided = model.decide(logits_of(model, design, others))
    return DecidedSplit(site, rows, decide(model, design, site, rows), others, decided)


def _tallies(site: SiteData, rows: Rows, decided: np.ndarray, is_training: bool) -> list[Tally]:
    # So that a site's weighted counts add up to its rows, as an unweighted site's do.
    weight = None if rows.weight is None else relative(rows.weight)
    # Training rows get no interval, so their units need no counting.
    unit = None if is_training else rows.unit
    return tally_groupings(
        rows.groupings, rows.label, decided, site.favours_positive, unit, weight, site.classes
    )
