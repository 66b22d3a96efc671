"""Finds the factor for each column that a site seems to have in other units."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from evenhand.config.names import name_key, name_words, quoted
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.drafting.likeness import RARER_FACTORS, USUAL_FACTORS, WORDS_OF_UNITS
from evenhand.drafting.suggestions import Suggestion
from evenhand.encoding.units import OtherUnits, other_units, ratio_in_words, size_votes, usual_sizes
from evenhand.tables import cells

# All of these are natural logarithms of a ratio. Sites' people differ, so a factor may be this far
# from the ratio of their numbers...
_FURTHEST = 0.35
# ...a rarer factor counts as this much further...
_RARITY = 0.12
# ...and one that the names or the numbers bear out counts as this much nearer.
_BORNE_OUT = 0.3
_FEWEST_WHOLE_NUMBERS = 5
# Below this ratio, two sides are in one unit if this share of the smaller numbers occur in both.
_MODEST_RATIO, _SHARED_NUMBERS = 5, 0.9


def suggest_scales(holdings: Holdings, sensitive: Collection[str]) -> list[Suggestion]:
    """`sensitive` holds keys. Groups are cut in one unit, so those factors are applied."""
    sites = {site.name: site for site in holdings.sites}
    columns = {name_key(column.name): column for column in holdings.features}
    outvoted = other_units(holdings)
    flagged = [*outvoted, *_split_evenly(holdings)]
    found = []
    for name, key, ratio in flagged:
        column, site = columns[key], sites[name]
        numbers = cells.numbers(column)
        own_rows = np.concatenate([site.train.source, site.test.source])
        if cells.unreadable(column.gather(own_rows)).any():
            continue
        odd = {each.site for each in flagged if each.column == key}
        others = np.concatenate([s.train.source for s in holdings.sites if s.name not in odd])
        is_outvoted = (name, key, ratio) in outvoted
        if not is_outvoted and _share_their_numbers(ratio, numbers[own_rows], numbers[others]):
            continue
        words = {*name_words(column.name), *name_words(site.settings.own_name(column.name))}
        factor = _factor(ratio, numbers[own_rows], numbers[others], words)
        why = (
            f"{quoted(column.name)} seems to be in other units: its numbers are "
            f"{ratio_in_words(ratio)} than elsewhere."
        )
        found.append(Suggestion(name, "scale", column.name, factor, why, key in sensitive))
    return found


def _split_evenly(holdings: Holdings) -> list[OtherUnits]:
    """Training's test, for the columns where it has no majority: one site gets a casting vote."""
    found = []
    casting: dict[str, list[str]] = defaultdict(list)  # by site, the columns
    for name in holdings.features.columns:
        key = name_key(name)
        _, splits_the_sites = usual_sizes({key: name}, size_votes(holdings, [key]))
        if splits_the_sites and key not in (*holdings.categorical, *holdings.row_index):
            having = [site for site in holdings.sites if key not in site.absent]
            casting[min(having, key=lambda site: _has_renamed(site, name)).name].append(name)
    for site in holdings.sites:
        if names := casting.get(site.name):
            sites = (*holdings.sites, site)
            found += other_units(replace(holdings, sites=sites, features=holdings.features[names]))
    return list(dict.fromkeys(found))


def _has_renamed(site: SiteData, name: str) -> bool:
    return site.settings.own_name(name) != name


def _share_their_numbers(ratio: float, own: np.ndarray, others: np.ndarray) -> bool:
    """As sites do that give the same grades or credits, but in other proportions."""
    larger, smaller = (own, others) if ratio > 1 else (others, own)
    is_shared = np.isin(smaller[~np.isnan(smaller)], larger)
    return max(ratio, 1 / ratio) < _MODEST_RATIO and bool(is_shared.mean() >= _SHARED_NUMBERS)


def _factor(ratio: float, own: np.ndarray, others: np.ndarray, words: set[str]) -> float:
    """What to multiply `own` by. With no known factor near, as between currencies, the ratio."""
    larger, smaller = (own, others) if ratio > 1 else (others, own)
    size = max(ratio, 1 / ratio)

    def remoteness(factor: float) -> float:
        is_named = bool(words & WORDS_OF_UNITS.get(factor, set()))
        is_borne_out = is_named or _are_multiples(larger, smaller, factor)
        apart = abs(float(np.log(factor / size)))
        return apart + _RARITY * (factor in RARER_FACTORS) - _BORNE_OUT * is_borne_out

    factor = min((*USUAL_FACTORS, *RARER_FACTORS), key=remoteness)
    if remoteness(factor) > _FURTHEST:
        factor = float(f"{size:.2g}")
    return float(f"{1 / factor:.6g}") if ratio > 1 else factor


def _are_multiples(larger: np.ndarray, smaller: np.ndarray, factor: float) -> bool:
    """Whether one side's numbers are whole ones of the other side's unit, converted."""

    def are_whole(numbers: np.ndarray) -> bool:
        numbers = np.unique(numbers[~np.isnan(numbers)])
        is_whole = np.abs(numbers - np.rint(numbers)) < 0.03
        return len(numbers) >= _FEWEST_WHOLE_NUMBERS and bool(is_whole.all())

    if are_whole(smaller) and are_whole(larger / factor):
        return True
    # Any number that is rounded to two decimals is a whole number of hundredths.
    is_telling = factor % 10 != 0 and not are_whole(smaller)
    return is_telling and are_whole(larger) and are_whole(smaller * factor)
