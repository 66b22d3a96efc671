"""The rows that one host holds, split and ready for training."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import SiteSettings, Value


@dataclass(frozen=True)
class Grouping:
    """Each row's group under one sensitive column, or under the intersection of several."""

    name: str
    groups: tuple[str, ...]  # canonical and sorted, and the same across a site's splits
    codes: np.ndarray  # int32 index into `groups`; -1 where a sensitive value is missing
    spellings: tuple[str, ...] = ()
    # In an intersection, for each of its columns, the value that each group has there.
    values: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def shown(self) -> tuple[str, ...]:
        """The groups as the user spells them. Show these, and match on `groups`."""
        return self.spellings or self.groups

    def take(self, rows: np.ndarray) -> "Grouping":
        return replace(self, codes=self.codes[rows])

    @property
    def single_valued(self) -> tuple[str, ...]:
        """The columns of an intersection in which all groups are alike."""
        return tuple(name for name, values in self.values.items() if len(set(values)) == 1)

    def by_column(self) -> list["Grouping"]:
        """Each column of an intersection on its own."""
        groupings = []
        for name, values in self.values.items():
            groups, codes = np.unique(np.array(values, str), return_inverse=True)
            own = np.append(codes, -1).astype(np.int32)[self.codes]
            groupings.append(Grouping(name, tuple(groups.tolist()), own))
        return groupings


@dataclass(frozen=True)
class Rows:
    source: np.ndarray  # positions in Holdings.features
    label: np.ndarray  # bool: the label is positive
    joint: Grouping  # the intersection of all the site's sensitive columns
    groupings: tuple[Grouping, ...]  # what is constrained and judged
    unit: np.ndarray | None  # int codes, which mean something only within the site

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> "Rows":
        joint = self.joint.take(rows)
        groupings = tuple(joint if g is self.joint else g.take(rows) for g in self.groupings)
        unit = None if self.unit is None else self.unit[rows]
        return Rows(self.source[rows], self.label[rows], joint, groupings, unit)


@dataclass(frozen=True)
class SiteData:
    name: str
    settings: SiteSettings
    train: Rows
    test: Rows
    reserved: Rows | None  # only with `guarantee`; neither training nor the encoding sees them
    favours_positive: bool  # `favourable` is the positive class
    set_aside: dict[str, int]  # reason -> rows
    warnings: tuple[str, ...]
    hashes: dict[str, str]  # file name -> SHA-256
    absent: tuple[str, ...] = ()  # columns of Holdings.features that this site's table lacks


@dataclass(frozen=True)
class LabelValues:
    """What predictions are written as."""

    positive: Value
    negative: Value
    # Every value of a class, where it has more than one.
    positives: tuple[Value, ...] = ()
    negatives: tuple[Value, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value != ()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "LabelValues":
        several = (tuple(stored.get(key, ())) for key in ("positives", "negatives"))
        return cls(stored["positive"], stored["negative"], *several)


@dataclass(frozen=True)
class Holdings:
    sites: tuple[SiteData, ...]  # sorted by name
    features: pl.DataFrame  # every site's rows, in the columns that may become features
    labels: LabelValues
    warnings: tuple[str, ...]
    withheld: tuple[str, ...] = ()  # columns that these sites allow as a feature nowhere
    categorical: tuple[str, ...] = ()  # columns whose numbers are codes
