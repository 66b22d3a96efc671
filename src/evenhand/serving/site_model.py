"""One site's model, with all that it needs to decide raw rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import softmax

from evenhand.config import SiteSettings, Value
from evenhand.config.dictionary import ColumnEntry
from evenhand.config.names import name_key, quoted
from evenhand.dataset.groups import GroupFinder, split_group
from evenhand.dataset.holdings import LabelValues
from evenhand.encoding.features import Encoding
from evenhand.errors import EvenhandError
from evenhand.models.fitted import FittedModel
from evenhand.monitoring.reference import Reference
from evenhand.tables import cells

_LARGEST_EXACT = 2**53  # of the whole numbers that a double can hold


@dataclass(frozen=True, eq=False)
class SiteModel:
    name: str
    settings: SiteSettings
    labels: LabelValues
    encoding: Encoding
    fitted: FittedModel
    typical: np.ndarray  # each term's mean effect on the logit over the training rows, by class
    profile: np.ndarray  # of the training rows, as [field, feature]
    risk: FittedModel | None = None
    label: str | None = None  # the column's name
    reference: Reference | None = None  # counts of the training rows
    dictionary: Mapping[str, ColumnEntry] = field(default_factory=dict)  # by a column's key

    def entry(self, column: str) -> ColumnEntry:
        return self.dictionary.get(name_key(column)) or ColumnEntry()

    def check_additive(self, what: str) -> None:
        if not self.fitted.model.is_additive:
            raise EvenhandError(
                f"{what} needs a model that is a sum over its features, and this run's is `mlp`. "
                'Train with model = "additive" or "logistic".'
            )

    def risk_model(self) -> FittedModel:
        """The model whose score is the calibrated chance of `positive`, or of each class."""
        if self.risk is None:
            raise EvenhandError(
                f"Site {quoted(self.name)} has no risk model, since an earlier Evenhand trained "
                "it or its federation. Train again to get one."
            )
        return self.risk

    @cached_property
    def for_risk(self) -> "SiteModel":
        """The same site, scoring with its risk model. That needs no row's group."""
        return replace(self, fitted=self.risk_model())

    def of_class(self, place: int) -> "SiteModel":
        """The same site, with one class's logit as its model."""
        return replace(self, fitted=self.fitted.of_class(place), typical=self.typical[place])

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The sensitive columns, if the model needs a row's group."""
        return tuple(sorted(self.settings.sensitive, key=name_key)) if self.fitted.groups else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads, by its agreed name."""
        names = {name_key(name): name for name in (*self.group_columns, *self.encoding.names)}
        return tuple(names[key] for key in sorted(names))

    @property
    def own_columns(self) -> tuple[str, ...]:
        """The same columns, as the site's own tables call them."""
        return tuple(map(self.settings.own_name, self.columns))

    @cached_property
    def outcomes(self) -> pl.Series:
        """The negative label and the positive one, or the classes. A decision indexes them."""
        classes = self.labels.classes
        if not classes:
            return pl.Series("prediction", [*self.labels.by_decision])
        # A column has one type, so classes are numbers only if all of them are.
        if all(map(_is_plain_number, classes)):
            return pl.Series("prediction", np.array(classes))
        return pl.Series("prediction", self.labels.class_names)

    @cached_property
    def favourable_class(self) -> int | None:
        """Its place in `classes`, if the site names one."""
        if self.settings.favourable is None or not self.labels.classes:
            return None
        key, *keys = cells.value_keys([self.settings.favourable, *self.labels.classes])
        return keys.index(key)

    @cached_property
    def favours_positive(self) -> bool:
        if self.settings.favourable is None:
            return True
        labels = self.labels
        key, *positives = cells.value_keys(
            [self.settings.favourable, labels.positive, *labels.positives]
        )
        return key in positives

    @cached_property
    def group_values(self) -> dict[str, tuple[str, ...]]:
        """For each of `group_columns`, the value that each of the model's groups has there."""
        parts = (split_group(group, len(self.group_columns)) for group in self.fitted.groups)
        return dict(zip(self.group_columns, zip(*parts, strict=True), strict=True))

    def groups(self, finder: GroupFinder, rows: np.ndarray | None = None) -> np.ndarray | None:
        """Each row's position among the model's groups or -1, if it has groups."""
        if not self.fitted.groups:
            return None
        joint, _ = finder.groupings(self.settings, rows)
        by_column = list(self.group_values.values())
        position = {values: at for at, values in enumerate(zip(*by_column, strict=True))}
        # Training may have seen yes and no where these rows have true and false.
        synonyms = [cells.synonyms(set(values)) for values in by_column]
        positions = []
        for group in joint.groups:
            values = zip(split_group(group, len(by_column)), synonyms, strict=True)
            respelled = tuple(spellings.get(value, value) for value, spellings in values)
            positions.append(position.get(respelled, -1))
        by_row: np.ndarray = np.array([*positions, -1])[joint.codes]
        return by_row


def _is_plain_number(value: Value) -> bool:
    return not isinstance(value, str | bool) and abs(value) <= _LARGEST_EXACT


def scores(logits: np.ndarray) -> np.ndarray:
    """The sigmoid, in a form that cannot overflow, or the softmax of (rows, classes)."""
    with np.errstate(under="ignore"):
        score: np.ndarray = (
            softmax(logits, axis=1) if logits.ndim == 2 else np.exp(-np.logaddexp(0, -logits))
        )
        return score


def score_names(kind: str, labels: LabelValues) -> list[str]:
    """The outputs of one `kind`, which is `score` or `risk`."""
    return [f"{kind}_{name}" for name in labels.class_names] or [kind]


def score_columns(kind: str, labels: LabelValues, logits: np.ndarray) -> list[pl.Series]:
    by_output = np.atleast_2d(scores(logits).T)
    return [pl.Series(*named) for named in zip(score_names(kind, labels), by_output, strict=True)]
