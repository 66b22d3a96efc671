"""Sites whose groups live apart, and gaps that are counted by Fairlearn from `predict`."""

import numpy as np
import polars as pl
from fairlearn import metrics
from sklearn.metrics import accuracy_score

from tests.support import federation, people

PARITY = "demographic_parity"
_METRICS = {
    PARITY: [metrics.selection_rate],
    "selection_ratio": [metrics.selection_rate],
    "equal_opportunity": [metrics.true_positive_rate],
    "predictive_equality": [metrics.false_positive_rate],
    "equalized_odds": [metrics.true_positive_rate, metrics.false_positive_rate],
    "accuracy_parity": [accuracy_score],
}
_SITES = {"east": (0.7, -0.5), "north": (0.5, 0), "south": (0.3, 0.5)}


def tables(rows=500, seed=0):
    """Where women are many, fewer people are positive."""
    return {
        name: people(rows, [seed, at], women=women, shift=shift)
        for at, (name, (women, shift)) in enumerate(_SITES.items())
    }


def settings(training, bounds=None, *, sites=None, **keys):
    """Every row of `training` is a training row."""
    own = {
        name: {"test": _to_test(table)} | (sites or {}).get(name, {})
        for name, table in training.items()
    }
    keys |= {"federation_fairness": {PARITY: 0.02} if bounds is None else bounds}
    return federation(training, sites=own, **{"interactions": 0} | keys)


def _to_test(table):
    return table.head(100).with_columns(pl.col("income") + 0.001)


def decided(run, by_site):
    """All the rows, each decided without its groups or label."""
    return pl.concat(
        table.with_columns(
            site=pl.lit(name),
            decided=np.asarray(run.model(name).predict(table.drop("sex", "y"))),
        )
        for name, table in by_site.items()
    )


def gap(rows, definition=PARITY, by="sex", weight=None):
    by_group = [
        [
            metric(part["y"], part["decided"], sample_weight=weight and part[weight].to_numpy())
            for part in rows.drop_nulls(by).partition_by(by)
        ]
        for metric in _METRICS[definition]
    ]
    if definition == "selection_ratio":
        return np.min(by_group) / np.max(by_group)
    return np.ptp(by_group, axis=1).max()


def worst_site(rows, definition=PARITY, **keys):
    return max(gap(part, definition, **keys) for part in rows.partition_by("site"))


def bound_of(run, definition=PARITY):
    return run.results["federation"]["fairness"][definition]
