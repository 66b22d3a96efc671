"""The stacked sites' rows as sparse matrices, in which each site has columns of its own."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from evenhand.encoding.design import Design
from evenhand.encoding.features import LinearFeature
from evenhand.encoding.stacked import StackedSites
from evenhand.models.basis import Basis, direct_of
from evenhand.models.model import Model
from evenhand.models.parameters import DIRECT_UNIT, HIDDEN_UNITS, OUTPUT_ROW
from evenhand.models.terms.base import Term
from evenhand.runtime.threads import side_by_side

# Enough to outweigh Python's own work, and few enough to stay in the processor's cache.
_NUMBERS_IN_A_BLOCK = 2**18
_TIMES_THE_BASIS = 4


class SiteRows:
    """A site's sums never depend on which others are stacked with it."""

    def __init__(self, sites: StackedSites, model: Model, *, with_pairs: bool = False) -> None:
        """The basis has the terms that a site may change: the features' own, or else all."""
        self.sites, self.model, self._with_pairs = sites, model, with_pairs
        self.basis = Basis(
            model.terms if with_pairs else model.terms[: len(model.encoding.features)]
        )
        numbers = sites.sizes * sum(term.entries for term in self.basis.terms) + self.basis.slots
        # Each block also reads the whole basis, which is large where there are many curves.
        in_a_block = max(_NUMBERS_IN_A_BLOCK, _TIMES_THE_BASIS * self.basis.matrix.nnz)
        _, firsts = np.unique(np.cumsum(numbers) // in_a_block, return_index=True)
        runs = [slice(*ends) for ends in pairwise([*firsts.tolist(), len(sites)])]
        self.blocks = side_by_side(lambda run: SiteBlock(sites, run, model, self.basis), runs)

    def over(self, sites: StackedSites) -> "SiteRows":
        """The same basis, over other rows of the same sites."""
        if sites is self.sites:
            return self
        return SiteRows(sites, self.model, with_pairs=self._with_pairs)

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Of every row, under its own site's packed weights. With classes, (rows, classes)."""
        model, sites = self.model, self.sites
        if weights[..., OUTPUT_ROW, HIDDEN_UNITS].any():
            by_site = [
                model.apply(model.unpack(own), sites.site_design(position))
                for position, own in enumerate(weights)
            ]
            return np.concatenate(by_site)
        if model.classes:
            return np.column_stack([self._direct_logits(own) for own in weights.swapaxes(0, 1)])
        return self._direct_logits(weights)

    def shared_logits(self, weights: np.ndarray) -> np.ndarray:
        """Under one set of packed weights."""
        return self.logits(np.broadcast_to(weights, (len(self.sites), *weights.shape)))

    def times(self, by_slot: np.ndarray) -> np.ndarray:
        """From (sites, slots of the basis) to a number for each row."""
        return np.concatenate(
            [block.times(sites_last(by_slot[block.sites])) for block in self.blocks]
        )

    def masses(self, by_row: np.ndarray) -> np.ndarray:
        """(sites, slots of the basis): see `mass_matrix`."""
        return np.concatenate([block.masses(by_row[block.rows]).T for block in self.blocks])

    def _direct_logits(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate(
            side_by_side(lambda block: block.direct_logits(weights[block.sites]), self.blocks)
        )


class SiteBlock:
    """A run of the stacked sites. Its tables by slot are (slots of the basis, sites).

    With classes, those and its tables by row have a last axis of the classes.
    """

    def __init__(self, stacked: StackedSites, sites: slice, model: Model, basis: Basis) -> None:
        self.sites, self.sizes, self._slots = sites, stacked.sizes[sites], basis.slots
        first_row = stacked.starts[sites.start]
        self.rows = slice(first_row, first_row + self.sizes.sum())
        self._starts = stacked.starts[sites] - first_row
        site = stacked.site[self.rows] - sites.start

        index, value = model.design(stacked.stacked_design(sites))
        own = sum(term.entries for term in basis.terms)
        self._matrix = as_matrix(Design(index[:, :own], value[:, :own]), basis.slots, site)
        self._transposed, self._mass = self._matrix.T, mass_matrix(self._matrix, basis.terms).T
        # The other terms are pairs, whose entries are 1 unless the site lacks a column.
        self._has_other = value[self._starts, own:].T != 0
        self._other_slots = np.add(index[:, own:].T, site * model.weights_shape[-2], order="C")

    def times(self, by_slot: np.ndarray) -> np.ndarray:
        """A number for each row."""
        by_row: np.ndarray = self._matrix @ by_slot.reshape(-1, *by_slot.shape[2:])
        return by_row

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `times`."""
        return self._by_slot(self._transposed @ by_row)

    def masses(self, by_row: np.ndarray) -> np.ndarray:
        return self._by_slot(self._mass @ by_row)

    def sum_by_site(self, by_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_row, self._starts)

    def direct_logits(self, weights: np.ndarray) -> np.ndarray:
        """Under these sites' packed weights, without their hidden units."""
        logits = self.times(direct_of(weights, self._slots).T)
        direct = weights[..., DIRECT_UNIT].ravel()
        for slots, has in zip(self._other_slots, self._has_other, strict=True):
            logits += direct.take(slots) * (1 if has.all() else np.repeat(has, self.sizes))
        return logits

    def _by_slot(self, by_column: np.ndarray) -> np.ndarray:
        return by_column.reshape(self._slots, -1, *by_column.shape[1:])


def sites_last(by_site: np.ndarray) -> np.ndarray:
    """From (sites, ..., slots) to a block's (slots, sites, ...)."""
    return by_site.transpose(-1, *range(by_site.ndim - 1))


def sites_first(by_slot: np.ndarray) -> np.ndarray:
    return by_slot.transpose(*range(1, by_slot.ndim), 0)


def as_matrix(design: Design, slots: int, site: np.ndarray | None = None) -> sparse.csr_array:
    """With the bias in the last of the `slots`. Given `site`, a slot has a column for each."""
    rows, entries = design.index.shape
    sites = 1 if site is None else int(site[-1]) + 1
    whole = np.int32 if max(slots * sites, rows * (entries + 1)) < 2**31 else np.int64
    index: np.ndarray = np.empty((rows, entries + 1), whole)
    value = np.empty((rows, entries + 1))
    index[:, :-1], value[:, :-1] = design
    index[:, -1], value[:, -1] = slots - 1, 1
    if site is not None:
        index *= sites
        index += site[:, None]
    starts = np.arange(rows + 1, dtype=whole) * (entries + 1)
    return sparse.csr_array((value.ravel(), index.ravel(), starts), shape=(rows, slots * sites))


def mass_matrix(matrix: sparse.csr_array, terms: Sequence[Term]) -> sparse.csr_array:
    """What each row adds to a slot's curvature, with its term's other slots lumped in.

    A term's entries add up to 1, so that is the entry itself. Only a straight line's is squared.
    """
    is_line = [isinstance(term.features[0], LinearFeature) for term in terms]
    if not any(is_line):
        return matrix
    powers = np.append(np.repeat(np.add(is_line, 1), [term.entries for term in terms]), 1)
    values = matrix.data.reshape(-1, len(powers)) ** powers
    return sparse.csr_array((values.ravel(), matrix.indices, matrix.indptr), shape=matrix.shape)
