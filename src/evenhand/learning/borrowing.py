"""What the federation's evidence says of the luck in a gap that one site has measured.

The site finds the reference rule nearest to its own. That rule's gap on the site's rows is pulled
toward its mean over sites, the further the more alike the sites are. The site's own rule decides
nearly the same rows, so it shares that luck: the reference rule is its control variate.
"""

from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Rows
from evenhand.dataset.weights import effective_rows
from evenhand.fairness.definitions import (
    FALSE_POSITIVE_RATE,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
    Rate,
)
from evenhand.learning import reference_rules
from evenhand.learning.group_scores import GroupScore
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.reference_rules import NEGATIVES, POSITIVES, PRICES, THRESHOLDS


class Luck(NamedTuple):
    gap: float = 0.0  # how much of the group's lead over the others is chance
    doubt: float = 1.0  # the share of the gap's sampling variance that is left


class Reference(NamedTuple):
    flagged: np.ndarray  # by row, like the next two
    inside: np.ndarray
    outside: np.ndarray
    pooled: np.ndarray  # `reference_rules.Pooled`, by stratum

    def luck(self, rate: Rate, favours_positive: bool, rows: Rows, decisions: np.ndarray) -> Luck:
        """In a rate of the site's own `decisions`."""
        if rate == SHARE_SELECTED:
            stratum, inside, outside = reference_rules.ALL_ROWS, self.inside, self.outside
        elif rate in (TRUE_POSITIVE_RATE, FALSE_POSITIVE_RATE):
            positive = (rate == TRUE_POSITIVE_RATE) == favours_positive
            stratum, counted = POSITIVES if positive else NEGATIVES, rows.label == positive
            if rows.has_label is not None:
                counted &= rows.has_label
            inside, outside = self.inside & counted, self.outside & counted
        else:
            return Luck()
        mean, variance_of_mean, between_sites = self.pooled[:, stratum]
        sizes = np.array([np.count_nonzero(inside), np.count_nonzero(outside)])
        if not sizes.all():
            return Luck()

        flagged = np.array([self.flagged @ inside, self.flagged @ outside])
        gap = flagged[0] / sizes[0] - flagged[1] / sizes[1]
        own_variance = reference_rules.gap_variance(flagged.sum(), *sizes)
        chance = own_variance / (own_variance + between_sites + variance_of_mean)
        theirs, ours = (each[inside | outside] for each in (self.flagged, decisions))
        theirs, ours = theirs - theirs.mean(), ours - ours.mean()
        together = theirs @ ours
        if together <= 0:
            return Luck()
        slope = together / (theirs @ theirs)
        sign = 1 if favours_positive else -1
        explained = chance * slope * together / (ours @ ours)
        if rows.weight is not None:
            # The federation's gaps are unweighted, and say nothing of the luck that weights add.
            explained *= effective_rows(rows.weight[inside | outside]) / len(ours)
        return Luck(sign * slope * chance * (gap - mean), 1 - explained)


def nearest_rule(
    pretrained: Pretrained, score: GroupScore, shared_logits: np.ndarray, margin: np.ndarray
) -> Reference:
    """`margin` is the site's own rule, on its first rows: a row is flagged where it is above 0."""
    rows, scales = len(margin), pretrained.scales[score.borrowed]
    logits, of_group = shared_logits[:rows], (score.shared - score.shared.mean())[:rows]
    both = np.array([(logits - logits.mean()) / scales[1], of_group / scales[2]])
    on_logit, on_group = np.linalg.solve(both @ both.T + 1e-6 * np.eye(2), both @ margin)
    price = np.abs(PRICES * on_logit - on_group).argmin()

    priced = reference_rules.scores(logits, of_group, scales, PRICES[price])
    unflagged = np.searchsorted(np.sort(priced), THRESHOLDS, side="right")
    threshold = np.abs(unflagged - np.count_nonzero(margin <= 0)).argmin()
    codes = score.grouping.codes[:rows]
    return Reference(
        flagged=(priced > THRESHOLDS[threshold]).astype(float),
        inside=codes == score.group,
        outside=(codes != score.group) & (codes >= 0),
        pooled=pretrained.gaps[score.borrowed][:, price, :, threshold],
    )
