"""The rows that one host holds, split and ready for training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import SiteSettings, Value
from evenhand.config.dictionary import ColumnEntry
from evenhand.config.names import quoted
from evenhand.fairness.definitions import Definition, definitions_for
from evenhand.tables.cells import look_up


@dataclass(frozen=True)
class Grouping:
    """Each row's group under one sensitive column, or under the intersection of several."""

    name: str
    groups: tuple[str, ...]  # their keys, sorted, and the same across a site's splits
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
            row_codes = look_up(codes.astype(np.int32), self.codes, missing=-1)
            groupings.append(Grouping(name, tuple(groups.tolist()), row_codes))
        return groupings


@dataclass(frozen=True)
class Rows:
    """Some of one site's rows. Each array has an entry for each row."""

    source: np.ndarray  # positions in Holdings.features
    label: np.ndarray  # bool: the label is positive. With `classes`, int8: its place among them.
    joint: Grouping  # the intersection of all the site's sensitive columns
    groupings: tuple[Grouping, ...]  # what is constrained and judged
    unit: np.ndarray | None  # int codes, which mean something only within the site
    # How much each row counts: above 0, and about 1 on average. None if all count alike.
    weight: np.ndarray | None = None
    # None if every row has one. Where a row has none, `label` is False and means nothing.
    has_label: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows that a mask or an array of positions picks."""
        joint = self.joint.take(rows)
        return Rows(
            source=self.source[rows],
            label=self.label[rows],
            joint=joint,
            groupings=tuple(
                joint if grouping is self.joint else grouping.take(rows)
                for grouping in self.groupings
            ),
            unit=None if self.unit is None else self.unit[rows],
            weight=None if self.weight is None else self.weight[rows],
            has_label=None if self.has_label is None else self.has_label[rows],
        )

    def counted(self, *, needs_label: bool) -> np.ndarray | None:
        """How much each row counts in a figure that needs its label, or not. None if all alike."""
        if self.has_label is None or not needs_label:
            return self.weight
        return np.where(self.has_label, 1.0 if self.weight is None else self.weight, 0)


def united(first: Rows, second: Rows) -> Rows:
    """Two parts of one site's rows, in the table's order again."""

    def both(ours: Grouping, theirs: Grouping) -> Grouping:
        return replace(ours, codes=np.concatenate([ours.codes, theirs.codes]))

    def ones_if_none(ours: np.ndarray | None, theirs: np.ndarray | None) -> np.ndarray | None:
        if ours is None and theirs is None:
            return None
        parts = (ours, first), (theirs, second)
        return np.concatenate(
            [np.ones(len(r), bool) if part is None else part for part, r in parts]
        )

    rows = Rows(
        source=np.concatenate([first.source, second.source]),
        label=np.concatenate([first.label, second.label]),
        joint=both(first.joint, second.joint),
        groupings=tuple(map(both, first.groupings, second.groupings)),
        unit=ones_if_none(first.unit, second.unit),  # Both have units, or neither has.
        weight=ones_if_none(first.weight, second.weight),
        has_label=ones_if_none(first.has_label, second.has_label),
    )
    return rows.take(np.argsort(rows.source))


@dataclass(frozen=True)
class Unlabelled:
    """A site's rows that have no outcome. Their groups and units are coded as its others' are."""

    steering: Rows  # join the training rows in the constraints that need no label
    judging: Rows  # join the held-out rows in those constraints' verdicts; training never sees them


@dataclass(frozen=True)
class TooFewRows:
    """Why a site that asks for a guarantee reserves no rows: no check on them could pass."""

    rows_wanted: int | None  # about how many reserved rows would do, if any number would
    unjudged_columns: tuple[str, ...] = ()  # sensitive, with no two groups to compare


@dataclass(frozen=True)
class SiteData:
    """One site's settings and rows. Their cells are in `Holdings.features`."""

    name: str
    settings: SiteSettings
    train: Rows
    test: Rows
    # Only with `guarantee`, and empty where unlabelled rows will do. Training never sees them.
    reserved: Rows | None
    favours_positive: bool  # `favourable` is the positive class
    set_aside: dict[str, int]  # reason -> rows
    warnings: tuple[str, ...]
    hashes: dict[str, str]  # file name -> SHA-256
    # The keys of the columns of Holdings.features that it lacks or drops. Its cells there are null.
    absent: tuple[str, ...] = ()
    too_few_to_reserve: TooFewRows | None = None
    unlabelled: Unlabelled | None = None
    # With `classes`: their names, and the place of `favourable` among them, if the site has one.
    classes: tuple[str, ...] = ()
    favourable_class: int | None = None

    @property
    def definitions(self) -> dict[str, Definition]:
        """What each name under `fairness` means at this site."""
        return definitions_for(self.classes, self.favourable_class)

    @property
    def parts(self) -> list[Rows]:
        """Every row that the site uses."""
        unlabelled = (self.unlabelled.steering, self.unlabelled.judging) if self.unlabelled else ()
        parts = (self.train, self.test, self.reserved, *unlabelled)
        return [rows for rows in parts if rows is not None]

    def judging(self, *, needs_label: bool) -> Rows:
        """The held-out rows, with the unlabelled ones that judge where no label is needed."""
        if self.unlabelled is None or needs_label:
            return self.test
        return united(self.test, self.unlabelled.judging)

    @property
    def guarantee(self) -> float | None:
        """The confidence that training aims for. With too few rows there is none to aim for."""
        return None if self.too_few_to_reserve else self.settings.guarantee


@dataclass(frozen=True)
class LabelValues:
    """What predictions are written as."""

    positive: Value
    negative: Value
    # Every value of a class, where it has more than one.
    positives: tuple[Value, ...] = ()
    negatives: tuple[Value, ...] = ()
    # With `classes`, in their order. No class is then positive, and the fields above are empty.
    classes: tuple[Value, ...] = ()

    @classmethod
    def of_classes(cls, classes: Iterable[Value]) -> "LabelValues":
        return cls(positive="", negative="", classes=tuple(classes))

    @property
    def by_decision(self) -> tuple[Value, ...]:
        """In the order of `FittedModel.decide`, and of `Rows.label`."""
        return self.classes or (self.negative, self.positive)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes))

    @property
    def in_words(self) -> str:
        *others, last = map(quoted, self.classes or (self.positive, self.negative))
        return f"{', '.join(others)} and {last}"

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value != ()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "LabelValues":
        return cls(
            positive=stored["positive"],
            negative=stored["negative"],
            positives=tuple(stored.get("positives", ())),
            negatives=tuple(stored.get("negatives", ())),
            classes=tuple(stored.get("classes", ())),
        )


@dataclass(frozen=True)
class Holdings:
    """The sites of one process: all of them in a simulation, and one in a deployment."""

    sites: tuple[SiteData, ...]  # sorted by name
    features: pl.DataFrame  # every site's rows, in the columns that may become features
    labels: LabelValues
    warnings: tuple[str, ...]
    # The next three are keys of columns.
    withheld: tuple[str, ...] = ()  # they have another role here, so are a feature nowhere
    categorical: tuple[str, ...] = ()  # their numbers are codes
    # A writer's row numbers. No new model reads them, but they stay in `features`, since a site may
    # join a stored run whose models do.
    row_index: tuple[str, ...] = ()
    # Names under `drop`, `categorical` or `features`, as written, that none of these files has.
    unfound: tuple[str, ...] = ()
    # What the settings alone say of the columns, which a private run may tell without noise.
    listed_as_categorical: tuple[str, ...] = ()
    dictionary: Mapping[str, ColumnEntry] = field(default_factory=dict)
