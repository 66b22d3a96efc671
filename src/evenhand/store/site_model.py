"""One site's model, with all that it needs to decide raw rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.config.names import name_key
from evenhand.data.design import Design
from evenhand.data.encoding import Encoding
from evenhand.data.groups import GroupFinder
from evenhand.data.holdings import LabelValues
from evenhand.learning.scorer import Scorer


@dataclass(frozen=True)
class SiteModel:
    name: str
    settings: SiteSettings
    labels: LabelValues
    encoding: Encoding
    scorer: Scorer
    typical: np.ndarray  # each feature's mean part of the logit over the training rows

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The sensitive columns, if the model needs a row's group."""
        return tuple(sorted(self.settings.sensitive, key=name_key)) if self.scorer.groups else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads."""
        names = {name_key(name): name for name in (*self.group_columns, *self.encoding.names)}
        return tuple(names[key] for key in sorted(names))

    @property
    def outcomes(self) -> pl.Series:
        """The negative label and the positive one."""
        return pl.Series("prediction", [self.labels.negative, self.labels.positive])

    def groups(self, finder: GroupFinder, rows: np.ndarray | None = None) -> np.ndarray | None:
        """Each row's position among the scorer's groups or -1, if it has groups."""
        if not self.scorer.groups:
            return None
        joint, _ = finder.groupings(self.settings, rows)
        position = {name: at for at, name in enumerate(self.scorer.groups)}
        return np.array([*(position.get(name, -1) for name in joint.groups), -1])[joint.codes]

    def logits(self, cells: pl.DataFrame) -> np.ndarray:
        return self.scorer.logits(self.encoding.transform(cells), self.groups(GroupFinder(cells)))

    def effects(self, design: Design, groups: np.ndarray | None) -> np.ndarray:
        """What each feature, and last the group, adds to the logit of the site's mean row."""
        terms = self.scorer.table[design.index, 0].astype(np.float64) * design.value
        parts = np.add.reduceat(terms, [span.start for span in self.encoding.spans], axis=1)
        offsets = np.append(self.scorer.group_offsets[:, 0], 0)
        by_group = np.zeros(len(parts)) if groups is None else offsets[groups]
        return np.column_stack([parts - self.typical, by_group])


def scores(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
