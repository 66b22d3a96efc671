"""From sensitive columns to groups: bands, merged groups and intersections."""

import re
from collections.abc import Sequence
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

# Joins the parts of an intersection's name, as in "female & under 25".
_AND = " & "
# One column's part of a group's name. A part that holds the joining sign is in brackets.
_PART = r"\((.*? & .*?)\)|((?:(?! & ).)*)"
_TOO_MANY_FIX = "Cut numbers into bands or merge groups with `groups`, or set `intersect = false`."


class _ColumnGroups(NamedTuple):
    """The groups of one sensitive column, over the whole table."""

    codes: np.ndarray  # for each row, an index into the lists, or -1
    keys: list[str]
    spellings: list[str]


class _Group(NamedTuple):
    key: str
    spelling: str


class GroupFinder:
    """Reads each sensitive column of a table once, however many sites ask for their groups."""

    def __init__(self, frame: pl.DataFrame, where: str = "The table") -> None:
        self._frame = frame
        self._where = where
        self._column_names = frame.columns
        self._columns: dict[tuple[str, str], _ColumnGroups] = {}  # by column and `groups` rule
        self.warnings: list[str] = []

    def groupings(
        self, settings: SiteSettings, rows: np.ndarray | None = None, where: str | None = None
    ) -> tuple[Grouping, tuple[Grouping, ...]]:
        """The joint grouping of these rows, and the groupings that are constrained and judged."""
        rows = np.arange(self._frame.height) if rows is None else rows
        where = where or self._where
        if not settings.sensitive:
            no_groups = Grouping("", (), np.full(len(rows), -1, np.int32))
            return no_groups, (no_groups,)
        names = sorted(settings.sensitive, key=name_key)
        columns = [self._column(name, settings) for name in names]
        if settings.intersect or len(names) == 1:
            joint = _intersection(names, columns, rows, where, MAX_GROUPS)
            return joint, (joint,)
        # The joint groups are not constrained here, so there may be more of them.
        joint = _intersection(names, columns, rows, where, MAX_GROUPS * len(names))
        separate = tuple(
            _intersection([name], [column], rows, where, MAX_GROUPS)
            for name, column in zip(names, columns, strict=True)
        )
        return joint, separate

    def _column(self, name: str, settings: SiteSettings) -> _ColumnGroups:
        rule = settings.group_rule(name)
        cache_key = (name_key(name), repr(rule))
        if cache_key not in self._columns:
            column = self._frame[find_column(self._column_names, name, self._where, "`sensitive`")]
            if isinstance(rule, tuple):
                self._columns[cache_key] = self._bands(column, cuts=rule)
            else:
                self._columns[cache_key] = self._categories(column, merges=rule)
        return self._columns[cache_key]

    def _bands(self, column: pl.Series, cuts: tuple[float, ...]) -> _ColumnGroups:
        """A group for each range of numbers. A cut point belongs to the band above it."""
        is_text = cells.unreadable(column)
        if is_text.any():
            raise EvenhandError(
                f"{self._where}: `groups` cuts {quoted(column.name)} into bands, but it holds "
                f"{listed(column.filter(is_text).unique().sort())}. Write numbers there, or list "
                "those values under `missing`."
            )
        edges = [f"{cut:.15g}" for cut in cuts]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        names = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
        numbers = cells.numbers(column)
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))
        return _ColumnGroups(codes, keys=names, spellings=names)

    def _categories(self, column: pl.Series, merges: dict[str, tuple[Value, ...]]) -> _ColumnGroups:
        """A group for each value, except that `merges` puts some values together."""
        distinct = cells.categories(column)
        merged_into = self._merge_targets(column.name, merges, distinct)
        if not cells.is_text(distinct.keys).any():  # Among numbers, a mark such as NA is missing.
            distinct = distinct.without_keys(set(cells.MISSING_NUMBER) - set(merged_into))
        unmerged = ~distinct.keys.is_in(list(merged_into))
        keys, spellings = distinct.keys.filter(unmerged), distinct.spellings.filter(unmerged)
        self._warn_of_missing_marks(column.name, keys, spellings)
        self._warn_of_lookalikes(column.name, keys, spellings)
        if not merges:
            return _ColumnGroups(distinct.codes, keys.to_list(), spellings.to_list())
        return _merged(distinct, merged_into)

    def _merge_targets(
        self, name: str, merges: dict[str, tuple[Value, ...]], distinct: cells.Categories
    ) -> dict[str, _Group]:
        """For the key of each value to merge, the group that it goes into."""
        merged_into: dict[str, _Group] = {}
        for group_name, values in merges.items():
            group_key, *keys = cells.value_keys([group_name, *values])
            # A name such as "?" has no key, since as a value it would mean missing.
            group = _Group(group_key or group_name, group_name)
            for value, key in zip(values, keys, strict=True):
                if merged_into.setdefault(key, group) != group:
                    raise EvenhandError(
                        f"`groups` puts {quoted(value)} of {quoted(name)} in two groups. Keep one."
                    )
                if key not in distinct.keys:
                    self.warnings.append(
                        f"`groups` merges {quoted(value)}, but no row of {quoted(name)} holds it."
                    )
        return merged_into

    def _warn_of_missing_marks(self, name: str, keys: pl.Series, spellings: pl.Series) -> None:
        # "None" is often a true answer, as for a religion or a disability.
        is_mark = keys.is_in(cells.MISSING_NUMBER) & (keys != "none")
        is_mark |= keys.str.contains(cells.CODED_MISSING)
        if is_mark.any():
            self.warnings.append(
                f"{listed(spellings.filter(is_mark))} counts as a group of {quoted(name)}. If it "
                "means that the value is unknown, list it under `missing`."
            )

    def _warn_of_lookalikes(self, name: str, keys: pl.Series, spellings: pl.Series) -> None:
        is_lookalike = keys.str.strip_chars(cells.PUNCTUATION).is_duplicated()
        if is_lookalike.any():
            self.warnings.append(
                f"{listed(spellings.filter(is_lookalike))} differ only in punctuation, but count "
                f"as separate groups of {quoted(name)}. Correct the file, or merge them with "
                "`groups`."
            )


