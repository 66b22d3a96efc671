"""The training rows of all the sites that one host holds, laid end to end.

No site is padded to another's size, and one compiled step serves them all. A deployed site is a
stack of one.

A stratum is the rows of one site that share a group and a label. Tables by stratum are shaped
(site, group, label is favourable).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.dataset.holdings import Rows, SiteData, united
from evenhand.dataset.weights import effective_rows, relative
from evenhand.encoding.design import Design
from evenhand.runtime.randomness import key


@dataclass(frozen=True)
class StackedSites:
    sites: tuple[SiteData, ...]
    design: Design  # of `Holdings.features`, so `Rows.source` indexes it
    seed: int

    def __len__(self) -> int:
        return len(self.sites)

    @property
    def classes(self) -> int:
        """0 for a binary label."""
        return len(self.sites[0].classes)

    @cached_property
    def with_steering(self) -> "StackedSites":
        """The rows on which constraints must hold: these, and the unlabelled ones that steer."""
        if not any(site.unlabelled for site in self.sites):
            return self
        sites = (
            replace(site, train=united(site.train, site.unlabelled.steering))
            if site.unlabelled
            else site
            for site in self.sites
        )
        return replace(self, sites=tuple(sites))

    # By site.

    @cached_property
    def random_keys(self) -> np.ndarray:
        return np.array([key(self.seed, "site", site.name) for site in self.sites], np.uint64)

    @cached_property
    def rows(self) -> tuple[Rows, ...]:
        """Each site's training rows, shuffled once so that any run of them is a random batch."""
        shuffled = (
            site.train.take(np.random.default_rng(random_key).permutation(len(site.train)))
            for site, random_key in zip(self.sites, self.random_keys, strict=True)
        )
        return tuple(
            rows if rows.weight is None else replace(rows, weight=relative(rows.weight))
            for rows in shuffled
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.rows])

    @cached_property
    def effective_sizes(self) -> np.ndarray:
        """How many rows of equal weight each site's labelled rows are worth."""
        return self.sizes if self.loss_weight is None else self.sum_by_site(self.loss_weight)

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

    @cached_property
    def target(self) -> np.ndarray:
        """The label in the shape of the logits. With classes, whether the row is of each."""
        return self.label[:, None] == np.arange(self.classes) if self.classes else self.label

    @cached_property
    def weight(self) -> np.ndarray | None:
        """In a rate, with a mean of 1 at each site. None if all rows count alike."""
        return self._stacked([rows.weight for rows in self.rows])

    @cached_property
    def loss_weight(self) -> np.ndarray | None:
        """A site's add up to its effective size, so that a prior holds uneven rows more firmly."""
        by_site = (rows.counted(needs_label=True) for rows in self.rows)
        return self._stacked(
            [None if own is None else own * effective_rows(own) / own.sum() for own in by_site]
        )

    def weighed(self, by_row: np.ndarray) -> np.ndarray:
        """As the rows count in the loss."""
        return by_row if self.loss_weight is None else (by_row.T * self.loss_weight).T

    def mean_by_site(self, by_row: np.ndarray) -> np.ndarray:
        means: np.ndarray = self.sum_by_site(self.weighed(by_row)) / self.effective_sizes
        return means

    def _stacked(self, by_site: list[np.ndarray | None]) -> np.ndarray | None:
        if all(own is None for own in by_site):
            return None
        sized = zip(by_site, self.sizes, strict=True)
        return np.concatenate([np.ones(size) if own is None else own for own, size in sized])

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
        values = values if self.weight is None else values * self.weight
        sums = np.bincount(self._stratum, values, len(self) * (self.groups + 1) * 2)
        return sums.reshape(len(self), self.groups + 1, 2)[:, :-1]
