"""Encodes one ordinary row in microseconds, to the same bits as `Encoding.transform`.

A plain number or word is placed here. Any other cell is read once by the rules for whole columns,
and the answer is remembered. A row that might earn a warning or an error takes the general path.
"""

from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.dataset.exclusions import excluded_rows
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.design import Design
from evenhand.encoding.features import (
    LINEAR_LIMIT,
    MONOTONE_STEP,
    CategoryFeature,
    CurveFeature,
    Feature,
    NumericFeature,
)
from evenhand.encoding.profile import Profile, read_feature
from evenhand.errors import EvenhandError
from evenhand.serving import unusual_rows
from evenhand.serving.cell_reader import CellReader
from evenhand.serving.lone_row import Cell, LoneRow, Unusual
from evenhand.serving.site_model import SiteModel
from evenhand.tables import cells

_REMEMBERED_CELLS = 4096  # for each column


class EncodedRows(NamedTuple):
    design: Design
    groups: np.ndarray | None  # as from `SiteModel.groups`


def encode_lone_row(model: SiteModel, frame: object) -> EncodedRows | None:
    """None unless the frame is one row that the general path would take without a word."""
    try:
        row = LoneRow(frame)
        if model not in _ENCODERS:
            # Of a copy, or the entry would keep its own key alive.
            _ENCODERS[model] = _RowEncoder(copy(model))
        return _ENCODERS[model].encode(row)
    except (Unusual, EvenhandError):
        return None


class _Entries(NamedTuple):
    """One cell's part of a design."""

    slots: Sequence[int]
    values: Sequence[float]
    is_blank: bool = False


class _Limits(NamedTuple):
    """Which of a feature's cells earn a warning in a table of one row."""

    warns_of_blank: bool
    warns_of_stranger: bool
    # Only a far number does, since the other tests of numbers need many rows to be clear.
    far_below: float
    far_above: float


class _CellEncoder:
    def __init__(self, feature: Feature, reader: CellReader, limits: _Limits) -> None:
        self._feature, self._reader, self._limits = feature, reader, limits
        self._read = lru_cache(_REMEMBERED_CELLS, typed=True)(self._read_as_column)
        if isinstance(feature, CategoryFeature):
            self._known = _entries_by_key(feature)
            self._synonyms = cells.synonyms(feature.categories)

    def encode(self, cell: Cell) -> _Entries:
        if isinstance(self._feature, CategoryFeature):
            if entries := self._as_category(self._feature, cell):
                return entries
        elif (number := self._reader.plain_number(cell)) is not None:
            self._check_near(number)
            return _placed(self._feature, number)
        if (entries := self._read(cell)) is None:
            raise Unusual
        return entries

    def _as_category(self, feature: CategoryFeature, cell: Cell) -> _Entries | None:
        """None unless it plainly is a known category, or plainly is none and earns no warning."""
        if type(cell) not in (str, int) or not (text := str(cell)).isascii():
            return None
        key = text.lower()
        if self._reader.may_change(key) or key in self._synonyms:
            return None
        if key in self._known:
            return self._known[key]
        if cells.evident_key(text) and not self._limits.warns_of_stranger:
            return _Entries([feature.start + len(feature.categories)], [1.0])
        return None

    def _read_as_column(self, cell: Cell) -> _Entries | None:
        """None if the cell earns a warning."""
        feature, limits = self._feature, self._limits
        column = self._reader.column(cell)
        encoded = feature.encode(column)
        read = read_feature(feature, column, encoded[0][0] + feature.start)
        is_blank, is_stranger = bool(read.blank[0]), bool(read.stranger[0])
        if (is_blank and limits.warns_of_blank) or (is_stranger and limits.warns_of_stranger):
            return None
        if read.numbers is not None:
            self._check_near(read.numbers[0])
        slots = [feature.start + int(slots[0]) for slots, _ in encoded]
        return _Entries(slots, [np.asarray(values).item() for _, values in encoded], is_blank)

    def _check_near(self, number: float) -> None:
        if number and (number < self._limits.far_below or number > self._limits.far_above):
            raise Unusual


