"""Finds the sites that write a column's values in their own way."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from evenhand.config import Federation, Value
from evenhand.config.names import listed, name_key, quoted
from evenhand.dataset.sources import Sources
from evenhand.drafting import vocabularies
from evenhand.drafting.suggestions import Suggestion
from evenhand.drafting.vocabularies import MOST_VALUES, Counts, are_numbers
from evenhand.limits import PRIVACY_FLOOR
from evenhand.tables import cells

# A site has words of its own only if they fill this share of its cells, and not just a rare one...
_FOREIGN_SHARE = 0.5
# ...and a translation is offered only if it covers this share of those cells.
_TRANSLATED_SHARE = 0.8
# A few rows lack most values by chance.
_FEWEST_ROWS = 20
# More numbers than this, which start from 1 and not from 0, are a count rather than codes.
_MOST_SHIFTED_CODES = 6


@dataclass(frozen=True)
class _Column:
    name: str
    counts: dict[str, Counts]  # by site, for those that have few values
    spelling: Mapping[str, str]


def suggest_recodes(federation: Federation, sources: Sources) -> list[Suggestion]:
    """Where a site's values can be neither translated nor read with the others, it drops them."""
    if len(sources.sites) < 2:
        return []
    site_of_row = np.full(sources.table.height, -1)
    for position, site in enumerate(sources.sites):
        site_of_row[site.rows] = position
    sensitive = set(map(name_key, federation.sensitive))
    found: list[Suggestion] = []
    for key, name in sources.spelling.items():
        if key == name_key(federation.site_column or ""):
            continue
        values = cells.categories(sources.column(key))
        column = _by_site(name, values, site_of_row, [site.name for site in sources.sites])
        if key == name_key(federation.label):
            found += _for_label(column, federation)
        elif key in sensitive:
            found += _for_other(column, clashing=())
        else:
            clashing = _clashing_sites(values, site_of_row, sources, column)
            recodes = list(_for_other(column, clashing))
            found += recodes
            settled = {suggestion.site for suggestion in recodes if suggestion.is_applied}
            why = (
                f"{quoted(name)} holds text at some sites and numbers at others, and `recode` "
                "must say how they correspond."
            )
            found += [
                Suggestion(s, "drop", name, None, why, True) for s in clashing if s not in settled
            ]
    return found


def _by_site(
    name: str, values: cells.Categories, site_of_row: np.ndarray, sites: list[str]
) -> _Column:
    is_counted = (values.codes >= 0) & (site_of_row >= 0)
    width = max(len(values.keys), 1)
    pairs, rows = np.unique(
        site_of_row[is_counted] * width + values.codes[is_counted], return_counts=True
    )
    site, code = np.divmod(pairs, width)
    has_few = np.bincount(site)[site] <= MOST_VALUES
    # With many values in all, each site's few are only its sample of them.
    if len(np.unique(code[has_few])) > MOST_VALUES * 4:
        has_few[:] = False
    keys = values.keys.gather(code[has_few]).to_list()
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for position, key, count in zip(site[has_few], keys, rows[has_few].tolist(), strict=True):
        counts[sites[position]][key] = count
    kept = {site: vocabularies.without_marks(each) for site, each in counts.items()}
    spelling = dict(zip(keys, values.spellings.gather(code[has_few]), strict=True))
    return _Column(name, {site: each for site, each in kept.items() if each}, spelling)


def _clashing_sites(
    values: cells.Categories, site_of_row: np.ndarray, sources: Sources, column: _Column
) -> list[str]:
    """Where some sites have only numbers and some only text, those of the kind that gives way."""
    is_text = cells.is_text(values.keys)
    is_number = ~is_text & ~values.keys.is_in(cells.MISSING_NUMBER).to_numpy()
    if not (is_text.any() and is_number.any()):
        return []
    names = np.array([site.name for site in sources.sites], object)
    has_text, has_number = (
        np.isin(np.arange(len(names)), site_of_row[values.for_rows(mask, missing=False)])
        for mask in (is_text, is_number)
    )
    of_text, of_numbers = names[has_text & ~has_number], names[has_number & ~has_text]
    if not (len(of_text) and len(of_numbers)):
        return []
    # On a tie, words say more than codes do, and a measurement more than words.
    are_codes = all(site in column.counts for site in of_numbers)
    numbers_give_way = (len(of_numbers), not are_codes) < (len(of_text), True)
    return list(of_numbers if numbers_give_way else of_text)


def _usual_values(column: _Column, sites: Collection[str]) -> Counts:
    """The values of the site that most others are like, with the counts of all such sites."""
    alike = Counter(frozenset(column.counts[site]) for site in sites)

    def support(keys: frozenset[str]) -> tuple[int, bool, float]:
        followers = sum(count for other, count in alike.items() if other <= keys)
        return followers, keys == {"0", "1"}, sum(map(len, keys)) / len(keys)

    # Of equals, `max` takes the first.
    usual = max([keys for keys, _ in alike.most_common(MOST_VALUES)], key=support)
    counts: Counter[str] = Counter()
    for site in sites:
        if usual >= column.counts[site].keys():
            counts.update(column.counts[site])
    return counts


