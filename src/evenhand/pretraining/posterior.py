"""A quadratic loss under a `Basis`'s prior: Laplace's approximation to the posterior.

The curvature is known in full among the core terms. Terms too wide for that have only a diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from evenhand.models.basis import Basis

# The most slots in the core. A message grows with its square, and the solving with its cube.
_MOST_CORE = 1024
# Products of two entries that one curvature may take. A larger federation sums a sample of rows.
_MOST_PRODUCTS = 1e8


class Core(NamedTuple):
    slots: np.ndarray  # those that any row fills, and the bias
    coordinates: np.ndarray
    stride: int

    @classmethod
    def of(cls, basis: Basis, rows_by_slot: np.ndarray) -> "Core":
        """The narrowest terms, while there is room."""
        filled = rows_by_slot > 0
        widths = np.array([filled[slots].sum() for slots in basis.term_slots])
        order = np.argsort(widths, kind="stable")
        in_slots, in_coordinates = np.zeros(basis.slots, bool), np.zeros(basis.size, bool)
        in_slots[-1] = in_coordinates[-1] = True
        entries = 1
        for term in order[np.cumsum(widths[order]) < _MOST_CORE]:
            in_slots[basis.term_slots[term]] = in_coordinates[basis.term_coordinates[term]] = True
            entries += basis.terms[term].entries
        has_rows = filled @ basis.squared > 0
        stride = int(np.ceil(rows_by_slot[-1] * entries**2 / _MOST_PRODUCTS))
        return cls(
            np.flatnonzero(in_slots & filled), np.flatnonzero(in_coordinates & has_rows), stride
        )


class Quadratic(NamedTuple):
    """A curvature, by coordinate."""

    core: np.ndarray  # its coordinates
    among_core: np.ndarray
    diagonal: np.ndarray  # 0 in the core

    @classmethod
    def of(
        cls, basis: Basis, core: Core, triangle: np.ndarray, diagonal: np.ndarray
    ) -> "Quadratic":
        by_slot = np.zeros((len(core.slots),) * 2)
        by_slot[np.triu_indices(len(by_slot))] = triangle
        by_slot += np.triu(by_slot, 1).T
        to_slots = basis.matrix[core.slots][:, core.coordinates]
        outside = np.maximum(diagonal, 0)
        outside[core.coordinates] = 0
        return cls(core.coordinates, to_slots.T @ (to_slots.T @ by_slot).T, outside)

    def times(self, coordinates: np.ndarray) -> np.ndarray:
        product: np.ndarray = self.diagonal * coordinates
        product[self.core] = self.among_core @ coordinates[self.core]
        return product

    def scaled(self, factor: float) -> "Quadratic":
        return Quadratic(self.core, self.among_core * factor, self.diagonal * factor)


class Posterior:
    def __init__(self, curvature: Quadratic, prior: np.ndarray) -> None:
        self._core = core = curvature.core
        # In units of the prior's deviation, no eigenvalue is below 1.
        deviation = np.sqrt(prior[core])
        precision = curvature.among_core * deviation * deviation[:, None]
        precision[np.diag_indices(len(core))] += 1
        root, _ = linalg.lapack.dtrtri(linalg.cholesky(precision, lower=True), lower=1)
        self._root = root * deviation
        self.variances = 1 / (curvature.diagonal + 1 / prior)
        self.variances[core] = np.einsum("ij,ij->j", self._root, self._root)
        self.freedom = np.maximum(1 - self.variances / prior, 0)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Times the posterior's covariance."""
        solution: np.ndarray = self.variances * vector
        solution[self._core] = self._root @ vector[self._core] @ self._root
        return solution


def learn_variances(
    basis: Basis, curvature: Quadratic, pull: np.ndarray, variances: np.ndarray, steps: int
) -> np.ndarray:
    """For the loss ½ zᵀ curvature z − pull · z. It needs no word from the sites."""
    for _ in range(steps):
        posterior = Posterior(curvature, basis.prior(variances))
        variances = basis.relearned(variances, posterior.solve(pull), posterior.freedom)
    return variances
