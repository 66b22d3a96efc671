"""A model's decisions on some of a site's rows."""

from dataclasses import dataclass

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData
from evenhand.encoding.design import Design
from evenhand.evidence.groups import tally_groupings
from evenhand.fairness.tally import Tally
from evenhand.models.fitted import FittedModel


@dataclass(frozen=True)
class DecidedRows:
    logits: np.ndarray
    decided: np.ndarray  # bool: decided positive
    tallies: list[Tally]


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
    decided = logits > model.threshold
    # Training rows get no interval, so their units need no counting.
    unit = None if rows is site.train else rows.unit
    tallies = tally_groupings(rows.groupings, rows.label, decided, site.favours_positive, unit)
    return DecidedRows(logits, decided, tallies)
