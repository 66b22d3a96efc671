"""The coordinator's side of finding the shared model's columns, from three sums of noisy counts.

1. Each column's kind, and the magnitudes of its numbers.
2. Finer bins where numbers fell, and every bucket of the columns of categories.
3. Finer bins again, and once more the buckets that may be filled.

What the noise hides is only left out of the shared model. A site can still use it in its own.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import entry_for, name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.config.terms import named_columns
from evenhand.encoding.column_checks import check_found
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    LinearFeature,
    end_to_end,
)
from evenhand.errors import EvenhandError
from evenhand.methods import METHODS
from evenhand.private_fit.columns import GROUPS_IN_A_GROUPING, SharedColumns, bucket_name
from evenhand.private_fit.counting import GROUPS, Counted, Counter
from evenhand.private_fit.messages import AskSchema, Schema, budget_of, lends_groups
from evenhand.private_fit.noisy_histogram import Grid
from evenhand.protocol.sites import Sites

# More buckets mix fewer categories, and take longer to draw noise for.
_BUCKETS, _FEWEST_BUCKETS, _BUCKETS_IN_ALL = 4096, 256, 65_536
_MOST_CATEGORIES = 256
# In deviations of the noise.
_CANDIDATE = 1.3
_FILLED = 3.3
_SURE_GROUP = 5.0
_MOST_GROUPS = 4  # They share a part of the budget. A site learns any others from its own rows.
_STRAY_TEXT_SHARE = 0.1
_UNPLACED_SHARE = 0.2  # of the people, from which a column is counted again in full
_EMPHASIS = 4.0  # how many times less noise it then has than the others
# People over the noise of the last count -> knots. Each takes a share of the noise.
_KNOTS_BY_CLARITY = {1_250: 12, 5_000: 24}
_SIGNS = {"up": 1, "down": -1, None: 0}


class Agreed(NamedTuple):
    columns: SharedColumns
    people_by_slot: np.ndarray  # roughly, with all of them last
    # The groups that get a model, as in `Learned`, and each one's share of its grouping's people.
    groups: list[int]
    opposites: list[int]
    group_shares: list[float]


def agree(plan: Plan, sites: Sites) -> Agreed:
    if not METHODS[plan.method].federates:
        return Agreed(SharedColumns(Encoding(()), {}), np.zeros(1), [], [], [])
    schemas = sites.broadcast(AskSchema(), Schema)
    names = _shared_names(schemas)
    _check_named(plan, names)
    unfound = [schema.unfound for schema in schemas]
    warnings = check_found(unfound, names.values()) if len(schemas) > 1 else []
    ranges = {key: ends for schema in schemas for key, ends in schema.ranges.items()}
    values = {key: own for schema in schemas for key, own in schema.values.items() if key in names}
    coded = {key for schema in schemas for key in schema.categorical if key in names}
    counter = Counter(budget_of(plan), sites)

    grids = {key: Grid.first(ranges.get(key)) for key in names if key not in {*coded, *values}}
    first = counter.count(0, grids, {}, with_groups=lends_groups(plan))
    coded |= {key for key in grids if key not in ranges and _holds_text(first, key)}
    hashed = sorted(coded - values.keys())
    size = int(np.clip(_BUCKETS_IN_ALL / max(len(hashed), 1), _FEWEST_BUCKETS, _BUCKETS))
    counter.buckets = dict.fromkeys(hashed, size)
    every = values | {key: [*map(bucket_name, range(size))] for key in hashed}
    numeric = [key for key in grids if key not in coded and first.histograms[key].believed.any()]

    deviation = counter.deviation(1, len(numeric) + len(every))
    grids = {key: first.histograms[key].finer(deviation) for key in numeric}
    second = counter.count(1, grids, every)

    # Where many people are in categories too rare to have stood out, the last sum looks hardest.
    people = second.people()
    unplaced = {key: 1 - _in_filled(second, key) / people for key in hashed}
    varied = {key for key in hashed if unplaced[key] > max(_UNPLACED_SHARE, 6 * deviation / people)}
    is_asked = {
        key: (second.categories[key][:-2] > _CANDIDATE * deviation)
        | (key in varied or key in values)
        for key in every
    }
    asked = {key: [*compress(every[key], is_asked[key])] for key in every}
    emphasis = dict.fromkeys(varied, _EMPHASIS)
    deviation = counter.deviation(2, len(numeric) + len(every) + (_EMPHASIS**2 - 1) * len(varied))
    grids = {key: second.histograms[key].finer(deviation) for key in numeric}
    third = counter.count(2, grids, asked, emphasis=emphasis)

    knots = plan.training.knots or _default_knots(people / counter.deviation(2, 1))
    found = {key: _number(plan, names[key], third, knots) for key in numeric}
    for key in every:
        precision = np.array([second.deviations[key], third.deviations[key]]) ** -2
        twice = second.categories[key][:-2][is_asked[key]], third.categories[key][:-2]
        counts = np.average(twice, axis=0, weights=precision)
        least = (_CANDIDATE if key in values else _FILLED) / np.sqrt(precision.sum())
        found[key] = _category(names[key], asked[key], counts, least, third.categories[key])
    kept = [both for _, both in sorted(found.items()) if both]
    encoding = Encoding(end_to_end(feature for feature, _ in kept), tuple(warnings))
    columns = SharedColumns(encoding, counter.buckets)
    people_by_slot = np.hstack([*(own for _, own in kept), people])
    return Agreed(columns, people_by_slot, *_groups(first))


def _groups(counted: Counted) -> tuple[list[int], list[int], list[float]]:
    """The largest. Of only two in a grouping, one will do."""
    if counted.groups is None:
        return [], [], []
    people = np.where(counted.groups > _SURE_GROUP * counted.deviations[GROUPS], counted.groups, 0)
    found = []
    for run, sizes in enumerate(people.reshape(-1, GROUPS_IN_A_GROUPING)):
        filled = np.flatnonzero(sizes)
        buckets, shares = (filled + run * len(sizes)).tolist(), sizes[filled] / max(sizes.sum(), 1)
        if len(filled) == 2:
            found.append((sizes[filled].min(), buckets[0], buckets[1], shares[0]))
        elif len(filled) > 2:
            found += [
                (sizes[at], b, -1, s) for at, b, s in zip(filled, buckets, shares, strict=True)
            ]
    largest = sorted(found, reverse=True)[:_MOST_GROUPS]
    return [g[1] for g in largest], [g[2] for g in largest], [float(g[3]) for g in largest]


def _in_filled(counted: Counted, key: str) -> float:
    counts = counted.categories[key]
    return float(counts[counts > _FILLED * counted.deviations[key]].sum())


def _holds_text(counted: Counted, key: str) -> bool:
    texts, numbers = counted.others[key][0], counted.histograms[key].believed.sum()
    return bool(
        texts > max(_FILLED * counted.deviations[key], _STRAY_TEXT_SHARE * (texts + numbers))
    )


def _default_knots(clarity: float) -> int:
    return round(float(np.interp(clarity, [*_KNOTS_BY_CLARITY], [*_KNOTS_BY_CLARITY.values()])))


def _number(
    plan: Plan, name: str, counted: Counted, knots: int
) -> tuple[Feature, np.ndarray] | None:
    """The feature, and the people behind each of its slots."""
    key, sign = name_key(name), _SIGNS[entry_for(name, plan.monotone)]
    histogram = counted.histograms[key].cleaned()
    blanks = max(counted.others[key].sum(), 0)
    if not histogram.counts.any() or not (
        histogram.varies or blanks > _FILLED * counted.deviations[key]
    ):
        return None
    if plan.model == "logistic":
        line = LinearFeature(name, 0, *histogram.centre_and_scale(), sign)
        return line, np.array([histogram.counts.sum(), blanks])
    curve = CurveFeature(name, 0, histogram.knots(knots), sign)
    middles = pl.Series((histogram.edges[:-1] + histogram.edges[1:]) / 2)
    people = np.zeros(curve.slots)
    for slots, shares in curve.encode(middles):
        people += np.bincount(slots, shares * histogram.counts, curve.slots)
    people[-1] = blanks
    return curve, people


def _category(
    name: str, candidates: list[str], counts: np.ndarray, least: float, last: np.ndarray
) -> tuple[Feature, np.ndarray] | None:
    """`last` is the latest sum, which ends in the counts of other values and of blanks."""
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    kept = sorted(commonest[counts[commonest] > least], key=candidates.__getitem__)
    others = last[:-1].sum() - last[kept].sum()
    people = np.maximum([*counts[kept], others, last[-1]], 0)
    if not kept or (people > least).sum() < 2:
        return None
    return CategoryFeature(name, 0, tuple(candidates[place] for place in kept)), people


def _shared_names(schemas: Sequence[Schema]) -> dict[str, str]:
    """By key: the columns that some site has and none withholds."""
    withheld = {key for schema in schemas for key in schema.withheld}
    spellings = {pair for schema in schemas for pair in schema.spellings.items()}
    names = {key: name for key, name in sorted(spellings, reverse=True) if key not in withheld}
    return dict(sorted(names.items()))


def _check_named(plan: Plan, names: dict[str, str]) -> None:
    for name, setting in named_columns(plan.monotone, plan.interactions):
        if name_key(name) not in names:
            raise EvenhandError(
                f"`{setting}` names {quoted(name)}, which is not a feature. "
                f"{suggestion(name, names.values())}"
            )
