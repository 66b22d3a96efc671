"""How a cell finds its points in a column's own term, or its level in a pair or a group."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.features import (
    LINEAR_LIMIT,
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    NumericFeature,
    end_to_end,
)
from evenhand.models.terms.pair import nearest_slot
from evenhand.serving.scorecard.columns import OTHER, Case, OwnColumn, bands
from evenhand.tables import cells


class Effect(NamedTuple):
    """In log-odds, with an entry for each model on the card."""

    case: Case
    start: np.ndarray  # at the low end of a band
    slope: np.ndarray | None = None  # for each of the site's own units


def effects(column: OwnColumn, feature: Feature, weights: np.ndarray) -> list[Effect]:
    """`weights` is (the feature's slots, models)."""
    cases, read = column.listed(_named_values(column, feature))
    by_case = np.zeros((len(cases), weights.shape[1]))
    for slots, values in feature.encode(read):
        by_case += weights[slots] * np.reshape(values, (-1, 1))
    listed = [Effect(*each) for each in zip(cases, by_case, strict=True)]
    if isinstance(feature, CategoryFeature):
        return [*listed, Effect(OTHER, weights[-2])]
    return [*listed, *_line(column, feature, weights), Effect(OTHER, weights[-1])]


def pair_levels(column: OwnColumn, feature: Feature, levels: np.ndarray) -> dict[Case, int]:
    """`levels` has the level of each of the feature's slots."""
    alone = Encoding(end_to_end([feature]))

    def level_of(read: pl.Series) -> np.ndarray:
        found: np.ndarray = levels[nearest_slot(feature, alone.transform(read.to_frame()))]
        return found

    cases, read = column.listed(_named_values(column, feature))
    listed = dict(zip(cases, level_of(read).tolist(), strict=True))
    if isinstance(feature, CategoryFeature):
        other = int(levels[-2])
        return {case: level for case, level in listed.items() if level != other} | {OTHER: other}
    assert isinstance(feature, CurveFeature)
    steps = zip(*column.steps(level_of, np.array(feature.knots)), strict=True)
    return listed | dict(steps) | {OTHER: int(levels[-1])}


def group_levels(settings: SiteSettings, name: str, values: Sequence[str]) -> dict[Case, int]:
    """A level is a position among a sensitive column's `values`, and any other cell is next."""
    column, rule = OwnColumn(settings, name), settings.group_rule(name)
    level_of = partial(_group_level, settings.model_copy(update={"sensitive": (name,)}), values)
    steps = {}
    if isinstance(rule, tuple):
        cases, read = column.listed()
        read = pl.Series(name, cells.numbers(read))
        cuts = np.array(rule, np.float64)
        beyond = cuts[[0, -1]] + np.array([-1, 1]) * (1 + np.abs(cuts).max())
        within_bands = np.append(beyond, (cuts[:-1] + cuts[1:]) / 2)
        steps = dict(zip(*column.steps(level_of, within_bands), strict=True))
    else:
        merged = cells.value_keys(value for members in rule.values() for value in members)
        cases, read = column.listed([*values, *merged, *cells.synonyms(values)])
    return dict(zip(cases, level_of(read).tolist(), strict=True)) | steps | {OTHER: len(values)}


def _group_level(settings: SiteSettings, values: Sequence[str], read: pl.Series) -> np.ndarray:
    grouping, _ = GroupFinder(read.to_frame()).groupings(settings)
    level = {value: at for at, value in enumerate(values)}
    level |= {way: level[value] for way, value in cells.synonyms(values).items()}
    by_group = np.array([level.get(group, len(values)) for group in grouping.groups], np.int64)
    return cells.look_up(by_group, grouping.codes, missing=len(values))


def _named_values(column: OwnColumn, feature: Feature) -> list[str]:
    """The agreed values that need rows of their own."""
    if not isinstance(feature, CategoryFeature):
        truths = cells.synonyms(("0", "1")) if feature.is_binary else {}
        return [word for word in truths if word.isalpha()]
    # Scaling reads a column as numbers, among which these are blanks.
    blanks = cells.MISSING_NUMBER if column.is_scaled else ()
    return [*feature.categories, *cells.synonyms(feature.categories), *blanks]


def _line(column: OwnColumn, feature: NumericFeature, weights: np.ndarray) -> list[Effect]:
    """Straight between its corners, and flat beyond them."""
    if isinstance(feature, CurveFeature):
        corners, heights = np.array(feature.knots), weights[:-1]
    else:
        ends = np.array([-LINEAR_LIMIT, LINEAR_LIMIT])
        corners, heights = feature.centre + ends * feature.scale, np.outer(ends, weights[0])
    edges = np.unique(column.own_numbers(corners))
    agreed = column.agreed_numbers(edges)
    heights = np.column_stack([np.interp(agreed, corners, each) for each in heights.T])
    slopes = np.pad(np.diff(heights, axis=0) / np.diff(edges)[:, None], ((1, 1), (0, 0)))

    found: list[Effect] = []
    for band, start, slope in zip(
        bands(edges.tolist()), [heights[0], *heights], slopes, strict=True
    ):
        if found and found[-1].slope is None and not slope.any():  # One flat stretch is one band.
            found[-1] = found[-1]._replace(case=found[-1].case._replace(high=band.high))
        else:
            found.append(Effect(band, start, slope if slope.any() else None))
    return found
