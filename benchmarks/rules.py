"""ACS people with generated labels, so that sites can be made to follow different rules.

A row's log-odds are a rule that all sites share, fitted to the real labels, plus its site's own.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evenhand.experiments import federations

Rules = Literal["kinds", "spectrum", "unrelated"]

_KINDS = 3
_SPECTRUM_DIMENSIONS = 2
_NUMBERS = ("AGEP", "SCHL", "WKHP")


def federation(
    rules: Rules,
    rows: int = 500,
    *,
    strength: float = 1.5,
    seed: int = 0,
    states: Sequence[str] | None = None,
) -> dict[str, Any]:
    """`strength` is the standard deviation, over people, of what a site's rule adds to the logit.

    With `kinds` each site follows one of three rules, with `spectrum` its own blend of two, and
    with `unrelated` a rule that no other site has.
    """
    settings = federations.acs(rows, seed=seed, states=states)
    people, trained = pl.concat([settings["data"], settings["test"]]), settings["data"].height
    features = _features(people, settings["categorical"])
    real = LogisticRegression(max_iter=1_000).fit(features[:trained], people["PINCP"][:trained])
    rng = np.random.default_rng(seed)
    site = people["STATE"].rank("dense").to_numpy() - 1
    blends = _blends(rules, site.max() + 1, rng)
    patterns = features @ rng.normal(size=(features.shape[1], blends.shape[1]))
    patterns = (patterns - patterns.mean(axis=0)) / patterns.std(axis=0)
    logits = real.decision_function(features) + strength * (patterns * blends[site]).sum(axis=1)
    people = people.with_columns(PINCP=rng.random(people.height) < expit(logits))
    return settings | {"data": people[:trained], "test": people[trained:]}


def _features(people: pl.DataFrame, categorical: Sequence[str]) -> np.ndarray:
    numbers = people.select((pl.col(n) - pl.mean(n)) / pl.std(n) for n in _NUMBERS)
    return np.hstack([numbers.to_numpy(), people.select(categorical).to_dummies().to_numpy()])


def _blends(rules: Rules, sites: int, rng: np.random.Generator) -> np.ndarray:
    """How much of each pattern each site's rule holds."""
    if rules == "kinds":
        return np.eye(_KINDS)[rng.permutation(sites) % _KINDS]
    if rules == "spectrum":
        return rng.normal(size=(sites, _SPECTRUM_DIMENSIONS)) / np.sqrt(_SPECTRUM_DIMENSIONS)
    return np.eye(sites)
