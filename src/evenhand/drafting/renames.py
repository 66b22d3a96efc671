"""Finds the columns that have one name in some files and another in the rest."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evenhand.config import Federation
from evenhand.config.names import are_near, name_key, name_words, quoted
from evenhand.drafting.likeness import Contents, are_related, differ_in_number, distance
from evenhand.drafting.suggestions import Suggestion
from evenhand.tables.layout.header import UNNAMED
from evenhand.tables.reader import read_table
from evenhand.tables.row_index import find_row_index

# How far apart two columns' contents may be. The more their names say, the further.
_NEAR_NAMES, _RELATED_NAMES, _OTHER_NAMES = 0.4, 0.25, 0.08
# A match by contents alone must be this much closer than any other, for both columns.
_CLEAR_LEAD = 0.05
# Each column is compared with at most this many sites' columns of one name.
_SITES_COMPARED = 4
# With more pairs of columns to try, a site's are compared only where their names are alike.
_MOST_PAIRS = 2_000
_MOST_FILES = 0.8

_Table = dict[str, Contents]  # by the column's key


class _Match(NamedTuple):
    """The best sorts first."""

    allowance: float  # negated, so that like names come first
    distance: float
    own: str
    agreed: str


def suggest_renames(federation: Federation) -> list[Suggestion]:
    """A column's agreed name is the one that the settings use, or else that of most files."""
    required = {name_key(name): name for name in (federation.label, *federation.sensitive)}
    tables = _read_all(federation, required)
    spelling = {key: c.column.name for table in tables.values() for key, c in table.items()}
    files_with = Counter(key for table in tables.values() for key in table)
    # Of names that are as common, that of the earlier file stays.
    ranked = sorted(files_with, key=lambda key: (key not in required, -files_with[key]))
    rank = {key: position for position, key in enumerate(ranked)}

    found = []
    for site, table in tables.items():
        for match in _best(list(_matches(table, tables, rank, required))):
            own, agreed = table[match.own].column.name, spelling[match.agreed]
            is_needed = match.agreed in required or are_near(own, agreed)
            beside = {key for other in tables.values() if match.own in other for key in other}
            if not is_needed and any(are_near(own, spelling[k]) for k in spelling.keys() - beside):
                continue  # Outside the dictionary, it would be taken for that other column.
            why = f"{quoted(own)} seems to be what other sites call {quoted(agreed)}."
            found.append(Suggestion(site, "rename", agreed, own, why, is_needed))
            # Later sites then see it under its agreed name.
            table[match.agreed] = table.pop(match.own)
    return _followed_through(found)


def _read_all(federation: Federation, required: dict[str, str]) -> dict[str, _Table]:
    tables = {site: _read(federation, site, list(required.values())) for site in federation.sites}
    complete = next((table for table in tables.values() if table.keys() >= required.keys()), {})
    # Without the names that were expected, a file's header is found by those of another file.
    for site, table in tables.items():
        if complete and not table.keys() >= required.keys():
            tables[site] = _read(federation, site, list(complete))
    return tables


def _read(federation: Federation, site: str, expect: list[str]) -> _Table:
    table = read_table(
        federation.sites[site].data,
        federation.site(site),
        expect=expect,
        ignore=federation.drop,
        on_warning=lambda _: None,  # Preparing the rows reads them again, and warns then.
    )
    unused = {*find_row_index(table), *map(name_key, federation.drop)}
    return {
        key: Contents(column)
        for column in table
        if (key := name_key(column.name)) not in unused and not UNNAMED.fullmatch(key)
    }


def _matches(
    table: _Table, tables: dict[str, _Table], rank: dict[str, int], required: dict[str, str]
) -> Iterator[_Match]:
    """Of each of the site's columns with each commoner one that no file has beside it."""
    series = [{_stem(c.column.name) for c in other.values()} for other in tables.values()]
    pairs = []
    for agreed in (key for key in rank if key not in table):
        holders = [other for other in tables.values() if agreed in other]
        beside = {key for other in holders for key in other}
        pairs += [
            (own, agreed, [other[agreed] for other in holders[:_SITES_COMPARED]])
            for own in table
            if holders and own not in beside and own not in required and rank[own] > rank[agreed]
        ]
    for own, agreed, others in pairs:
        names = table[own].column.name, others[0].column.name
        if differ_in_number(*names) or _are_of_two_series(*names, series):
            continue
        if are_near(*names):
            allowance = _NEAR_NAMES
        elif are_related(*names):
            allowance = _RELATED_NAMES
        elif agreed in required or (
            len(pairs) <= _MOST_PAIRS
            and table[own].is_telling
            and others[0].is_telling
            and _fill_each_other_s_gaps(own, agreed, tables.values())
        ):
            allowance = _OTHER_NAMES
        else:
            continue
        may_recode = allowance > _OTHER_NAMES or agreed in required
        apart = min(distance(table[own], other, may_recode=may_recode) for other in others)
        # The site must have this column under some name, so a looser likeness will do.
        if apart <= (max(allowance, _RELATED_NAMES) if agreed in required else allowance):
            yield _Match(-allowance, apart, own, agreed)


def _fill_each_other_s_gaps(own: str, agreed: str, tables: Collection[_Table]) -> bool:
    """Whether most files have one of the two. Among scattered columns, some are alike by chance."""
    return sum(own in table or agreed in table for table in tables) >= _MOST_FILES * len(tables)


def _stem(name: str) -> str:
    return "".join(word for word in name_words(name) if not word.isdecimal())


def _are_of_two_series(first: str, second: str, stems_by_file: list[set[str]]) -> bool:
    """As pay_6 and bill_6 are, if some file has pay_1 beside bill_2."""
    stems = {_stem(first), _stem(second)}
    return len(stems) == 2 and any(stems <= in_file for in_file in stems_by_file)


def _best(matches: list[_Match]) -> Iterator[_Match]:
    """Each column once, and none by its contents alone if another fits about as well."""
    while matches:
        best, *matches = sorted(matches)
        rivals = [m for m in matches if m.own == best.own or m.agreed == best.agreed]
        matches = [match for match in matches if match not in rivals]
        is_unclear = any(rival.distance < best.distance + _CLEAR_LEAD for rival in rivals)
        if not (is_unclear and -best.allowance == _OTHER_NAMES):
            yield best


def _followed_through(renames: list[Suggestion]) -> list[Suggestion]:
    """A site that took a name from a later site, which then gave it up, follows that site."""
    given_up = {name_key(rename.value): rename for rename in renames}
    followed = []
    for rename in renames:
        taken = {name_key(other.column) for other in renames if other.site == rename.site}
        later = given_up.get(name_key(rename.column))
        if later is None:
            followed.append(rename)
        elif name_key(later.column) not in taken:
            why = (
                f"{quoted(rename.value)} seems to be what other sites call {quoted(later.column)}."
            )
            followed.append(rename._replace(column=later.column, why=why))
    return followed
