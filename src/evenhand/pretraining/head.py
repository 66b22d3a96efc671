"""The head of `fhn`'s hypernetwork: the patterns in which sites differ, found from sums.

Each site fits its own rows once, and takes its difference z from the shared weights. The head is
the leading principal components of those, which the coordinator finds by Lanczos's method. For a
direction v, a probe gives it

    Σ (z · v) z    over all the sites

A probe is a weighted sum of the sites' differences, and enough of those could be solved for each.
These rules stand in the way:

- A site's weight in the sum, z · v, comes from its rows and is not sent. Any rotation of the sites'
  differences among themselves would give the same probes.
- A run has at most a third as many probes as sites, and none with fewer than eight sites.
- Every z has length 1, so that no site outweighs another.
- Only the weights that most sites have rows for are in z. One that a single site had would show
  that site's weight in every probe.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.learning.pretrained import Pretrained
from evenhand.models.basis import NO_VARIANCE, Basis
from evenhand.pretraining.messages import AboutModel, AboutOwnFits
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.shared_fits import SharedFits
from evenhand.privacy.unsafe import UnsafeSum
from evenhand.protocol.messages import Message, encode
from evenhand.runtime.randomness import generator

_FEWEST_SITES = 8
_SITES_PER_PROBE = 3
_MOST_PROBES = 16
_MOST_PATTERNS = 8
# A site gives a pattern a strength of at most 1. Past this, none makes up half of it.
_LEAST_STRENGTH = 2.0
# The prior suits one site's rows, and a pattern rests on those of several: about this many.
_SITES_IN_A_PATTERN = 4
_EXHAUSTED = 1e-6  # of a probe's length, left once the earlier directions are taken out


@dataclass(frozen=True)
class AskCoverage(AboutOwnFits):
    """Asks each site to fit the difference that will be probed, and what its rows say of it."""


@dataclass(frozen=True)
class Coverage(Message):
    """For each weight, how far the site's own rows decide it, from 0 to 1."""

    freedom: np.ndarray  # by coordinate, like the next
    squares: np.ndarray


@dataclass(frozen=True)
class AskProbe(AboutModel):
    """Asks for each site's difference, times how far that lies along a direction."""

    common: np.ndarray  # the coordinates that take part
    direction: np.ndarray  # among those


@dataclass(frozen=True)
class Probe(Message):
    """The site's difference from the shared model, times a number that only the site knows."""

    weighted: np.ndarray
    squared_length: np.ndarray  # of the difference, before it was scaled to 1


