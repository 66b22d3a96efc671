"""From sensitive columns to groups: bands, merged groups and intersections."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import SiteSettings, Value
from evenhand.config.names import listed, name_key, quoted
from evenhand.dataset.holdings import Grouping
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_GROUPS, check_limit
from evenhand.tables import cells
from evenhand.tables.columns import find_column

_AND = " & "
# One column's part of a group's name. A part that holds the joining sign is in brackets.
_PART = r"\((.*? & .*?)\)|((?:(?! & ).)*)"
_FEWER = "Cut numbers into bands or merge groups with `groups`, or set `intersect = false`."


class _Column(NamedTuple):
    codes: np.ndarray
    keys: list[str]
    spellings: list[str]


class GroupFinder:
    """Reads each sensitive column of a table once, however many sites ask for their groups."""

    def __init__(self, frame: pl.DataFrame, where: str = "The table") -> None:
        self._frame, self._where = frame, where
        self._names = frame.columns
        self._columns: dict[tuple[str, str], _Column] = {}
        self.warnings: list[str] = []

    def groupings(
        self, settings: SiteSettings, rows: np.ndarray | None = None, where: str | None = None
    ) -> tuple[Grouping, tuple[Grouping, ...]]:
        """The joint grouping of these rows, and the groupings that are constrained and judged."""
        rows = np.arange(self._frame.height) if rows is None else rows
        where = where or self._where
        if not settings.sensitive:
            return (nobody := Grouping("", (), np.full(len(rows), -1, np.int32))), (nobody,)
        names = sorted(settings.sensitive, key=name_key)
        columns = [self._column(name, settings) for name in names]
        apart = not settings.intersect and len(names) > 1
        joint = _intersection(
            names, columns, rows, where, MAX_GROUPS * (len(names) if apart else 1)
        )
        if not apart:
            return joint, (joint,)
        return joint, tuple(
            _intersection([name], [column], rows, where, MAX_GROUPS)
            for name, column in zip(names, columns, strict=True)
        )

    def _column(self, name: str, settings: SiteSettings) -> _Column:
        rule = settings.group_rule(name)
        key = (name_key(name), repr(rule))
        if key not in self._columns:
            column = self._frame[find_column(self._names, name, self._where, "`sensitive`")]
            if isinstance(rule, tuple):
                self._columns[key] = self._bands(column, rule)
            else:
                self._columns[key] = self._merged(column, rule)
        return self._columns[key]

    def _bands(self, column: pl.Series, cuts: tuple[float, ...]) -> _Column:
        values = cells.numbers(column)
        if (text := cells.unreadable(column)).any():
            raise EvenhandError(
                f"{self._where}: `groups` cuts {quoted(column.name)} into bands, but it holds "
                f"{listed(column.filter(text).unique().sort())}. Write numbers there, or list "
                "those values under `missing`."
            )
        edges = [f"{cut:.15g}" for cut in cuts]
        between = (f"{low} to under {high}" for low, high in pairwise(edges))
        names = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
        codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values, side="right"))
        return _Column(codes, names, names)

    def _merged(self, column: pl.Series, merges: dict[str, tuple[Value, ...]]) -> _Column:
        found = cells.categories(column)
        targets = self._targets(column.name, merges, found)
        marks = [key for key in cells.MISSING_NUMBER if key not in targets]
        if not cells.is_text(found.keys).any():
            found = found.without(found.keys.is_in(marks).to_numpy())
        coded = found.keys.str.contains(cells.CODED_MISSING) & ~found.keys.is_in(list(targets))
        suspects = coded | (found.keys.is_in(marks) & (found.keys != "none"))
        if doubtful := found.spellings.filter(suspects).to_list():
            self.warnings.append(
                f"{listed(doubtful)} counts as a group of {quoted(column.name)}. If it means "
                "that the value is unknown, list it under `missing`."
            )
        self._note_lookalikes(column.name, found, targets)
        if not merges:
            return _Column(found.codes, found.keys.to_list(), found.spellings.to_list())
        pairs = [targets.get(k, (k, s)) for k, s in zip(found.keys, found.spellings, strict=True)]
        spelling = dict(pairs) | dict(targets.values())
        position = {key: code for code, key in enumerate(spelling)}
        codes = np.array([*(position[key] for key, _ in pairs), -1])[found.codes]
        return _Column(codes, list(spelling), list(spelling.values()))

    def _note_lookalikes(self, name: str, found: cells.Categories, merged: Collection[str]) -> None:
        apart = ~found.keys.is_in(list(merged))
        alike = found.keys.filter(apart).str.strip_chars(cells.PUNCTUATION).is_duplicated()
        if alike.any():
            shown = listed(found.spellings.filter(apart).filter(alike))
            self.warnings.append(
                f"{shown} differ only in punctuation, but count as separate groups of "
                f"{quoted(name)}. Correct the file, or merge them with `groups`."
            )

    def _targets(
        self, name: str, merges: dict[str, tuple[Value, ...]], found: cells.Categories
    ) -> dict[str, tuple[str, str]]:
        """For each value to merge, the key and the spelling of its group."""
        targets: dict[str, tuple[str, str]] = {}
        for group, values in merges.items():
            group_key, *keys = cells.value_keys([group, *values])
            for value, key in zip(values, keys, strict=True):
                if targets.setdefault(key, (group_key or group, group))[1] != group:
                    raise EvenhandError(
                        f"`groups` puts {quoted(value)} of {quoted(name)} in two groups. Keep one."
                    )
                if key not in found.keys:
                    self.warnings.append(
                        f"`groups` merges {quoted(value)}, but no row of {quoted(name)} holds it."
                    )
        return targets


def _intersection(
    names: Sequence[str], columns: Sequence[_Column], rows: np.ndarray, where: str, limit: int
) -> Grouping:
    parts = np.stack([column.codes[rows] for column in columns])
    known = (parts >= 0).all(axis=0)
    parts = parts[:, known]
    combined = np.zeros(parts.shape[1], np.int64)
    for part, column in zip(parts, columns, strict=True):
        _, first, combined = np.unique(
            combined * len(column.keys) + part, return_index=True, return_inverse=True
        )
        check_limit(where, len(first), f"groups of {listed(names)}", limit, _FEWER)
    members = [list(zip(columns, member, strict=True)) for member in parts[:, first].T.tolist()]
    keys = [_joined([column.keys[code] for column, code in member]) for member in members]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    codes = np.full(len(rows), -1, np.int32)
    codes[known] = np.argsort(order)[combined]
    spellings = (_joined([column.spellings[code] for column, code in members[i]]) for i in order)
    values = {
        name: tuple(column.keys[code] for code in part[first][order].tolist())
        for name, column, part in zip(names, columns, parts, strict=True)
        if len(names) > 1
    }
    return Grouping(_AND.join(names), tuple(sorted(keys)), codes, tuple(spellings), values)


def split_group(group: str, columns: int) -> list[str]:
    """Each column's value in the name of a group."""
    if columns == 1:
        return [group]
    found = re.fullmatch(_AND.join([f"(?:{_PART})"] * columns), group)
    assert found is not None
    return [part for part in found.groups() if part is not None]


def _joined(parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return _AND.join(f"({part})" if _AND in part else part for part in parts)
