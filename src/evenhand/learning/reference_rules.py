"""Rules that every site tries on its rows, so that the federation can lend evidence on gaps.

A reference rule flags a row when its shared logit, plus a price times its score for a group, passes
a threshold. The grid of prices and thresholds is the same at every site, whatever its constraint.
A rule's gap is the share flagged in the group less the share flagged outside it, in each of three
strata: all rows, the negative ones and the positive ones.

The sites' gaps are pooled by a random-effects meta-analysis (DerSimonian and Laird, 1986).
"""

from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Grouping
from evenhand.runtime.randomness import key

# Both in standard deviations of the shared logit.
PRICES = np.linspace(-0.6, 0.6, 13)
THRESHOLDS = np.linspace(-3, 4, 36)
ALL_ROWS, NEGATIVES, POSITIVES = range(3)

# Groups are lined up by the hashes of their names. Two that collide only lend worse evidence.
BUCKETS = 4096
FEWEST_ROWS = 10  # in a group and outside it, for a site to speak of it
FEWEST_SITES = 3  # whose sum hides any one, as in a secure sum
_UNKNOWN = 1e12


class Pooled(NamedTuple):
    """Each field is by (price, stratum, threshold) for one group."""

    mean: np.ndarray
    variance_of_mean: np.ndarray  # vast where too few sites speak
    between_sites: np.ndarray  # the variance of their true gaps


def bucket(grouping: Grouping, group: int) -> int:
    return key(0, grouping.name.casefold(), grouping.groups[group]) % BUCKETS


def scores(
    logits: np.ndarray, group_score: np.ndarray, scales: np.ndarray, price: float
) -> np.ndarray:
    """What is compared with the thresholds. `group_score` has a mean of 0 at each site."""
    mean, deviation, group_deviation = scales
    priced: np.ndarray = (logits - mean) / deviation + price / group_deviation * group_score
    return priced


def gap_variance(flagged: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """From the numbers flagged, in the group and outside it. Laplace's rule keeps it from 0."""
    rate = (flagged + 1) / (inside + outside + 2)
    variance: np.ndarray = rate * (1 - rate) * (1 / inside + 1 / outside)
    return variance


def gap_sums(
    priced: np.ndarray, site: np.ndarray, member: np.ndarray, label: np.ndarray
) -> np.ndarray:
    """(sums, stratum, threshold) over these rows' sites, for one price."""
    sites, bins = int(site.max(initial=0)) + 1, len(THRESHOLDS) + 1
    passed = np.ceil((priced - THRESHOLDS[0]) / (THRESHOLDS[1] - THRESHOLDS[0])).clip(0, bins - 1)
    cell = ((site.astype(np.intp) * 2 + member) * 2 + label) * bins + passed.astype(np.intp)
    counts = np.bincount(cell, minlength=sites * 4 * bins).reshape(sites, 2, 2, bins)
    counts = np.concatenate([counts.sum(axis=2, keepdims=True), counts], axis=2)
    at_least = counts[..., ::-1].cumsum(axis=-1)[..., ::-1]
    rows, flagged = np.maximum(at_least[..., :1], 1), at_least[..., 1:]

    gap = flagged[:, 1] / rows[:, 1] - flagged[:, 0] / rows[:, 0]
    speaks = rows.min(axis=1) >= FEWEST_ROWS
    weight = speaks / gap_variance(flagged.sum(axis=1), rows[:, 1], rows[:, 0])
    terms = [weight > 0, weight, weight**2, weight * gap, weight * gap**2]
    return np.array([term.sum(axis=0) for term in terms], float)


def pooled(sums: np.ndarray) -> Pooled:
    """From the total of `gap_sums`, whose first axis is the sums'."""
    enough = sums[0] >= FEWEST_SITES
    sites, weight, squared_weight, gap, squared_gap = np.where(enough, sums, np.nan)
    mean = gap / weight
    scatter, by_chance = squared_gap - weight * mean**2, sites - 1
    per_variance = weight - squared_weight / weight
    between = np.maximum(scatter - by_chance, 0) / per_variance
    # A few sites can look alike by luck, so the estimate's standard error is added to it.
    between += np.sqrt(2 / by_chance) * (by_chance / per_variance + between)
    of_mean = 1 / weight + between * squared_weight / weight**2
    return Pooled(np.nan_to_num(mean), np.where(enough, of_mean, _UNKNOWN), np.nan_to_num(between))
