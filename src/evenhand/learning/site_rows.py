"""The stacked sites' rows as one sparse matrix, in which each site has columns of its own."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from evenhand.encoding.design import Design
from evenhand.encoding.features import LinearFeature
from evenhand.encoding.stacked import StackedSites
from evenhand.models.basis import Basis, direct_of
from evenhand.models.model import Model
from evenhand.models.terms.base import Term


class SiteRows:
    """A site's sums never depend on which others are stacked with it."""

    def __init__(self, sites: StackedSites, model: Model, *, with_pairs: bool = False) -> None:
        """The basis has the terms that a site may change: the features' own, or else all."""
        self.sites, self.model = sites, model
        self.basis = Basis(
            model.terms if with_pairs else model.terms[: len(model.encoding.features)]
        )
        index, value = model.design(sites.stacked_design())
        own = sum(term.entries for term in self.basis.terms)
        self._matrix = as_matrix(
            Design(index[:, :own], value[:, :own]), self.basis.slots, sites.site
        )
        self._mass = mass_matrix(self._matrix, self.basis.terms)
        # The other terms are pairs, whose entries are all 1.
        self._other_slots = np.add(index[:, own:].T, sites.site * (model.slots + 1), order="C")

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Of every row, under its own site's packed weights."""
        model, sites = self.model, self.sites
        if not model.is_additive:
            by_site = [
                model.apply(model.unpack(own), sites.site_design(position))
                for position, own in enumerate(weights)
            ]
            return np.concatenate(by_site)
        return self._direct_logits(weights)

    def shared_logits(self, weights: np.ndarray) -> np.ndarray:
        """Under one set of packed weights, without their hidden units."""
        return self._direct_logits(np.broadcast_to(weights, (len(self.sites), *weights.shape)))

    def times(self, by_slot: np.ndarray) -> np.ndarray:
        """From (sites, slots of the basis) to a number for each row."""
        by_row: np.ndarray = self._matrix @ by_slot.ravel()
        return by_row

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `times`."""
        by_slot: np.ndarray = (by_row @ self._matrix).reshape(len(self.sites), -1)
        return by_slot

    def masses(self, by_row: np.ndarray) -> np.ndarray:
        """(sites, slots of the basis): see `mass_matrix`."""
        by_slot: np.ndarray = (by_row @ self._mass).reshape(len(self.sites), -1)
        return by_slot

    def _direct_logits(self, weights: np.ndarray) -> np.ndarray:
        logits = self.times(direct_of(weights, self.basis.slots))
        if len(self._other_slots):
            by_slot = direct_of(weights, self.model.slots + 1).ravel()
            for slots in self._other_slots:
                logits += by_slot[slots]
        return logits


def as_matrix(design: Design, slots: int, site: np.ndarray | None = None) -> sparse.csr_array:
    """With the bias in the last of the `slots` columns. Given `site`, each has such columns."""
    rows, entries = design.index.shape
    columns = slots if site is None else slots * (int(site[-1]) + 1)
    whole = np.int32 if max(columns, rows * (entries + 1)) < 2**31 else np.int64
    index, value = np.full((rows, entries + 1), slots - 1, whole), np.ones((rows, entries + 1))
    index[:, :-1], value[:, :-1] = design
    if site is not None:
        index += site.astype(whole)[:, None] * slots
    starts = np.arange(rows + 1, dtype=whole) * (entries + 1)
    return sparse.csr_array((value.ravel(), index.ravel(), starts), shape=(rows, columns))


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
