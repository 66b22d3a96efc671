"""How a site's columns stand in for those that it lacks.

Near its solution the shared fit is a weighted regression, with the equations (H + Λ) w = b. Each
entry of H and b is a sum over the sites that have its columns. Divided by the weight of those
sites, they are averages that describe every site, and the equations of any set of columns can be
picked out and solved. So a site gets the weights that the whole federation would have learned
from just its columns, and a site that has them all is not misled by those that lack some.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from evenhand.encoding.features import Encoding
from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import Basis
from evenhand.models.model import Model
from evenhand.pretraining import messages
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.shared_fits import SharedFits

# A coordinate that follows the rows less than this, as a rare category's does, stays as it is.
_LEAST_FREEDOM = 0.1
# Beside a diagonal of 1. With much less, columns that nearly repeat each other amplify the noise.
_RIDGE = 0.3


class Equations(NamedTuple):
    """The averaged equations, and the shared fit that they correct."""

    coordinates: np.ndarray  # those that may change
    matrix: np.ndarray
    right_side: np.ndarray
    now: np.ndarray
    # By slot, for keeping the mean logit as it is.
    weights: np.ndarray
    means: np.ndarray
    mean_logit: np.ndarray


@dataclass(frozen=True)
class StandIns:
    model: Model
    equations: tuple[Equations, ...]  # for each logit

    @classmethod
    def learn(cls, fits: SharedFits, *, any_lacked: bool) -> Self:
        return cls(fits.commonest.model, tuple(_equations(fit, any_lacked) for fit in fits))

    @classmethod
    def kept_in(cls, pretrained: Pretrained, encoding: Encoding) -> Self | None:
        """None for a run that kept none."""
        if not pretrained.equations.size:
            return None
        arrays = safetensors.numpy.load(pretrained.equations.tobytes())
        equations = (
            Equations._make(arrays[_prefix(place) + name] for name in Equations._fields)
            for place in range(len(arrays) // len(Equations._fields))
        )
        return cls(Model(encoding), tuple(equations))

    def added_to(self, pretrained: Pretrained, patterns: np.ndarray) -> Pretrained:
        """With a shift for each pattern of lacked features, and the equations for newcomers."""
        arrays = {
            _prefix(place) + name: np.array(each, order="C")
            for place, known in enumerate(self.equations)
            for name, each in known._asdict().items()
        }
        packed = np.frombuffer(safetensors.numpy.save(arrays), np.uint8)
        if not (patterns.any() or pretrained.patterns.any()):
            return replace(pretrained, equations=packed)
        basis = Basis(self.model.terms)
        shifts = np.array(
            [[self._shift(known, basis, each) for known in self.equations] for each in patterns]
        )
        if len(self.equations) == 1:
            shifts = shifts[:, 0]
        return replace(pretrained, equations=packed, patterns=patterns, shifts=shifts)

    def _shift(self, known: Equations, basis: Basis, pattern: np.ndarray) -> np.ndarray:
        """By slot, with the bias last."""
        has_term = self.model.has_terms(pattern)
        kept = has_term[_term_of_coordinate(basis)[known.coordinates]]
        matrix = known.matrix[np.ix_(kept, kept)].astype(float)
        scale = 1 / np.sqrt(np.diag(matrix))
        correlations = matrix * np.outer(scale, scale)
        # Averages over different sites need not fit together, and a negative eigenvalue shows how
        # far they do not.
        ridge = _RIDGE - 2 * np.linalg.eigvalsh(correlations).min(initial=0)
        left = scale * (known.right_side[kept] - matrix @ known.now[kept])
        change = np.zeros(basis.size)
        change[known.coordinates[kept]] = scale * np.linalg.solve(
            correlations + ridge * np.eye(len(scale)), left
        )
        shift = basis.by_slot(change)
        means = known.means * has_term[_term_of_slot(basis)]
        shift[-1] = known.mean_logit[0] - means @ (known.weights + shift[:-1])
        return shift


def _equations(fit: SharedFit, any_lacked: bool) -> Equations:
    sites = fit.sites
    basis, curvature, terms = fit.basis, fit.curvature, len(fit.model.terms)
    overlap = np.full((terms, terms), max(fit.with_bias[-1], 1e-9))
    share_of_sites = np.ones(terms)
    if any_lacked:
        summed = sites.total(messages.AskOverlap(fit.described, fit.weights), messages.Overlap)
        overlap = np.maximum(summed.weight, 1e-9)
        share_of_sites = summed.sites / len(sites.names)

    is_free = (fit.freedom[curvature.core] > _LEAST_FREEDOM) & (curvature.core < basis.size - 1)
    free = curvature.core[is_free]
    now, term = fit.coordinates[free], _term_of_coordinate(basis)[free]
    summed_matrix = curvature.among_core[np.ix_(is_free, is_free)]
    summed_matrix += np.diag(1 / basis.prior(fit.variances)[free])
    term_of_slot = _term_of_slot(basis)
    means = fit.with_bias[:-1] / np.diag(overlap)[term_of_slot]
    mean_logit = (share_of_sites[term_of_slot] * means) @ fit.weights[:-1]
    matrix = (summed_matrix / overlap[np.ix_(term, term)]).astype(np.float32)
    right_side = summed_matrix @ now / overlap[term, term]
    return Equations(free, matrix, right_side, now, fit.weights[:-1], means, mean_logit[None])


def _prefix(place: int) -> str:
    """Of the stored names of a logit's equations. A binary label has only the first."""
    return f"{place}." if place else ""


def _term_of_coordinate(basis: Basis) -> np.ndarray:
    return _numbered(basis.term_coordinates)


def _term_of_slot(basis: Basis) -> np.ndarray:
    return _numbered(basis.term_slots)


def _numbered(spans: tuple[slice, ...]) -> np.ndarray:
    return np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
