"""Coordinates for the direct weights in which a Gaussian prior is diagonal.

    weights = matrix @ coordinates,    coordinate ~ N(0, Σ variance of a component · its spectrum)

A curve is a straight line plus cosines. A component whose spectrum falls as 1/k² with the cosine's
frequency k is a penalty on first differences, and 1/k⁴ one on second differences. So a term's
variances say both how strong it is and how smooth, and they are what is learned from the rows.

A vector by slot or by coordinate has the bias last.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenhand.encoding.features import CategoryFeature, CurveFeature
from evenhand.models.block_diagonal import BlockDiagonal
from evenhand.models.parameters import BIAS_ROW, DIRECT_UNIT
from evenhand.models.terms.base import Term
from evenhand.models.terms.pair import Pair

# Holds a coordinate at 0, and can still be divided by.
NO_VARIANCE = 1e-12
_BIAS_VARIANCE = 100.0  # next to no prior, since a rare label needs a large bias
# A term that few rows speak for takes after the others of its kind: the logarithms of their
# variances have a normal prior around their mean. This is 2 over that prior's variance.
_POOLING = 1.0


class Kind(IntEnum):
    """Of a component."""

    CATEGORIES = 0
    LINE = 1
    MISSING = 2
    SMOOTH = 3
    ROUGH = 4
    PAIR = 5


class Block(NamedTuple):
    """One term's part of the basis."""

    matrix: np.ndarray | sparse.csr_array  # (slots, coordinates)
    spectra: dict[Kind, np.ndarray]


class Basis:
    def __init__(self, terms: Sequence[Term]) -> None:
        """`terms` are a model's first, or all of them."""
        self.terms = tuple(terms)
        blocks = [block_of(term) for term in terms]
        self.matrix = _diagonal([*(block.matrix for block in blocks), np.ones((1, 1))])
        self.slots, self.size = self.matrix.shape
        self.term_slots = _end_to_end([block.matrix.shape[0] for block in blocks])
        self.term_coordinates = _end_to_end([block.matrix.shape[1] for block in blocks])
        self.term_components = _end_to_end([len(block.spectra) for block in blocks])
        self.kinds = np.array([kind for block in blocks for kind in block.spectra])
        by_term = [np.array(list(block.spectra.values())) for block in blocks]
        self._spectra = _diagonal([*by_term, np.zeros((0, 1))])

    def prior(self, variances: np.ndarray) -> np.ndarray:
        """Each coordinate's variance, from each component's. Leading axes are kept."""
        by_coordinate: np.ndarray = _times(variances, self._spectra) + NO_VARIANCE
        by_coordinate[..., -1] = _BIAS_VARIANCE
        return by_coordinate

    def relearned(
        self, variances: np.ndarray, coordinates: np.ndarray, freedom: np.ndarray
    ) -> np.ndarray:
        """One step toward the variances under which the labels are likeliest.

        It is the fixed point of MacKay (1992), or Fellner and Schall's: a variance grows while its
        coordinates are larger than their degrees of freedom would make them by chance.
        """
        prior = self.prior(variances)
        found = variances * _times((coordinates / prior) ** 2, self._spectra.T)
        by_chance = variances * _times(freedom / prior, self._spectra.T)
        logarithms = np.log(variances)
        of_kind = self.kinds[:, None] == np.arange(len(Kind))
        means = logarithms @ of_kind / np.maximum(of_kind.sum(axis=0), 1)
        pull = means[..., self.kinds] - logarithms
        up = found + _POOLING * (1 + np.maximum(pull, 0))
        down = by_chance + _POOLING * (1 + np.maximum(-pull, 0))
        stepped: np.ndarray = variances * up / down
        return stepped

    @cached_property
    def site_spectra(self) -> sparse.csr_array:
        """(components and the bias, coordinates): the shapes in which a site may differ."""
        of_bias = sparse.csr_array(([1.0], ([0], [self.size - 1])), shape=(1, self.size))
        return sparse.vstack([self._spectra, of_bias], format="csr")

    @cached_property
    def to_slots(self) -> BlockDiagonal:
        """`matrix`. This and the next two are for tables with a column for each site."""
        return BlockDiagonal(self.matrix, zip(self.term_slots, self.term_coordinates, strict=True))

    @cached_property
    def to_coordinates(self) -> BlockDiagonal:
        return self._transposed(self.matrix)

    @cached_property
    def squared_to_coordinates(self) -> BlockDiagonal:
        return self._transposed(self.squared)

    @cached_property
    def squared(self) -> sparse.csr_array:
        return self.matrix.power(2)

    @cached_property
    def is_monotone(self) -> np.ndarray:
        """By coordinate."""
        marks = np.zeros(self.size, bool)
        for term, own in zip(self.terms, self.term_coordinates, strict=True):
            marks[own] = term.is_monotone
        return marks

    def by_slot(self, coordinates: np.ndarray) -> np.ndarray:
        direct: np.ndarray = (self.to_slots @ coordinates.T).T
        return direct

    def _transposed(self, matrix: sparse.csr_array) -> BlockDiagonal:
        return BlockDiagonal(matrix.T, zip(self.term_coordinates, self.term_slots, strict=True))