def split_group(group: str, columns: int) -> list[str]:
    """Each column's value in the name of a group."""
    if columns == 1:
        return [group]
    match = re.fullmatch(_AND.join([f"(?:{_PART})"] * columns), group)
    assert match is not None
    return [part for part in match.groups() if part is not None]


def _merged(distinct: cells.Categories, merged_into: dict[str, _Group]) -> _ColumnGroups:
    group_of_value = [
        merged_into.get(key, _Group(key, spelling))
        for key, spelling in zip(distinct.keys, distinct.spellings, strict=True)
    ]
    # Where a merged group has the key of a value, the settings' spelling wins.
    spelling_of = {group.key: group.spelling for group in [*group_of_value, *merged_into.values()]}
    code_of = {key: code for code, key in enumerate(spelling_of)}
    value_codes = np.array([code_of[group.key] for group in group_of_value], np.int64)
    codes = distinct.for_rows(value_codes, missing=-1)
    return _ColumnGroups(codes, list(spelling_of), list(spelling_of.values()))


def _intersection(
    names: Sequence[str], columns: Sequence[_ColumnGroups], rows: np.ndarray, where: str, limit: int
) -> Grouping:
    """A group for each combination of these columns' groups that some row has."""
    column_codes = np.stack([column.codes[rows] for column in columns])  # [column, row]
    has_group = (column_codes >= 0).all(axis=0)
    column_codes = column_codes[:, has_group]

    # Adds one column at a time, and renumbers the combinations so that the numbers stay small.
    combination = np.zeros(column_codes.shape[1], np.int64)
    for column, codes in zip(columns, column_codes, strict=True):
        _, example_rows, combination = np.unique(
            combination * len(column.keys) + codes, return_index=True, return_inverse=True
        )
        check_limit(where, len(example_rows), f"groups of {listed(names)}", limit, _TOO_MANY_FIX)

    # For each column, its part of every combination's name.
    key_parts, spelling_parts = [], []
    for column, codes in zip(columns, column_codes[:, example_rows].tolist(), strict=True):
        key_parts.append([column.keys[code] for code in codes])
        spelling_parts.append([column.spellings[code] for code in codes])
    keys, spellings = _group_names(key_parts), _group_names(spelling_parts)

    order = sorted(range(len(keys)), key=keys.__getitem__)
    group_codes = np.full(len(rows), -1, np.int32)
    group_codes[has_group] = np.argsort(order)[combination]

    def in_order(texts: list[str]) -> tuple[str, ...]:
        return tuple(texts[position] for position in order)

    values = dict(zip(names, map(in_order, key_parts), strict=True)) if len(names) > 1 else {}
    return Grouping(_AND.join(names), in_order(keys), group_codes, in_order(spellings), values)


def _group_names(parts_by_column: list[list[str]]) -> list[str]:
    """Joins each group's parts, as `split_group` takes them apart."""
    if len(parts_by_column) == 1:
        return parts_by_column[0]
    return [
        _AND.join(f"({part})" if _AND in part else part for part in parts)
        for parts in zip(*parts_by_column, strict=True)
    ]
