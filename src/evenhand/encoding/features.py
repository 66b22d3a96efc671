"""The encoding that all sites share: from a row's cells to the slots of a model's weights."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from evenhand.encoding.design import Design
from evenhand.tables import cells
from evenhand.tables.columns import find_columns

# A standardised value is clipped here, so that one wild cell cannot take over a model.
LINEAR_LIMIT = 10.0
# A monotone curve's two entries are multiples of this. In single precision they then add up to
# exactly 1, so that a flat stretch is flat to the last digit.
MONOTONE_STEP = 2**-23

# For each of a feature's slots, its level in a term: a number from 0, which slots may share.
Levels = tuple[int, ...]


class _Numeric:
    """Where training saw only 0 and 1, true/false and yes/no are read as those."""

    @property
    def is_binary(self) -> bool:
        raise NotImplementedError

    def numbers(self, column: pl.Series) -> np.ndarray:
        return cells.numbers(self._in_digits(column))

    def unreadable(self, column: pl.Series) -> np.ndarray:
        return cells.unreadable(self._in_digits(column))

    def _in_digits(self, column: pl.Series) -> pl.Series:
        is_text = column.dtype == pl.String
        return cells.respelled(column, ("0", "1")) if is_text and self.is_binary else column


@dataclass(frozen=True)
class CurveFeature(_Numeric):
    """A number, shared between the two knots around it. Flat beyond the end knots.

    Slots: one for each knot, then one for a missing value.
    """

    kind: ClassVar[str] = "curve"
    entries: ClassVar[int] = 2

    name: str
    start: int
    knots: tuple[float, ...]  # at least two, rising
    monotone: int = 0  # 1 if the logit may only rise with the number, and -1 if only fall

    @property
    def slots(self) -> int:
        return len(self.knots) + 1

    @property
    def is_binary(self) -> bool:
        return self.knots == (0, 1)

    def encode(self, column: pl.Series) -> list[tuple[np.ndarray, np.ndarray | float]]:
        knots = np.array(self.knots)
        values = self.numbers(column).clip(knots[0], knots[-1])
        missing = np.isnan(values)
        left = np.searchsorted(knots[1:-1], values, side="right")
        along = np.where(missing, 0, (values - knots[left]) / np.diff(knots)[left])
        if self.monotone:
            along = np.rint(along / MONOTONE_STEP) * MONOTONE_STEP
        return [
            (np.where(missing, len(knots), left), 1 - along),
            (np.where(missing, len(knots), left + 1), along),
        ]


@dataclass(frozen=True)
class LinearFeature(_Numeric):
    """A standardised number. Slots: the number, then one for a missing value."""

    kind: ClassVar[str] = "linear"
    entries: ClassVar[int] = 1
    slots: ClassVar[int] = 2

    name: str
    start: int
    centre: float
    scale: float
    monotone: int = 0  # as for a curve

    @property
    def is_binary(self) -> bool:
        return math.isclose(self.scale**2, self.centre * (1 - self.centre))

    def encode(self, column: pl.Series) -> list[tuple[np.ndarray, np.ndarray | float]]:
        reach = LINEAR_LIMIT * self.scale
        values = (self.numbers(column) - self.centre).clip(-reach, reach) / self.scale
        missing = np.isnan(values)
        return [(missing.astype(np.int32), np.where(missing, 1, values))]


@dataclass(frozen=True)
class CategoryFeature:
    """Slots: one for each category, one for any other value, then one for a missing value."""

    kind: ClassVar[str] = "category"
    entries: ClassVar[int] = 1
    monotone: ClassVar[int] = 0

    name: str
    start: int
    categories: tuple[str, ...]  # canonical and sorted
    # The categories' slots by their rows. Only the coordinator that agreed on them knows this.
    commonest_first: tuple[int, ...] = field(default=(), compare=False, repr=False)

    @property
    def slots(self) -> int:
        return len(self.categories) + 2

    def encode(self, column: pl.Series) -> list[tuple[np.ndarray, np.ndarray | float]]:
        found = cells.categories(column)
        other = len(self.categories)
        slot_of = {category: slot for slot, category in enumerate(self.categories)}
        slot_of |= {way: slot_of[known] for way, known in cells.synonyms(self.categories).items()}
        slots = np.array([*(slot_of.get(key, other) for key in found.keys), other + 1], np.int32)
        return [(slots[found.codes], 1.0)]


NumericFeature = CurveFeature | LinearFeature
Feature = NumericFeature | CategoryFeature
_KINDS: dict[str, Callable[..., Feature]] = {
    "curve": CurveFeature,
    "linear": LinearFeature,
    "category": CategoryFeature,
}


class ExtraTerm(NamedTuple):
    """A term of the model besides the one that each feature has."""

    kind: str
    features: tuple[str, ...]
    levels: tuple[Levels, ...] = ()  # for each feature


class UsualSize(NamedTuple):
    """How large a column's numbers are at most sites. `units` explains the scale."""

    column: str  # its key
    centre: float
    within: float  # the standard deviation at a site
    between: float  # that of the sites' means


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]
    warnings: tuple[str, ...] = ()
    extra_terms: tuple[ExtraTerm, ...] = ()
    usual_sizes: tuple[UsualSize, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def width(self) -> int:
        """The number of slots."""
        return sum(feature.slots for feature in self.features)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """For each feature, the columns of a Design that hold its entries."""
        ends = np.cumsum([feature.entries for feature in self.features]).tolist()
        return tuple(
            slice(end - f.entries, end) for f, end in zip(self.features, ends, strict=True)
        )

    def without(self, names: Collection[str]) -> "Encoding":
        """Less these features, and the pairs that they are in."""
        kept = end_to_end(feature for feature in self.features if feature.name not in names)
        terms = (term for term in self.extra_terms if set(term.features).isdisjoint(names))
        return replace(self, features=kept, extra_terms=tuple(terms))

    def columns(self, frame: pl.DataFrame, where: str = "The table") -> list[pl.Series]:
        """Each feature's column."""
        return [frame[name] for name in find_columns(frame.columns, self.names, where, "the model")]

    def transform(self, frame: pl.DataFrame, where: str = "The table") -> Design:
        """Encodes each row by its own cells alone. Other columns are ignored."""
        columns = self.columns(frame, where)
        shape = (frame.height, sum(feature.entries for feature in self.features))
        design = Design(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for feature, span, column in zip(self.features, self.spans, columns, strict=True):
            for entry, (slots, values) in enumerate(feature.encode(column), span.start):
                design.index[:, entry] = slots + feature.start
                design.value[:, entry] = values
        return design

    def part(self, design: Design, feature: Feature) -> Design:
        """One feature's entries, with its slots counted from its own first."""
        span = self.spans[self.features.index(feature)]
        return Design(design.index[:, span] - feature.start, design.value[:, span])

    def unreadable(self, frame: pl.DataFrame) -> dict[str, int]:
        """For each numeric feature that has any, the cells of text that count as missing."""
        counts = {
            feature.name: int(feature.unreadable(column).sum())
            for feature, column in zip(self.features, self.columns(frame), strict=True)
            if not isinstance(feature, CategoryFeature)
        }
        return {name: count for name, count in counts.items() if count}

    def unknown(self, design: Design) -> dict[str, np.ndarray]:
        """For each feature that has any, the rows whose category has no slot of its own."""
        rows = {
            f.name: np.flatnonzero(design.index[:, span.start] == f.start + len(f.categories))
            for f, span in zip(self.features, self.spans, strict=True)
            if isinstance(f, CategoryFeature)
        }
        return {name: found for name, found in rows.items() if found.size}

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "features": [_feature_to_json(feature) for feature in self.features],
            "warnings": list(self.warnings),
        }
        if self.extra_terms:
            stored["extra_terms"] = [_term_to_json(term) for term in self.extra_terms]
        if self.usual_sizes:
            stored["usual_sizes"] = list(map(list, self.usual_sizes))
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoding":
        features = tuple(map(_feature_from_json, stored["features"]))
        terms = (
            ExtraTerm(kind, tuple(names), tuple(map(tuple, levels)))
            for kind, names, levels in stored.get("extra_terms", ())
        )
        sizes = (UsualSize(*size) for size in stored.get("usual_sizes", ()))
        return cls(features, tuple(stored["warnings"]), tuple(terms), tuple(sizes))


def end_to_end(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Each starting where the slots of the one before it end."""
    laid: list[Feature] = []
    for feature in features:
        laid.append(replace(feature, start=laid[-1].start + laid[-1].slots if laid else 0))
    return tuple(laid)


def slots_in(source: Feature, target: Feature) -> np.ndarray | None:
    """For each slot of `target`, the slot of `source` that its rows fall in. None if unlike.

    A curve's further knots must lie beyond the ends of `source`, where that is flat.
    """
    if isinstance(source, CategoryFeature) and isinstance(target, CategoryFeature):
        slot_of, other = {key: slot for slot, key in enumerate(source.categories)}, source.slots - 2
        return np.array([*(slot_of.get(key, other) for key in target.categories), other, other + 1])
    if isinstance(source, CurveFeature) and isinstance(target, CurveFeature):
        return np.append(np.searchsorted(source.knots[:-1], target.knots), len(source.knots))
    return np.arange(target.slots) if source.kind == target.kind else None


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    stored: dict[str, Any] = {"kind": feature.kind}
    for name, value in asdict(feature).items():
        stored[name] = list(value) if isinstance(value, tuple) else value
    stored.pop("commonest_first", None)
    if not feature.monotone:
        stored.pop("monotone", None)
    return stored


def _term_to_json(term: ExtraTerm) -> list[Any]:
    return [term.kind, list(term.features), [list(map(int, levels)) for levels in term.levels]]


def _feature_from_json(stored: dict[str, Any]) -> Feature:
    fields = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in stored.items()
        if name != "kind"
    }
    return _KINDS[stored["kind"]](**fields)