def most_probes(site_count: int) -> int:
    if site_count < _FEWEST_SITES:
        return 0
    return min(site_count // _SITES_PER_PROBE, _MOST_PROBES)


class Allowance:
    """A site's own count of the probes that it has answered. Repeating one shows nothing new."""

    def __init__(self, site_count: int) -> None:
        self._most = most_probes(site_count)
        self._answered: set[bytes] = set()

    def spend(self, request: AskCoverage | AskProbe) -> None:
        asked = self._answered | ({encode(request)} if isinstance(request, AskProbe) else set())
        if len(asked) > self._most or not self._most:
            raise UnsafeSum(f"a run of this many sites has at most {self._most} probes")
        self._answered = asked


def probe(differences: np.ndarray, direction: np.ndarray) -> Probe:
    """`differences` has a row for each of a host's sites."""
    squared_lengths = (differences**2).sum(axis=1)
    along = differences @ direction.reshape(differences.shape[1])  # One direction, not a stack.
    weights = along / np.maximum(squared_lengths, np.finfo(float).tiny)
    return Probe(weights @ differences, squared_lengths.sum(keepdims=True))


class Components(NamedTuple):
    strengths: np.ndarray  # Σ (z · direction)², falling. None is overstated.
    directions: np.ndarray


def components(
    summed: Callable[[np.ndarray], np.ndarray], first: np.ndarray, probes: int
) -> Components:
    """By Nyström's approximation, from each probe's direction and its sum."""
    asked, sums = np.zeros((2, 0, len(first)))
    latest = first
    for _ in range(probes):
        direction = latest - latest @ asked.T @ asked
        direction -= direction @ asked.T @ asked  # Once leaves rounding errors that would grow.
        if np.linalg.norm(direction) <= _EXHAUSTED * np.linalg.norm(latest):
            break
        asked = np.vstack([asked, direction / np.linalg.norm(direction)])
        latest = summed(asked[-1])
        sums = np.vstack([sums, latest])
    sizes, rotation = np.linalg.eigh(asked @ sums.T)
    is_real = sizes > _EXHAUSTED
    root = (rotation[:, is_real] / np.sqrt(sizes[is_real])).T @ sums
    _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
    # A sign is arbitrary, and rounding must not turn it between `train` and a deployment.
    signs = np.where(directions @ first < 0, -1, 1)
    return Components(singular_values**2, signs[:, None] * directions)


def find_head(fits: SharedFits, so_far: Pretrained) -> np.ndarray:
    """[pattern, slot], scaled for embeddings of variance 1. `so_far` has the `site_variances`.

    With classes a site's difference is that of them all, end to end, so they share the probes.
    """
    sites, site_count, fit = fits.sites, len(fits.sites.names), fits.commonest
    basis = Basis(fit.model.terms[: len(fits.encoding.features)])
    no_pattern = np.zeros((0, basis.slots))
    if not most_probes(site_count):
        return no_pattern
    variances = so_far.site_variances.copy()
    variances[..., :-1] *= _SITES_IN_A_PATTERN
    widened = replace(so_far, site_variances=variances)
    by_logit = [_coverage(each, widened.of_class(at)) for at, each in enumerate(fits)]
    covered = fits.stacked([coverage.freedom for coverage in by_logit])
    squares = fits.stacked([coverage.squares for coverage in by_logit])
    # The left side over the squares is Kish's effective number of sites.
    is_common = covered**2 > site_count / 2 * squares
    is_common[..., -1] = False  # the bias
    common = np.flatnonzero(is_common)
    if not len(common):
        return no_pattern
    freedom = covered[is_common] / site_count
    replies: list[Probe] = []

    def summed(direction: np.ndarray) -> np.ndarray:
        replies.append(sites.total(AskProbe(fit.described, common, direction), Probe))
        return replies[-1].weighted

    first = np.sqrt(freedom) * generator(0, "probe").normal(size=len(common))
    strengths, directions = components(summed, first, most_probes(site_count))
    excess = strengths[:_MOST_PATTERNS] - max(_by_chance(freedom, site_count), _LEAST_STRENGTH)
    rank = np.count_nonzero(excess > 0)

    spreads = np.sqrt(excess[:rank] * replies[0].squared_length) / site_count
    prior = (variances @ basis.site_spectra + NO_VARIANCE)[is_common]
    # One site's fit is shrunk by its `freedom`. That of several together would be shrunk less.
    unshrunk = _SITES_IN_A_PATTERN / (1 + (_SITES_IN_A_PATTERN - 1) * freedom)
    patterns = np.zeros((rank, *is_common.shape))
    patterns[:, is_common] = spreads[:, None] * directions[:rank] * np.sqrt(prior) * unshrunk
    return basis.by_slot(patterns) if rank else no_pattern


def _coverage(fit: SharedFit, known: Pretrained) -> Coverage:
    variances = known.site_variances
    request = AskCoverage(fit.described, fit.weights, variances, known.patterns, known.shifts)
    return fit.sites.total(request, Coverage)


def _by_chance(freedom: np.ndarray, site_count: int) -> float:
    """The greatest strength among unrelated sites: the edge of Marchenko and Pastur's law."""
    dimensions = freedom.sum() ** 2 / (freedom @ freedom)
    return float((1 + np.sqrt(site_count / dimensions)) ** 2)
