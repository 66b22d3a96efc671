"""Warnings that the rows which judge a site may not stand for its people."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import ndtri

from evenhand.config.names import quoted
from evenhand.dataset.holdings import SiteData
from evenhand.dataset.weights import effective_rows
from evenhand.evidence.decisions import LABELLED, DecidedSplit
from evenhand.fairness.counts import divide, rates
from evenhand.fairness.definitions import SHARE_SELECTED
from evenhand.fairness.verdicts import Estimate

# Two shares differ clearly if they are this far apart, and chance would so rarely part any group's.
_LARGE_DIFFERENCE = 0.02
_BY_CHANCE = 0.005
# Held-out rows lack the heavy weights if each is worth this many times as much as a training row.
_TIMES_MORE_EVEN = 2


def about_violated_parts(estimates: Mapping[str, Estimate]) -> Iterator[str]:
    for name, estimate in estimates.items():
        if estimate.disputed:
            for kind, alone in estimate.violated_on.items():
                rows = "held-out rows with a label" if kind == LABELLED else "unlabelled rows"
                yield (
                    f"{name} is violated on the {rows} alone ({alone.gap:.3f}), so it is not met, "
                    "though it holds on both kinds of rows together."
                )


def about_unlike_rows(judging: DecidedSplit) -> Iterator[str]:
    """Names the group that most clearly is selected more in one file than in the other."""
    if judging.unlabelled_rows is None:
        return
    groups = sum(len(tally.groups) for tally in judging.unlabelled)
    found = []
    for pair in zip(judging.labelled.tallies, judging.unlabelled, strict=True):
        shares = np.array([rates(SHARE_SELECTED, tally.counts) for tally in pair])
        sizes = np.array([tally.sizes(SHARE_SELECTED) for tally in pair])
        pooled = divide((shares * sizes).sum(axis=0) + 1, sizes.sum(axis=0) + 2)
        error = np.sqrt(pooled * (1 - pooled) * divide(np.ones(sizes.shape), sizes).sum(axis=0))
        # With a correction for continuity, since a group may have very few labelled rows.
        apart = np.abs(shares[0] - shares[1])
        z = divide(apart - divide(np.full(sizes.shape, 0.5), sizes).sum(axis=0), error)
        is_clear = (apart >= _LARGE_DIFFERENCE) & (z > -ndtri(_BY_CHANCE / 2 / max(groups, 1)))
        found += [
            (z[at], pair[0].name, pair[0].groups[at], *shares[:, at])
            for at in np.flatnonzero(is_clear)
        ]
    if found:
        _, column, group, labelled, unlabelled = max(found)
        yield (
            f"The labelled and the unlabelled rows may be of different people: of {quoted(column)} "
            f"= {quoted(group)}, {labelled:.0%} are selected among the held-out rows, and "
            f"{unlabelled:.0%} among the unlabelled. A verdict on both is about their mixture."
        )


def about_missed_weights(site: SiteData) -> Iterator[str]:
    """No interval can allow for heavy rows of which it sees no sign. The training rows may."""
    train, test = site.train.weight, site.test.weight
    if train is None or test is None or not len(test):
        return
    if effective_rows(test) / len(test) > _TIMES_MORE_EVEN * effective_rows(train) / len(train):
        yield (
            "The training rows have far heavier weights than any held-out row, so the intervals "
            "may be too narrow. Cap the largest weights, or hold out more rows."
        )
