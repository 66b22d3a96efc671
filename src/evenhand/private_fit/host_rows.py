"""A host's training rows as the shared model reads them. Each is read by its own cells alone."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from evenhand.config.names import name_key
from evenhand.dataset.holdings import Grouping, Holdings
from evenhand.encoding.training_columns import TrainingRows
from evenhand.learning.site_rows import as_matrix
from evenhand.private_fit.columns import GROUPS_IN_A_GROUPING, SharedColumns, group_bucket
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
        sites = self._holdings.sites
        buckets = np.full((len(self.label), max(len(s.train.groupings) for s in sites)), -1)
        ends = np.cumsum([len(site.train) for site in sites])
        for site, of_site in zip(sites, np.split(buckets, ends[:-1]), strict=True):
            for place, grouping in enumerate(
                site.train.groupings if site.settings.sensitive else ()
            ):
                of_site[:, place] = np.array([*_buckets(grouping), -1])[grouping.codes]
        return buckets

    def membership(self, bucket: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are known to be in this group or outside it, and those that are in it."""
        in_grouping = self.groups // GROUPS_IN_A_GROUPING == bucket // GROUPS_IN_A_GROUPING
        return in_grouping.any(axis=1), (self.groups == bucket).any(axis=1)


def _buckets(grouping: Grouping) -> list[int]:
    """A mark such as NA is a group only if other rows hold text, so here it is never one."""
    by_column = grouping.values.values() or [grouping.groups]
    return [
        group_bucket(grouping.name, group) if {*values}.isdisjoint(cells.MISSING_NUMBER) else -1
        for group, *values in zip(grouping.groups, *by_column, strict=True)
    ]
