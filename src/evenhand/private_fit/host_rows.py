"""A host's training rows as the shared model reads them. Each is read by its own cells alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import ndtri

from evenhand.config.names import name_key
from evenhand.constraints.operating_point import fixed_threshold
from evenhand.dataset.holdings import Grouping, Holdings, Rows
from evenhand.encoding.training_columns import TrainingRows
from evenhand.fairness.counts import is_among
from evenhand.fairness.definitions import SHARE_SELECTED, Rate
from evenhand.learning.site_rows import as_matrix
from evenhand.private_fit.columns import (
    GROUPS_IN_A_GROUPING,
    SharedColumns,
    group_bucket,
    group_tag,
)
from evenhand.tables import cells


class HostRows:
    def __init__(self, holdings: Holdings) -> None:
        rows = TrainingRows(holdings)
        self._holdings, self._source, self.site = holdings, rows.source, rows.site
        self.label = np.concatenate([site.train.label for site in holdings.sites])
        self.person = np.arange(len(self.label)) if rows.unit is None else rows.unit
        self._offered = {name_key(name): name for name in holdings.features.columns}
        self._encoded: tuple[SharedColumns, sparse.csr_array] | None = None

    def column(self, key: str) -> pl.Series:
        if key not in self._offered:
            return pl.Series(key, dtype=pl.Float64).clear(len(self.label))
        return self._holdings.features[self._offered[key]].gather(self._source).alias(key)

    def has(self, key: str) -> np.ndarray:
        """By row: whether its site has the column."""
        by_site = [key in self._offered and key not in site.absent for site in self._holdings.sites]
        has: np.ndarray = np.array(by_site)[self.site]
        return has

    def matrix(self, columns: SharedColumns) -> sparse.csr_array:
        """(rows, slots), with the bias last."""
        if self._encoded is None or self._encoded[0] != columns:
            encoding = columns.encoding
            keys = [name_key(name) for name in encoding.names]
            design = encoding.transform(
                pl.DataFrame([columns.readable(self.column(k)) for k in keys])
            )
            for key, span in zip(keys, encoding.spans, strict=True):
                design.value[~self.has(key), span] = 0
            self._encoded = columns, as_matrix(design, encoding.width + 1)
        return self._encoded[1]

    @cached_property
    def groups(self) -> np.ndarray:
        """(rows, groupings): the buckets of each row's groups, and -1 for none."""
        return self._hashed(group_bucket)

    @cached_property
    def tags(self) -> np.ndarray:
        """Like `groups`, by `group_tag`."""
        return self._hashed(group_tag)

    @cached_property
    def share_of_person(self) -> np.ndarray:
        """By row. A person's add up to 1."""
        return shares_of_people(self.person)

    def levels(
        self, columns: SharedColumns, weights: np.ndarray, spread: float, rate: Rate
    ) -> tuple[np.ndarray, np.ndarray]:
        """By row: whether the rate counts it, and how far the shared model makes it a hit, from 0
        to 1. That is near its site's operating point, and no other row has a say."""
        sites = self._holdings.sites
        shares = np.array([site.settings.decision.share or np.nan for site in sites])[self.site]
        fixed = np.array([fixed_threshold(site) for site in sites])[self.site]
        thresholds = np.where(np.isnan(shares), fixed, weights[-1] - spread * ndtri(shares))
        flagged = (self.matrix(columns) @ weights > thresholds).astype(float)
        if rate == SHARE_SELECTED:
            flagged = np.where(np.isnan(shares), flagged, shares)
        favours_positive = np.array([site.favours_positive for site in sites])[self.site]
        counted, if_negative, if_positive = counting(rate, self.label, favours_positive)
        return counted > 0, if_negative + flagged * (if_positive - if_negative)

    def _hashed(self, hash_of: Callable[[str, str], int]) -> np.ndarray:
        sites = self._holdings.sites
        buckets = np.full((len(self.label), max(len(s.train.groupings) for s in sites)), -1)
        ends = np.cumsum([len(site.train) for site in sites])
        for site, of_site in zip(sites, np.split(buckets, ends[:-1]), strict=True):
            if site.settings.sensitive:
                of_site[:, : len(site.train.groupings)] = hashed(site.train, hash_of)
        return buckets

    def membership(self, bucket: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are known to be in this group or outside it, and those that are in it."""
        in_grouping = self.groups // GROUPS_IN_A_GROUPING == bucket // GROUPS_IN_A_GROUPING
        return in_grouping.any(axis=1), (self.groups == bucket).any(axis=1)


def hashed(rows: Rows, hash_of: Callable[[str, str], int]) -> np.ndarray:
    """(rows, groupings): the hashes of each row's groups, and -1 for none."""
    return np.array([np.array([*hashes(g, hash_of), -1])[g.codes] for g in rows.groupings]).T


def hashes(grouping: Grouping, hash_of: Callable[[str, str], int]) -> list[int]:
    """A mark such as NA is a group only if other rows hold text, so here it is never one."""
    by_column = grouping.values.values() or [grouping.groups]
    return [
        hash_of(grouping.name, group) if {*values}.isdisjoint(cells.MISSING_NUMBER) else -1
        for group, *values in zip(grouping.groups, *by_column, strict=True)
    ]


def places_among(tags: list[int], of_rows: np.ndarray) -> np.ndarray:
    """By row: the place among `tags` of the first of its groups that is there, or -1."""
    places = np.full(len(of_rows), -1)
    for own in of_rows.T[::-1]:
        for place, tag in enumerate(tags):
            places[(own == tag) & (own >= 0)] = place
    return places


def shares_of_people(person: np.ndarray) -> np.ndarray:
    shares: np.ndarray = 1 / np.bincount(person)[person]
    return shares


def counting(rate: Rate, label: np.ndarray, favours_positive: np.ndarray | bool) -> np.ndarray:
    """By row: if the rate counts it, and if it is a hit when decided negative, and positive."""
    is_favourable, selects = label == favours_positive, np.full(len(label), favours_positive)
    entries = (rate.denominator, selects), (rate.numerator, ~selects), (rate.numerator, selects)
    return np.array([is_among(each, is_favourable, selected) for each, selected in entries], float)
