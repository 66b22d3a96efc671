"""The groups of new rows, matched by key to those that the site's run knows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.dataset.groups import GroupFinder, split_group
from evenhand.dataset.holdings import Grouping
from evenhand.fairness.tally import Tally
from evenhand.monitoring.subject import Subject
from evenhand.tables import cells

# A group's value in each column of its grouping.
GroupKey = tuple[str, ...]


@dataclass(frozen=True)
class Groups:
    """The new rows under one grouping. It lists the run's groups too, though no row be in them."""

    columns: tuple[str, ...]
    keys: list[GroupKey]
    rows: Grouping
    # By group, its position in the run's tally of held-out rows, or -1 if it is new.
    in_held_out: np.ndarray
    held_out: Tally | None


def held_out_tallies(subject: Subject) -> dict[tuple[str, ...], Tally]:
    """By the columns of each of the site's groupings."""
    tallies = {tally.name: tally for tally in subject.results.tallies()}
    groupings = _groupings(subject, subject.model.settings.sensitive)
    return {names: tallies[name] for names in groupings if (name := " & ".join(names)) in tallies}


def group_keys(groups: Sequence[str], columns: int) -> list[GroupKey]:
    parts = [part for group in groups for part in split_group(group, columns)]
    keys = [key or part for key, part in zip(cells.value_keys(parts), parts, strict=True)]
    return [tuple(keys[first : first + columns]) for first in range(0, len(keys), columns)]


class GroupReader:
    def __init__(self, subject: Subject, frame: pl.DataFrame, where: str) -> None:
        self._subject, self._held_out = subject, held_out_tallies(subject)
        headings = {name_key(name): name for name in frame.columns}
        sensitive = subject.model.settings.sensitive
        self.present = tuple(name for name in sensitive if name_key(name) in headings)
        self.absent = tuple(name for name in sensitive if name not in self.present)
        respelled = (
            self._respelled(name, frame[headings[name_key(name)]]) for name in self.present
        )
        self._finder = GroupFinder(frame.with_columns(respelled), where)

    @property
    def warnings(self) -> list[str]:
        """About the columns that have been read."""
        return self._finder.warnings

    def constrained(self) -> list[Groups]:
        """The groupings that constraints compare, as far as the table has their columns."""
        return [self.read(columns) for columns in _groupings(self._subject, self.present)]

    def read(self, columns: tuple[str, ...]) -> Groups:
        settings = self._subject.model.settings.model_copy(update={"sensitive": columns})
        _, (found,) = self._finder.groupings(settings)
        held_out = self._held_out.get(columns)
        known = held_out.groups if held_out else ()
        known_keys, found_keys = (group_keys(one, len(columns)) for one in (known, found.shown))
        # The run's groups come first, so that their places do not depend on the table.
        names = dict(zip(known_keys, known, strict=True))
        for key, name in zip(found_keys, found.shown, strict=True):
            names.setdefault(key, name)
        place = {key: position for position, key in enumerate(names)}
        places = np.array([place[key] for key in found_keys], np.int32)
        codes = cells.look_up(places, found.codes, missing=-1)
        in_known = {key: position for position, key in enumerate(known_keys)}
        return Groups(
            columns,
            list(names),
            Grouping(found.name, tuple(names.values()), codes),
            np.array([in_known.get(key, -1) for key in names], np.intp),
            held_out,
        )

    def _respelled(self, name: str, column: pl.Series) -> pl.Series:
        """Training may have seen yes and no where these rows have true and false."""
        for columns, tally in self._held_out.items():
            if name in columns and not self._subject.model.settings.group_rule(name):
                keys = group_keys(tally.groups, len(columns))
                return cells.respelled(column, {key[columns.index(name)] for key in keys})
        return column


def _groupings(subject: Subject, columns: Sequence[str]) -> list[tuple[str, ...]]:
    names = tuple(sorted(columns, key=name_key))
    if subject.model.settings.intersect and names:
        return [names]
    return [(name,) for name in names]