def _for_label(column: _Column, federation: Federation) -> list[Suggestion]:
    """The label is binary if translating the sites' words can make it so."""
    if federation.classes:
        return _for_classes(column, cells.value_keys(federation.classes))
    recodes = list(_for_binary(column, cells.value_keys(federation.positive or ())))
    translated = {each.site: cells.value_keys(each.value) for each in recodes}
    left = {
        key.strip(cells.PUNCTUATION)
        for site, own in column.counts.items()
        for key in own.keys() - {*translated.get(site, ()), *cells.MISSING_NUMBER}
    }
    return recodes if federation.positive or len(left) <= 2 else _for_classes(column, [])


def _for_classes(column: _Column, classes: list[str]) -> list[Suggestion]:
    """A site may lack a class or have one more, so it takes more than one odd value to differ."""
    counts = column.counts
    if classes:
        odd = [site for site, own in counts.items() if own.keys() - classes]
    else:
        usual = _usual_values(column, counts)
        odd = [site for site, own in counts.items() if own.keys().isdisjoint(usual)]
    # Codes from 0 beside codes from 1 may well be the same classes, with one lacking at each end.
    return [
        each if are_numbers(counts[each.site]) else each._replace(is_applied=True)
        for each in _for_other(column, odd)
    ]


def _for_binary(column: _Column, positives: list[str]) -> Iterator[Suggestion]:
    with_positive = [site for site, own in column.counts.items() if own.keys() & positives]
    if not (sites := with_positive if positives else list(column.counts)):
        return
    usual = _usual_values(column, sites)
    for site, own in column.counts.items():
        # Several positive values are the user's own account of how the sites write them.
        if own.keys() <= usual.keys() or (len(positives) > 1 and site in with_positive):
            continue
        matches, how = vocabularies.by_meaning(own, usual), ""
        if own.keys() - usual.keys() - matches.keys():
            is_two_and_two = len(own) == len(usual) == 2
            is_settled = site in with_positive and not are_numbers(own)
            guessed = vocabularies.by_shares(own, usual) if is_two_and_two else None
            matches, how = ({} if is_settled else guessed or {}), ", going by their shares"
        if matches:
            yield _recode(column, site, matches, how, is_applied=True)


def _for_other(column: _Column, clashing: Collection[str]) -> Iterator[Suggestion]:
    """The sites in `clashing` cannot train with the column as it is."""
    if not (sites := [site for site in column.counts if site not in clashing]):
        return
    usual = _usual_values(column, sites)
    held_together = {frozenset(own) for own in column.counts.values()}
    for site, own in column.counts.items():
        is_needed, rows = site in clashing, sum(own.values())
        foreign = sum(count for key, count in own.items() if key not in usual)
        if not foreign or (rows < _FEWEST_ROWS and not is_needed):
            continue
        matches = {
            key: other
            for key, other in vocabularies.by_meaning(own, usual).items()
            if usual[other] >= PRIVACY_FLOOR
            and not any({key, other} <= keys for keys in held_together)
        }
        translated = sum(own[key] for key in matches)
        # One value in every row may be the site's own name.
        is_telling = len(own) > 1 or (is_needed and vocabularies.are_truth_values(own))
        if foreign < _FOREIGN_SHARE * rows or translated < _TRANSLATED_SHARE * foreign:
            matches = {k: v for k, v in matches.items() if vocabularies.is_respelling(k, v)}
        if matches and is_telling:
            yield _recode(column, site, matches, "", is_applied=is_needed)
        elif _are_other_codes(own, usual) and (guessed := vocabularies.by_shares(own, usual)):
            yield _recode(column, site, guessed, ", going by their shares", is_applied=is_needed)


def _are_other_codes(own: Counts, usual: Counts) -> bool:
    """Numbers in place of words, or codes that count from 1 in place of 0."""
    if not 1 < len(own) <= _MOST_SHIFTED_CODES or min(usual.values()) < PRIVACY_FLOOR:
        return False
    if are_numbers(own) != are_numbers(usual):
        return True
    from_0, from_1 = ({str(code + first) for code in range(len(own))} for first in (0, 1))
    return (set(own), set(usual)) in ((from_0, from_1), (from_1, from_0))


def _recode(
    column: _Column, site: str, matches: Mapping[str, str], how: str, *, is_applied: bool
) -> Suggestion:
    spelling = column.spelling
    codes = {
        spelling[key]: _as_value(spelling[to]) for key, to in sorted(matches.items()) if key != to
    }
    verb = "seems" if len(codes) == 1 else "seem"
    why = f"in {quoted(column.name)}, {listed(codes)} {verb} to mean {listed(codes.values())}{how}."
    return Suggestion(site, "recode", column.name, codes, why, is_applied)


def _as_value(spelling: str) -> Value:
    return (
        int(spelling)
        if spelling.isascii() and spelling.isdecimal() and len(spelling) < 10
        else spelling
    )
