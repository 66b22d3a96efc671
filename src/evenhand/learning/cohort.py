"""The training rows of the sites that one host holds, laid end to end.

No site is padded to another's size, and one compiled step serves them all. A deployed site is a
cohort of one.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData
from evenhand.encoding.design import Design
from evenhand.models.model import BIAS, Architecture
from evenhand.runtime.randomness import key


@dataclass(frozen=True)
class Cohort:
    sites: tuple[SiteData, ...]
    design: Design
    architecture: Architecture
    seed: int

    def __len__(self) -> int:
        return len(self.sites)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.array([key(self.seed, "site", site.name) for site in self.sites], np.uint64)

    @cached_property
    def rows(self) -> tuple[Rows, ...]:
        """Each site's training rows, shuffled once so that any run of them is a fair batch."""
        return tuple(
            site.train.take(np.random.default_rng(site_key).permutation(len(site.train)))
            for site, site_key in zip(self.sites, self.keys, strict=True)
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.rows])

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        return tuple(slice(*ends) for ends in pairwise([*self.starts, self.sizes.sum()]))

    @cached_property
    def site(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def label(self) -> np.ndarray:
        return np.concatenate([rows.label for rows in self.rows])

    @cached_property
    def favours_positive(self) -> np.ndarray:
        return np.array([site.favours_positive for site in self.sites])

    @cached_property
    def group(self) -> np.ndarray:
        """Each row's joint group. Rows with none share the last, `groups`."""
        codes = np.concatenate([rows.joint.codes for rows in self.rows])
        return np.where(codes < 0, self.groups, codes).astype(np.int32)

    @cached_property
    def groups(self) -> int:
        return max(len(rows.joint.groups) for rows in self.rows)

    @cached_property
    def cell(self) -> np.ndarray:
        """Each row's place in a flattened (site, group or none, label is favourable) table."""
        favourable = self.label == self.favours_positive[self.site]
        return (self.site.astype(np.intp) * (self.groups + 1) + self.group) * 2 + favourable

    @cached_property
    def cell_counts(self) -> np.ndarray:
        return self.by_cell(np.ones(len(self.cell)))

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sums row values into (site, group, label is favourable)."""
        sums = np.bincount(self.cell, values, len(self) * (self.groups + 1) * 2)
        return sums.reshape(len(self), self.groups + 1, 2)[:, :-1]

    def to_rows(self, cells: np.ndarray) -> np.ndarray:
        """Each row's entry of a (site, group, label is favourable) table; 1 with no group."""
        padded = np.pad(cells, ((0, 0), (0, 1), (0, 0)), constant_values=1)
        return padded.astype(np.float32).ravel()[self.cell]

    def by_site(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    def site_design(self, position: int) -> Design:
        return self.design.take(self.rows[position].source)

    def entries(self, length: int) -> Design:
        """Every row with its bias entry, slots counted through all sites, padded to `length`."""
        slots = self.architecture.shape[0]
        source = np.concatenate([rows.source for rows in self.rows])
        shape = (length, self.design.index.shape[1] + 1)
        index, value = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        held = slice(len(source))
        index[held, :-1], value[held, :-1] = self.design.take(source)
        index[held, -1], value[held, -1] = slots + BIAS, 1
        index[held] += self.site[:, None] * slots
        return Design(index, value)
