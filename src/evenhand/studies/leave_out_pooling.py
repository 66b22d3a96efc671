"""A random-effects meta-analysis of the sites' figures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, logit, stdtrit

from evenhand.studies.leave_out_figures import Z_95

Scale = Callable[[np.ndarray], np.ndarray]
# Each measure, with the way to the scale on which it is pooled, and the way back.
_SCALES: dict[str, tuple[Scale, Scale]] = {
    "auc": (logit, expit),
    "calibration_slope": (np.asarray, np.asarray),
    "calibration_intercept": (np.asarray, np.asarray),
}
_COLUMNS = {"measure": pl.String, "sites": pl.Int64} | dict.fromkeys(
    ("estimate", "low", "high", "prediction_low", "prediction_high", "tau", "i_squared"), pl.Float64
)


class RandomEffects(NamedTuple):
    mean: float
    margin: float  # half of its 95% interval
    prediction_margin: float  # the same for one more site; NaN with only two
    tau: float  # the standard deviation between sites
    i_squared: float
    shares: np.ndarray  # of the weight, by site


def random_effects(effects: np.ndarray, variances: np.ndarray) -> RandomEffects:
    """Paule and Mandel's τ², with intervals from Student's t. It needs two sites."""
    sites = len(effects)

    def excess_q(between: float) -> float:
        weights = 1 / (variances + between)
        return float(weights @ (effects - np.average(effects, weights=weights)) ** 2) - (sites - 1)

    excess = max(excess_q(0), 0)
    # At the effects' own variance, Q is already under its expectation.
    between = brentq(excess_q, 0, 2 * effects.var(ddof=1), xtol=1e-14) if excess else 0.0
    weights = 1 / (variances + between)
    variance = 1 / weights.sum()
    return RandomEffects(
        mean=float(np.average(effects, weights=weights)),
        margin=stdtrit(sites - 1, 0.975) * np.sqrt(variance),
        prediction_margin=stdtrit(sites - 2, 0.975) * np.sqrt(variance + between),
        tau=float(np.sqrt(between)),
        i_squared=excess / (excess + sites - 1),
        shares=weights * variance,
    )


def pool(sites: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, dict[str, float]]]:
    """A row for each measure, and by measure each site's share of the weight.

    A site's standard error is read from its interval, so the CSV file is enough to repeat this.
    """
    rows, shares = [], {}
    for measure, (to_scale, back) in _SCALES.items():
        names = [measure, f"{measure}_low", f"{measure}_high"]
        figures = to_scale(sites.select(names).to_numpy())
        is_pooled = np.isfinite(figures).all(axis=1) & (figures[:, 1] < figures[:, 2])
        effects, low, high = figures[is_pooled].T
        row: dict[str, object] = {"measure": measure, "sites": len(effects)}
        if len(effects) > 1:
            found = random_effects(effects, ((high - low) / (2 * Z_95)) ** 2)
            margins = [0, -found.margin, found.margin]
            margins += [-found.prediction_margin, found.prediction_margin]
            values = [*back(found.mean + np.array(margins)).tolist(), found.tau, found.i_squared]
            row |= dict(zip(list(_COLUMNS)[2:], values, strict=True))
            pooled_sites = sites["site"].filter(is_pooled)
            shares[measure] = dict(zip(pooled_sites, found.shares.tolist(), strict=True))
        rows.append(dict.fromkeys(_COLUMNS) | row)
    return pl.DataFrame(rows, _COLUMNS).fill_nan(None), shares
