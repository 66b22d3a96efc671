"""The papers' measures, from each site's counts of two groups.

Counts are shaped [site, group, label is favourable, selected].
"""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from evenhand.evidence.decisions import decide
from evenhand.fairness.counts import gap, rates
from evenhand.fairness.definitions import DEFINITIONS, FALSE_POSITIVE_RATE, TRUE_POSITIVE_RATE
from evenhand.federation.trained import TrainedFederation

# The constraints under which a site's measure counts toward a mean.
_JUDGED_UNDER = {
    "parity": "demographic_parity",
    "odds": "equalized_odds",
    "average_odds": "equalized_odds",
    "opportunity": "equal_opportunity",
}


def site_counts(trained: TrainedFederation, rows: Literal["train", "test"] = "test") -> np.ndarray:
    """Groups are in the order of their names, and one that a site lacks counts no rows."""
    groups = sorted({group for site in trained.sites for group in site.data.train.joint.groups})
    counts = np.zeros((len(trained.sites), len(groups), 2, 2), dtype=np.int64)
    for position, site in enumerate(trained.sites):
        judged = getattr(site.data, rows)
        (tally,) = decide(site.model, trained.design_of(site), site.data, judged).tallies
        counts[position, [groups.index(group) for group in judged.joint.groups]] = tally.counts
    return counts


def measures(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each site's measures, or the federation's if the counts are summed over sites."""
    tpr_difference = _first_minus_second(rates(TRUE_POSITIVE_RATE, counts))
    fpr_difference = _first_minus_second(rates(FALSE_POSITIVE_RATE, counts))
    confusion = counts.sum(axis=-3)  # over the groups
    correct = np.trace(confusion, axis1=-2, axis2=-1)
    return {
        "accuracy": correct / confusion.sum(axis=(-2, -1)),
        "parity": gap(DEFINITIONS["demographic_parity"], counts),
        "odds": gap(DEFINITIONS["equalized_odds"], counts),
        # What the FHN paper's tables call EOD. Its two differences can cancel.
        "average_odds": np.abs(tpr_difference + fpr_difference) / 2,
        "opportunity": np.abs(tpr_difference),
        "signed_opportunity": tpr_difference,
    }


def _first_minus_second(by_group: np.ndarray) -> np.ndarray:
    return np.asarray(np.subtract.reduce(by_group, axis=-1))


def judged_measures(
    counts: np.ndarray, constraints: Sequence[Collection[str]]
) -> dict[str, np.ndarray]:
    """Each site's accuracy and gaps.

    As in the FHN paper, a gap that some sites constrain is NaN at the others.
    """
    every = measures(counts)
    judged = {"accuracy": every["accuracy"]}
    for measure, definition in _JUDGED_UNDER.items():
        constrained = np.array([definition in site for site in constraints])
        counts_here = constrained | ~constrained.any()
        judged[measure] = np.where(counts_here, every[measure], np.nan)
    return judged


def summarise(counts: np.ndarray, constraints: Sequence[Collection[str]]) -> dict[str, float]:
    """Means over the sites where each measure is defined, and accuracy over all their rows."""
    means = {name: mean(values) for name, values in judged_measures(counts, constraints).items()}
    return means | {"pooled_accuracy": float(measures(counts.sum(axis=0))["accuracy"])}


def constraints_of(trained: TrainedFederation) -> list[Collection[str]]:
    return [site.data.settings.fairness for site in trained.sites]


def mean(values: Sequence[float] | np.ndarray) -> float:
    """The mean of the values that are not NaN, with no warning where all are."""
    defined = np.asarray(values)[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
