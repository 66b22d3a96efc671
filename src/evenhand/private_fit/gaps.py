"""The evidence on gaps that a private federation lends, in the form of `reference_rules.pooled`.

One noisy table of scores gives every reference rule's gap over all sites' people together. One more
sum says how far the sites' own gaps scatter around that. The noise counts as doubt in both.
"""

import numpy as np

from evenhand.learning.reference_rules import PRICES, THRESHOLDS, gap_variance, pooled
from evenhand.privacy.accountant import Budget, NoisySum
from evenhand.private_fit import messages
from evenhand.private_fit.agreement import Agreed
from evenhand.private_fit.sums import MEAN_OF_ABSOLUTE, SCATTER_REACH, STRATUM_EMPHASIS
from evenhand.protocol.sites import Sites

# In standard deviations. Finer tables would add more noise than they take away blur.
_LOGIT_EDGES = np.arange(-3, 4.1, 0.5)
_SCORE_EDGES = np.arange(-2.5, 2.6, 1.0)
_POINTS_IN_A_BIN = 5
_LABELS_IN_STRATA = np.array([[1, 1], [1, 0], [0, 1]])


def pooled_gaps(
    sites: Sites,
    budget: Budget,
    agreed: Agreed,
    round_: int,
    weights: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """(groups, field of `Pooled`, price, stratum, threshold). `scales` are as in `Pretrained`."""
    about = round_, agreed.columns.to_json(), agreed.groups, weights
    groups, site_count, (mean, deviation, _) = len(agreed.groups), len(sites.names), scales[0]
    score_edges = weights[1:, -1:] + scales[:, 2:] * _SCORE_EDGES[1:-1]
    request = messages.AskNoisyScores(*about, mean + deviation * _LOGIT_EDGES[1:-1], score_edges)
    tables = sites.total(request, NoisySum).in_people * np.sqrt(groups)
    tables = tables.reshape(groups, 2, 2, len(_LOGIT_EDGES) - 1, len(_SCORE_EDGES) - 1)
    noise = budget.noise_in_sum("scores", site_count) * np.sqrt(groups)

    flagged = _flagged_shares()
    # The axes are group, is in it, price, stratum and threshold.
    by_stratum = np.einsum("gmlab,sl->gmsab", tables, _LABELS_IN_STRATA)
    cells = _LABELS_IN_STRATA.sum(axis=1)[:, None] * flagged[0, 0].size
    people = np.maximum(by_stratum.sum(axis=(3, 4))[:, :, None, :, None], noise * np.sqrt(cells))
    rates = (np.einsum("gmsab,ptab->gmpst", by_stratum, flagged) / people).clip(0, 1)
    spread = flagged.var(axis=(2, 3))[:, None] + (flagged.mean(axis=(2, 3))[:, None] - rates) ** 2
    of_noise = (noise**2 * cells * spread / people**2).sum(axis=1)
    of_sampling = gap_variance((rates * people).sum(axis=1), people[:, 1], people[:, 0])
    gaps = rates[:, 1] - rates[:, 0]

    # The scatter is measured at the rule that most sites come near: fair, at a logit of 0.
    threshold = np.abs(THRESHOLDS - np.clip(-mean / deviation, -1, 1)).argmin()
    price, each = np.abs(gaps[:, :, 0, threshold]).argmin(axis=1), np.arange(groups)
    at_rule, sizes = rates[each, :, price, :, threshold].clip(0.02, 0.98), people[:, :, 0, :, 0]
    influence = (np.arange(2) - at_rule[..., None]) * (np.array([[-1], [1]]) / sizes)[..., None]
    influence /= np.abs(influence).max(axis=(1, 3), keepdims=True)
    on_score = PRICES[price] * deviation / scales[:, 2]
    passes = mean + deviation * THRESHOLDS[threshold] + on_score * weights[1:, -1]
    asked = messages.AskNoisyScatter(*about, on_score, passes, influence.swapaxes(1, 2))
    unscale = np.sqrt(groups) * SCATTER_REACH / STRATUM_EMPHASIS
    excess = sites.total(asked, NoisySum).in_people.reshape(groups, -1) * unscale

    squares = sizes * ((1 - at_rule) * influence[..., 0] ** 2 + at_rule * influence[..., 1] ** 2)
    ratio = _between_over_within(
        excess - MEAN_OF_ABSOLUTE * site_count,
        budget.noise_in_sum("scatter", site_count) * unscale,
        squares.sum(axis=1),
        site_count,
    )
    between = ratio[:, None, :, None] * site_count * of_sampling
    return np.stack([gaps, of_sampling + of_noise + between / site_count, between], axis=1)


def no_evidence(groups: int) -> np.ndarray:
    """What too few sites can lend."""
    unknown = pooled(np.zeros((5, len(PRICES), len(_LABELS_IN_STRATA), len(THRESHOLDS))))
    return np.tile(unknown, (groups, 1, 1, 1, 1))


def _flagged_shares() -> np.ndarray:
    """(price, threshold, bin of the logit, bin of the score), were a bin's people spread evenly."""
    along = (np.arange(_POINTS_IN_A_BIN) + 0.5) / _POINTS_IN_A_BIN
    logits, scores = (
        e[:-1, None] + np.diff(e)[:, None] * along for e in (_LOGIT_EDGES, _SCORE_EDGES)
    )
    priced = logits[:, :, None, None] + PRICES[:, None, None, None, None, None] * scores
    shares: np.ndarray = (priced > THRESHOLDS[:, None, None, None, None]).mean(axis=(3, 5))
    return shares


def _between_over_within(
    excess: np.ndarray, noise: np.ndarray, squares: np.ndarray, sites: int
) -> np.ndarray:
    """The variance of the sites' true gaps, as a multiple of a site's sampling variance.

    It takes the sites to be of one size, which errs toward more. A few sites can look alike by
    luck, so the estimate's standard error is added to it.
    """
    by_chance = MEAN_OF_ABSOLUTE * np.sqrt(sites * squares)
    spread = np.maximum(1 + excess / by_chance, 1)
    error = np.hypot(spread * np.sqrt((np.pi / 2 - 1) / (sites - 1)), noise / by_chance)
    ratio: np.ndarray = spread**2 - 1 + 2 * spread * error
    return ratio
