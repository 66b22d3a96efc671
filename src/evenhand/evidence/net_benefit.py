"""Decision curves (Vickers and Elkin 2006): what acting on a risk gains, at several thresholds.

To act at a risk of t says that a false positive costs t / (1 − t) of a true positive's gain. The
net benefit is the true positives less the false ones at that price, as a share of all rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from evenhand.fairness.counts import divide

_UP_TO_HALF = (0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3)
_ROUND_RISKS = np.array([*_UP_TO_HALF, 0.4, 0.5, 0.6, *np.round(1 - np.array(_UP_TO_HALF), 3)])
# More digits would only make results.json longer, for every group of every site.
_DECIMALS = 6


@dataclass(frozen=True)
class NetBenefit:
    """Acting on nobody has a net benefit of 0."""

    threshold: float
    model: float  # of acting on the rows whose risk is at least `threshold`
    treat_all: float  # of acting on every row


def thresholds_around(prevalence: float, count: int, cost_ratio: float | None) -> np.ndarray:
    """The round risks nearest the prevalence, where a model gains most, and the site's own cut."""
    centre = logit(np.clip(prevalence, _ROUND_RISKS.min(), _ROUND_RISKS.max()))
    nearest = _ROUND_RISKS[np.abs(logit(_ROUND_RISKS) - centre).argsort(kind="stable")[:count]]
    own = np.array([] if cost_ratio is None else [1 / (1 + cost_ratio)])
    is_own = np.isclose(nearest[:, None], own).any(axis=1)
    return np.sort(np.append(nearest[~is_own], own[own < 1]))


def decision_curves(
    group: np.ndarray,
    groups: int,
    label: np.ndarray,
    risk: np.ndarray,
    weight: np.ndarray | None,
    thresholds: np.ndarray,
) -> list[tuple[NetBenefit, ...]]:
    """For each of so many `groups`. One that no row is in has an empty curve."""
    steps = len(thresholds) + 1
    place = (2 * group.astype(np.intp) + label) * steps + thresholds.searchsorted(risk, "right")
    by_step = np.bincount(place, weight, groups * 2 * steps).reshape(groups, 2, steps)
    # [group, label, step]: all the rows, and then those at or above each threshold.
    reaching = by_step[..., ::-1].cumsum(axis=-1)[..., ::-1]
    shares = divide(reaching, reaching[..., :1].sum(axis=1, keepdims=True))
    price = thresholds / (1 - thresholds)
    model = (shares[:, 1, 1:] - price * shares[:, 0, 1:]).round(_DECIMALS)
    treat_all = (shares[:, 1, :1] - price * shares[:, 0, :1]).round(_DECIMALS)
    return [
        tuple(map(NetBenefit, thresholds.tolist(), by_model, by_all)) if has_rows else ()
        for by_model, by_all, has_rows in zip(
            model.tolist(), treat_all.tolist(), reaching[..., 0].sum(axis=1), strict=True
        )
    ]
