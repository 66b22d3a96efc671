"""Finding a site whose column is in other units than most sites', from one sum.

A change of units adds a constant to the logarithm of every number, and leaves their spread as it
was. Each site votes for its mean logarithm, so that the largest site has no more say than any
other. The coordinator announces the middle vote, and each site compares itself with that.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.config.names import entry_for, name_key, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.features import UsualSize
from evenhand.encoding.messages import SizeVotes
from evenhand.encoding.training_columns import TrainingRows
from evenhand.tables import cells
from evenhand.tables.columns import column_named

# Sizes are in doublings: the base-2 logarithm of a number's absolute value. Zeros have none.
_GRID = np.arange(-24, 40, 1 / 8)
_FEWEST_NUMBERS = 20
# Sites do differ. One is in other units only if its numbers are this many times the usual ones...
_LEAST_FACTOR = 1.8
# ...and they hardly overlap with them, or else are off by a factor that is seldom anything else...
_DEVIATIONS_APART = 2.5
_PLAIN_FACTOR = 5.0
# ...and neither chance nor the scatter of the other sites comes near explaining it.
_ERRORS_APART = 4.0
_NORMAL_MAD = 0.6745
_MOST_REPEATS = 0.15  # the share of a measurement's numbers that equal the one before


class OtherUnits(NamedTuple):
    site: str
    column: str  # its key
    ratio: float  # of the site's numbers to the usual ones


class _Sizes(NamedTuple):
    """Of one column, by site."""

    numbers: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @property
    def votes(self) -> np.ndarray:
        """One value in every row, such as the site's own number, says nothing of units."""
        return (self.numbers >= _FEWEST_NUMBERS) & (self.deviation > 1e-6)


def size_votes(holdings: Holdings, columns: Sequence[str]) -> SizeVotes:
    rows = TrainingRows(holdings)
    votes, deviations = np.zeros((len(columns), len(_GRID)), np.int64), np.zeros(len(columns))
    for place, key in enumerate(columns):
        sizes = _sizes(holdings, rows, key)
        nearest = np.abs(sizes.mean[sizes.votes, None] - _GRID).argmin(axis=1)
        votes[place] = np.bincount(nearest, minlength=len(_GRID))
        # Rounded, so that the sum does not depend on its order.
        deviations[place] = (np.round(sizes.deviation[sizes.votes] * 64) / 64).sum()
    return SizeVotes(votes, deviations)


def usual_sizes(
    names: dict[str, str], summed: SizeVotes
) -> tuple[tuple[UsualSize, ...], dict[str, str]]:
    """For the columns on which most sites agree, and by key a warning where they split evenly."""
    found, warnings = [], {}
    for key, votes, deviations in zip(names, summed.votes, summed.deviations, strict=True):
        means = np.repeat(_GRID, votes)
        if len(means) < 2:
            continue
        within, (lower, upper) = deviations / len(means), np.array_split(means, 2)
        scatter = _scatter(np.concatenate([half - np.median(half) for half in (lower, upper)]))
        gap = upper[0] - lower[-1]
        if len(lower) == len(upper) and gap >= _least_gap(within, scatter):
            warnings[key] = (
                f"Half of the sites have numbers in {quoted(names[key])} about {2**gap:,.3g} "
                "times those of the others. If their units differ, set `scale`."
            )
        elif len(means) > 2:
            centre = float(np.median(means))
            found.append(UsualSize(key, centre, float(within), _scatter(means - centre)))
    return tuple(found), warnings


def other_units(holdings: Holdings, usual: Sequence[UsualSize] | None = None) -> list[OtherUnits]:
    """Without `usual`, the sites are compared with each other."""
    if usual is None:
        numeric = [
            name_key(column.name)
            for column in holdings.features
            if name_key(column.name) not in (*holdings.categorical, *holdings.row_index)
        ]
        usual, _ = usual_sizes({key: key for key in numeric}, size_votes(holdings, numeric))
    rows, found = TrainingRows(holdings), []
    for key, centre, within, between in usual:
        sizes = _sizes(holdings, rows, key)
        deviation = np.maximum(sizes.deviation, within)
        error = np.hypot(between, deviation / np.sqrt(np.maximum(sizes.numbers, 1)))
        is_far = sizes.votes & (np.abs(sizes.mean - centre) >= _least_gap(deviation, error))
        for position in np.flatnonzero(is_far):
            site = holdings.sites[position]
            if entry_for(key, site.settings.scale) != 1:  # which vouches for the units
                found.append(OtherUnits(site.name, key, 2 ** (sizes.mean[position] - centre)))
    return found


def without_other_units(holdings: Holdings, usual: Sequence[UsualSize]) -> Holdings:
    """Each site goes without the columns that it has in other units, and is told why."""
    if not (found := other_units(holdings, usual)):
        return holdings
    sites = {site.name: site for site in holdings.sites}
    columns = {name_key(column.name): column for column in holdings.features}
    for name, key, ratio in found:
        site = sites[name]
        warning = _warning(columns[key].name, ratio)
        sites[name] = replace(site, absent=(*site.absent, key), warnings=(warning, *site.warnings))
        columns[key] = columns[key].clone().scatter(site.train.source, None)
    features = holdings.features.with_columns(columns.values())
    return replace(holdings, sites=tuple(sites.values()), features=features)


def ratio_in_words(ratio: float) -> str:
    """Such as "about 24 times larger"."""
    factor = float(f"{max(ratio, 1 / ratio):.2g}")
    return f"about {factor:,g} times {'larger' if ratio > 1 else 'smaller'}"


def _warning(column: str, ratio: float) -> str:
    return (
        f"{quoted(column)} seems to be in other units here: its numbers are "
        f"{ratio_in_words(ratio)} than at most sites. This site's model goes without it, and the "
        "other sites' take nothing from it. Convert it with `scale`, or give it a `scale` of 1 if "
        "its units are right."
    )


def _sizes(holdings: Holdings, rows: TrainingRows, key: str) -> _Sizes:
    if (column := column_named(holdings.features, key)) is None:
        return _Sizes(*np.zeros((3, rows.site_count)))
    numbers = np.abs(cells.numbers(column)[rows.source])
    site, sizes = rows.site[numbers > 0], np.log2(numbers[numbers > 0])
    count = np.bincount(site, minlength=rows.site_count)

    def mean_by_site(values: np.ndarray) -> np.ndarray:
        means: np.ndarray = np.bincount(site, values, rows.site_count) / np.maximum(count, 1)
        return means

    mean = mean_by_site(sizes)
    deviation = np.sqrt(mean_by_site((sizes - mean[site]) ** 2))
    # Grades and codes are narrow too, but a site may well have mostly 2 where others have 1.
    is_coarse = mean_by_site(sizes == np.roll(sizes, 1)) > _MOST_REPEATS
    widest = np.log2(_PLAIN_FACTOR) / _DEVIATIONS_APART
    deviation = np.where(is_coarse & (deviation > 1e-6), np.maximum(deviation, widest), deviation)
    return _Sizes(count, mean.clip(_GRID[0], _GRID[-1]), deviation)


def _scatter(differences: np.ndarray) -> float:
    """A standard deviation that a minority of wild sites cannot move."""
    return float(np.median(np.abs(differences)) / _NORMAL_MAD)


def _least_gap(deviation: np.ndarray | float, error: np.ndarray | float) -> np.ndarray:
    apart = np.clip(_DEVIATIONS_APART * deviation, np.log2(_LEAST_FACTOR), np.log2(_PLAIN_FACTOR))
    return np.asarray(np.maximum(apart, _ERRORS_APART * error))