class _RowEncoder:
    def __init__(self, model: SiteModel) -> None:
        self._model = model
        training = Profile.of_sites([model.profile])
        one, fences = np.ones(training.rows.shape), unusual_rows.Fences.of(training)
        limits = zip(
            unusual_rows.many_blanks(one, one, training)[0].tolist(),
            unusual_rows.many_strangers(one, one, training)[0].tolist(),
            fences.far_below[0].tolist(),
            fences.far_above[0].tolist(),
            strict=True,
        )
        self._encoders = [
            _CellEncoder(feature, CellReader(model.settings, feature.name), _Limits(*own))
            for feature, own in zip(model.encoding.features, limits, strict=True)
        ]
        self._blanks_of_an_empty_row = float(unusual_rows.least_blanks_of_an_empty_row(training)[0])
        self._layout = lru_cache(self._find_columns)
        self._group = lru_cache(_REMEMBERED_CELLS, typed=True)(self._find_group)
        self._is_excluded = lru_cache(_REMEMBERED_CELLS, typed=True)(self._check_excluded)

    def encode(self, row: LoneRow) -> EncodedRows:
        features, sensitive, excluding = self._layout(row.names)
        slots: list[int] = []
        values: list[float] = []
        blanks = 0
        for encoder, cell in zip(self._encoders, row.cells(features), strict=True):
            entries = encoder.encode(cell)
            slots += entries.slots
            values += entries.values
            blanks += entries.is_blank
        if blanks >= self._blanks_of_an_empty_row:
            raise Unusual
        if any(map(self._is_excluded, excluding, row.cells(list(excluding.values())))):
            raise Unusual
        groups = self._group(*row.cells(sensitive)) if sensitive else None
        if groups is not None and groups[0] < 0:
            raise Unusual
        design = Design(np.array([slots], np.int32), np.array([values], np.float32))
        return EncodedRows(design, groups)

    def _find_columns(self, names: tuple[str, ...]) -> tuple[list[int], list[int], dict[str, int]]:
        """The positions of the features, of the sensitive columns, and of those under `exclude`."""
        model = self._model
        if len(set(map(name_key, names))) < len(names):
            raise Unusual
        agreed = map(model.settings.agreed_name, names)
        position = {name_key(name): at for at, name in enumerate(agreed) if name is not None}
        if not position.keys() >= set(map(name_key, model.columns)):
            raise Unusual
        excluding = [name for name in model.settings.exclude if name_key(name) in position]
        return (
            [position[name_key(name)] for name in model.encoding.names],
            [position[name_key(name)] for name in model.group_columns],
            {name: position[name_key(name)] for name in excluding},
        )

    def _find_group(self, *sensitive: Cell) -> np.ndarray | None:
        model = self._model
        columns = {
            name: CellReader(model.settings, name).column(cell)
            for name, cell in zip(model.group_columns, sensitive, strict=True)
        }
        return model.groups(GroupFinder(pl.DataFrame(columns)))

    def _check_excluded(self, name: str, cell: Cell) -> bool:
        settings = self._model.settings
        column = CellReader(settings, name).column(cell)
        return bool(excluded_rows(column, settings.exclude[name])[0])


_ENCODERS: WeakKeyDictionary[SiteModel, _RowEncoder] = WeakKeyDictionary()


@lru_cache(1024)
def _entries_by_key(feature: CategoryFeature) -> dict[str, _Entries]:
    """The known categories are read together, so that each one's first row is quick too."""
    ((slots, _),) = feature.encode(pl.Series(feature.categories, dtype=pl.String))
    return {
        key: _Entries([feature.start + slot], [1.0])
        for slot, key in enumerate(feature.categories)
        if slots[slot] == slot
    }


def _placed(feature: NumericFeature, number: float) -> _Entries:
    """`feature.encode` for one number. NumPy would take as long for it as for a thousand."""
    if not isinstance(feature, CurveFeature):
        reach = LINEAR_LIMIT * feature.scale
        standardised = min(max(number - feature.centre, -reach), reach) / feature.scale
        return _Entries([feature.start], [standardised])
    knots = feature.knots
    number = min(max(number, knots[0]), knots[-1])
    left = bisect_right(knots, number, 1, len(knots) - 1) - 1
    along = (number - knots[left]) / (knots[left + 1] - knots[left])
    if feature.monotone:
        along = round(along / MONOTONE_STEP) * MONOTONE_STEP
    return _Entries([feature.start + left, feature.start + left + 1], [1 - along, along])