def direct_of(weights: np.ndarray, slots: int) -> np.ndarray:
    """From packed weights, the direct unit's first `slots` − 1 and then its bias."""
    direct = weights[..., DIRECT_UNIT]
    return np.concatenate([direct[..., : slots - 1], direct[..., BIAS_ROW, None]], -1, dtype=float)


def moved(weights: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Packed weights, plus a change to the direct unit's first slots and to its bias."""
    result = np.array(weights, np.float32)
    result[..., : change.shape[-1] - 1, DIRECT_UNIT] += change[..., :-1]
    result[..., BIAS_ROW, DIRECT_UNIT] += change[..., -1]
    return result


def block_of(term: Term) -> Block:
    if isinstance(term, Pair):
        return _pair_block(term)
    (feature,) = term.features
    if isinstance(feature, CategoryFeature):
        own_weights = sparse.eye_array(feature.slots, format="csr")
        return Block(own_weights, {Kind.CATEGORIES: np.ones(feature.slots)})
    if isinstance(feature, CurveFeature):
        return _curve_block(np.array(feature.knots))
    return Block(np.eye(2), {Kind.LINE: np.array([1.0, 0]), Kind.MISSING: np.array([0, 1.0])})


def _curve_block(knots: np.ndarray) -> Block:
    """Its coordinates are the line, the cosines, and a missing value."""
    count = len(knots)
    line = knots / np.abs(knots).max()  # first, so that no square overflows
    matrix = np.zeros((count + 1, count + 1))
    matrix[:count, 0] = (line - line.mean()) / line.std()
    matrix[:count, 1:count] = _cosines(count)
    matrix[count, count] = 1
    first, *_, last = np.eye(count + 1)
    spectra = {Kind.LINE: first, Kind.MISSING: last}
    if count > 2:
        frequency = np.arange(1.0, count)
        for kind, power in ((Kind.SMOOTH, -4), (Kind.ROUGH, -2)):
            spectra[kind] = np.pad(_averaging_one(frequency**power, count), 1)
    return Block(matrix, spectra)


def _pair_block(pair: Pair) -> Block:
    """Products of the two columns' contrasts, so that a pair repeats neither column's own term."""
    are_categories = tuple(isinstance(feature, CategoryFeature) for feature in pair.features)
    return _table_block(are_categories, tuple(pair.table_shape))


@lru_cache(maxsize=256)  # The search for pairs asks for hundreds, of a few shapes.
def _table_block(are_categories: tuple[bool, ...], shape: tuple[int, ...]) -> Block:
    (first, of_first), (second, of_second) = map(_contrasts, are_categories, shape)
    spectrum = _averaging_one(np.kron(of_first, of_second), prod(shape))
    return Block(np.kron(first, second), {Kind.PAIR: spectrum})


def _contrasts(is_category: bool, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Between a column's levels in a pair, with their spectrum."""
    if is_category:
        return _cosines(levels), np.ones(levels - 1)
    ordered = levels - 1  # The last level is for a missing value.
    matrix = np.zeros((levels, ordered))
    matrix[:-1, :-1] = _cosines(ordered)
    matrix[-1, -1] = 1
    return matrix, np.append(np.arange(1.0, ordered) ** -2, 1 / levels)


def _cosines(count: int) -> np.ndarray:
    """The discrete cosine basis, without its constant."""
    angles = np.pi * np.outer(np.arange(count) + 0.5, np.arange(1, count)) / count
    cosines: np.ndarray = np.sqrt(2 / count) * np.cos(angles)
    return cosines


def _averaging_one(spectrum: np.ndarray, slots: int) -> np.ndarray:
    """Scaled so that a component's variance is that of a typical slot."""
    scaled: np.ndarray = spectrum * slots / spectrum.sum()
    return scaled


def _times(table: np.ndarray, matrix: sparse.sparray) -> np.ndarray:
    """A sparse product takes at most two axes."""
    flat = table.reshape(-1, table.shape[-1]) if table.ndim > 2 else table
    product: np.ndarray = (flat @ matrix).reshape(*table.shape[:-1], -1)
    return product


def _diagonal(blocks: Sequence[np.ndarray | sparse.csr_array]) -> sparse.csr_array:
    return sparse.block_diag([sparse.csr_array(block) for block in blocks], format="csr")


def _end_to_end(lengths: list[int]) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in pairwise(accumulate(lengths, initial=0)))
