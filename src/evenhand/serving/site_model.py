"""One site's model, with all that it needs to decide raw rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.config.names import name_key
from evenhand.dataset.groups import GroupFinder, split_group
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.models.fitted import FittedModel
from evenhand.tables import cells


@dataclass(frozen=True)
class SiteModel:
    name: str
    settings: SiteSettings
    labels: LabelValues
    encoding: Encoding
    fitted: FittedModel
    typical: np.ndarray  # each feature's mean part of the logit over the training rows
    profile: np.ndarray  # of the training rows, as [field, feature]

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The sensitive columns, if the model needs a row's group."""
        return tuple(sorted(self.settings.sensitive, key=name_key)) if self.fitted.groups else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads."""
        names = {name_key(name): name for name in (*self.group_columns, *self.encoding.names)}
        return tuple(names[key] for key in sorted(names))

    @property
    def outcomes(self) -> pl.Series:
        """The negative label and the positive one."""
        return pl.Series("prediction", [self.labels.negative, self.labels.positive])

    @cached_property
    def group_values(self) -> dict[str, tuple[str, ...]]:
        """For each of `group_columns`, the value that each of the fitted's groups has there."""
        parts = (split_group(group, len(self.group_columns)) for group in self.fitted.groups)
        return dict(zip(self.group_columns, zip(*parts, strict=True), strict=True))

    def groups(self, finder: GroupFinder, rows: np.ndarray | None = None) -> np.ndarray | None:
        """Each row's position among the fitted's groups or -1, if it has groups."""
        if not self.fitted.groups:
            return None
        joint, _ = finder.groupings(self.settings, rows)
        known = self.group_values.values()
        position = {values: at for at, values in enumerate(zip(*known, strict=True))}
        synonyms = [cells.synonyms(set(values)) for values in known]
        found = []
        for group in joint.groups:
            values = split_group(group, len(known))
            respelled = tuple(ways.get(v, v) for v, ways in zip(values, synonyms, strict=True))
            found.append(position.get(respelled, -1))
        return np.array([*found, -1])[joint.codes]

    def effects(self, design: Design, groups: np.ndarray | None) -> np.ndarray:
        """What each feature, and last the group, adds to the logit of the site's mean row."""
        terms = self.fitted.table[design.index, 0].astype(np.float64) * design.value
        parts = np.add.reduceat(terms, [span.start for span in self.encoding.spans], axis=1)
        offsets = np.append(self.fitted.group_offsets[:, 0], 0)
        by_group = np.zeros(len(parts)) if groups is None else offsets[groups]
        return np.column_stack([parts - self.typical, by_group])


def scores(logits: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.exp(-np.logaddexp(0, -logits))
