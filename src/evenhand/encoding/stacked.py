"""The training rows of all the sites that one host holds, laid end to end.

No site is padded to another's size, and one compiled step serves them all. A deployed site is a
stack of one.

A stratum is the rows of one site that share a group and a label. Tables by stratum are shaped
(site, group, label is favourable).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData
from evenhand.encoding.design import Design
from evenhand.runtime.randomness import key


@dataclass(frozen=True)
class StackedSites:
    sites: tuple[SiteData, ...]
    design: Design  # of `Holdings.features`, so `Rows.source` indexes it
    seed: int

    def __len__(self) -> int:
        return len(self.sites)

    # By site.

    @cached_property
    def random_keys(self) -> np.ndarray:
        return np.array([key(self.seed, "site", site.name) for site in self.sites], np.uint64)

    @cached_property
    def rows(self) -> tuple[Rows, ...]:
        """Each site's training rows, shuffled once so that any run of them is a random batch."""
        return tuple(
            site.train.take(np.random.default_rng(random_key).permutation(len(site.train)))
            for site, random_key in zip(self.sites, self.random_keys, strict=True)
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.rows])

    @cached_property
    def starts(self) -> np.ndarray:
        starts: np.ndarray = np.cumsum(self.sizes) - self.sizes
        return starts

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.starts, self.starts + self.sizes))

    @cached_property
    def favours_positive(self) -> np.ndarray:
        return np.array([site.favours_positive for site in self.sites])

    def site_design(self, position: int) -> Design:
        return self.design.take(self.rows[position].source)

    def sum_by_site(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    # By row.

    @cached_property
    def site(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def label(self) -> np.ndarray:
        return np.concatenate([rows.label for rows in self.rows])

    def stacked_design(self, sites: slice = slice(None)) -> Design:
        return self.design.take(np.concatenate([rows.source for rows in self.rows[sites]]))

    # By stratum.

    @cached_property
    def groups(self) -> int:
        """The most groups that any site has."""
        return max(len(rows.joint.groups) for rows in self.rows)

    def site_and_group(self) -> np.ndarray:
        """Each row's place in a flattened (site, group) table, with a last group for no group."""
        codes = np.concatenate([rows.joint.codes for rows in self.rows])
        group = np.where(codes < 0, self.groups, codes)
        return self.site.astype(np.intp) * (self.groups + 1) + group

    @cached_property
    def stratum_sizes(self) -> np.ndarray:
        return self._sum_by_stratum(np.ones(len(self.label)))

    def selected(self, decided_positive: np.ndarray) -> np.ndarray:
        """How many rows of each stratum get the favourable decision."""
        return self._sum_by_stratum(decided_positive == self.favours_positive[self.site])

    def sample_weights(self, stratum_weights: np.ndarray) -> np.ndarray:
        """Each row's weight is its stratum's, or 1 if it has no group."""
        with_no_group = np.pad(stratum_weights, ((0, 0), (0, 1), (0, 0)), constant_values=1)
        by_row: np.ndarray = with_no_group.astype(np.float32).ravel()[self._stratum]
        return by_row

    @cached_property
    def _stratum(self) -> np.ndarray:
        is_favourable = self.label == self.favours_positive[self.site]
        stratum: np.ndarray = self.site_and_group() * 2 + is_favourable
        return stratum

    def _sum_by_stratum(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self._stratum, values, len(self) * (self.groups + 1) * 2)
        return sums.reshape(len(self), self.groups + 1, 2)[:, :-1]
